"""How time and memory grow with a corpus.

python -m benchmarks.scale                 score 1 hour of audio and 10
python -m benchmarks.scale audio 10 100    the same at these sizes
python -m benchmarks.scale clips [N ...]   score 5,000 short clips and 50,000, by groups
python -m benchmarks.scale timing FILE     score a tenth of a corpus of spans, then all of it
python -m benchmarks.scale plan [ROWS]     plan a manifest of a million rows
python -m benchmarks.scale reduce [PAIRS]  reduce a million scored pairs
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.linked_corpus import RECORDING_S, linked_clips, linked_corpus
from benchmarks.processes import measure
from turnnat_ray.commands.options.judging import EvaluateOptions, ScoreOptions
from turnnat_ray.commands.score import evaluate_pairs, score_recordings
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.shards import ShardFolder, pack, write_shard
from turnnat_ray.perturb.settings import EDIT_TYPES
from turnnat_ray.work import Item

MILLION = "1000000"
N_FILES = 1000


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


def clips(folder: Path, *sizes: str) -> None:
    flags = "--speakers", "caller,agent", "--group-by", "version"
    for n_clips in sizes or ("5000", "50000"):
        manifest = linked_clips(folder / f"corpus{n_clips}", int(n_clips))
        _score("cold", manifest, output := folder / f"scores{n_clips}", *flags)
        _score("again", manifest, output, *flags)
        print(f"report: {(output / 'report.html').stat().st_size / 1e6:.1f} MB", flush=True)


def timing(folder: Path, corpus: str) -> None:
    _score("a tenth", corpus, folder / "tenth", "--partition", "dev")
    _score("all", corpus, folder / "all")


def _clock() -> Callable[[str], None]:
    """Return a function that prints what this process has used since now."""
    started, cpu_started = time.monotonic(), time.process_time()

    def show(label: str) -> None:
        print(
            f"{label}: {time.monotonic() - started:.1f} s, "
            f"CPU {time.process_time() - cpu_started:.1f} s, "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB"
        )

    return show


def plan(folder: Path, n_rows: str = MILLION) -> None:
    """Time `score` from its start until its shards are packed."""
    linked_corpus(folder / "corpus", N_FILES * RECORDING_S / 3600)
    with open(manifest := folder / "corpus" / "large.csv", "w") as file:
        file.write("id,audio_path\n")
        file.writelines(f"call{n:07d},{n % N_FILES}.flac\n" for n in range(int(n_rows)))

    def pack_and_stop(_run: Run, _folder: ShardFolder, items: list[Item[Any]], *_: Any) -> None:
        show(f"planned {len(items):,} rows into {len(pack(items, 1000)):,} shards")
        raise KeyboardInterrupt

    show = _clock()
    with mock.patch.object(Run, "_execute", pack_and_stop), suppress(KeyboardInterrupt):
        score_recordings(ScoreOptions(manifest=manifest, output_dir=folder / "scores"))


def reduce(folder: Path, n_pairs: str = MILLION) -> None:
    """Time `evaluate` from its last shard to its end. The shards repeat the demo's 30 rows."""
    measure("-m", "turnnat_ray", "demo", "--output-dir", folder / "demo")
    rows = pq.read_table(folder / "demo" / "scores" / "shards" / "score", partitioning=None)
    clip = next((folder / "demo" / "pairs").rglob("*.wav"))
    (folder / "clip.wav").symlink_to(clip)
    with open(manifest := folder / "pairs.csv", "w") as file:
        file.write("id,audio_path,natural_audio_path,edit_type\n")
        file.writelines(
            f"call{n // 5:07d}__{n % 5},clip.wav,clip.wav,{EDIT_TYPES[n % 5]}\n"
            for n in range(int(n_pairs))
        )

    def repeat_rows(_run: Run, shards: ShardFolder, items: list[Item[Any]], *_: Any) -> None:
        nonlocal show
        for shard in pack(items, 2):
            table = rows.take(np.arange(len(shard)) % len(rows))
            table = table.set_column(0, "id", pa.array([item.id for item in shard]))
            table = table.set_column(1, "fingerprint", pa.array(map(shards.key, shard)))
            write_shard(shards, table)
        show("planned and wrote the shards")
        show = _clock()

    show = _clock()
    with mock.patch.object(Run, "_execute", repeat_rows):
        evaluate_pairs(EvaluateOptions(manifest=manifest, output_dir=folder / "scores"))
    n_reduced = pq.read_metadata(folder / "scores" / "pair_scores.parquet").num_rows
    show(f"reduced {n_reduced:,} pairs")


def main(check: str = "audio", *arguments: str) -> None:
    checks: dict[str, Any] = {one.__name__: one for one in (audio, clips, timing, plan, reduce)}
    with tempfile.TemporaryDirectory() as folder:
        checks[check](Path(folder), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
