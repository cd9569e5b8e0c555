"""How time and memory grow with a corpus.

python -m benchmarks.scale                 score 1 hour of audio and 10
python -m benchmarks.scale audio 10 100    the same at these sizes
python -m benchmarks.scale timing FILE     score a tenth of a corpus of spans, then all of it
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.linked_corpus import linked_corpus
from benchmarks.processes import measure


def _score(label: str, manifest: object, output: Path, *flags: object) -> None:
    flags = "--manifest", manifest, "--output-dir", output, "--cache-dir", output / "vad", *flags
    usage = measure("-m", "turnnat_ray", "score", *flags)
    step = json.loads((output / "run.json").read_text())["steps"]["score"]
    stored = [
        sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6
        for folder in (output / "vad", output)
    ]
    print(
        f"{label}: {step['done']:,} recordings, {usage}; scoring step {step['elapsed_s']:.1f} s; "
        f"cache {stored[0]:.0f} MB, results {stored[1] - stored[0]:.0f} MB",
        flush=True,
    )


def audio(folder: Path, *sizes: str) -> None:
    for hours in sizes or ("1", "10"):
        manifest = linked_corpus(folder / f"corpus{hours}", float(hours))
        _score(f"{hours} h of audio", manifest, folder / f"scores{hours}")


def timing(folder: Path, corpus: str) -> None:
    _score("a tenth", corpus, folder / "tenth", "--partition", "dev")
    _score("all", corpus, folder / "all")


def main(check: str = "audio", *arguments: str) -> None:
    checks: dict[str, Any] = {one.__name__: one for one in (audio, timing)}
    with tempfile.TemporaryDirectory() as folder:
        checks[check](Path(folder), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
