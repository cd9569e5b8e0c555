"""CPU time and peak memory of reading a manifest of a million rows."""

import tempfile
from pathlib import Path

from benchmarks.harness import show
from benchmarks.processes import measure

N_ROWS = 1_000_000
MANIFESTS = {
    "read_recordings": (
        "id,audio_path,duration_sec,language,site",
        "call_{n:08},calls/{folder}/call_{n:08}.flac,{duration},en,site{folder}",
    ),
    "read_pairs": (
        "id,audio_path,natural_audio_path,duration_sec,edit_type",
        "call_{n:08}__k1,edited/{n:08}.wav,natural/{n:08}.wav,{duration},late_response",
    ),
}
READ = """
from turnnat_ray.corpus.manifest import {function}
from turnnat_ray.corpus.settings import InputSettings
assert len({function}({path!r}, InputSettings())) == {n_rows}
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "manifest.csv")
        for function, (header, row) in MANIFESTS.items():
            rows = (
                row.format(n=n, folder=n // 1000, duration=20 + n % 9973 / 100)
                for n in range(N_ROWS)
            )
            path.write_text("\n".join([header, *rows]))
            usage = measure("-c", READ.format(function=function, path=str(path), n_rows=N_ROWS))
            show(f"{function}, CPU time", usage.cpu_s, " s", at_most=30)
            show(f"{function}, peak memory", usage.driver_mb, " MB", at_most=1000)
