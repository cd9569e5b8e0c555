"""Whole commands' CPU time beside an earlier commit's, and beside a busy process.

python -m benchmarks.versus [COMMIT]    by default the release
"""

import os
import subprocess
import sys
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

from benchmarks.harness import in_turn, show, turnnat, write_corpus, write_timing_corpus

ROOT = Path(__file__).parents[1]
RELEASE = "04a884e"


def check_out(commit, folder):
    command = ["git", "archive", commit, "turnnat_ray"]
    archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def cpu_s(manifest, source=ROOT, **variables):
    # Python looks for a module in the current folder first.
    flags = "--manifest", manifest, "--agent", 1, "--workers", 0
    return turnnat("score", *flags, cwd=source, **variables).cpu_s


def speed_over(earlier, name, manifest, at_least):
    """An old commit gets one thread, since its spare ones may spin, which would flatter us."""
    ours_s, earlier_s = in_turn(
        3, lambda: cpu_s(manifest), lambda: cpu_s(manifest, earlier, OMP_NUM_THREADS="1")
    )
    detail = f"{ours_s:.1f} CPU-s against {earlier_s:.1f}"
    show(f"Speed on {name}", earlier_s / ours_s, at_least=at_least, detail=detail)
    return ours_s


def beside_a_busy_process(manifest, alone_s):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            share = cpu_s(manifest) / alone_s
        finally:
            busy.kill()
    show(f"  CPU time beside a busy process, on {os.cpu_count()} cores", share, at_most=1.5)


def main(commit=RELEASE):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        earlier = check_out(commit, folder / "earlier")
        for name, manifest, at_least in (
            ("3 h of 8 kHz FLAC", write_corpus(folder / "audio", 36, 300, 8000), 1.5),
            ("1,000 short timing files", write_timing_corpus(folder / "timing", 1000), 1),
        ):
            beside_a_busy_process(manifest, speed_over(earlier, name, manifest, at_least))


if __name__ == "__main__":
    main(*sys.argv[1:])
