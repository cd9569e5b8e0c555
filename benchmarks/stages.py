"""Whole stages on Ray, after start-up: scoring, making pairs, and running a job again."""

import json
import tempfile
import time
from itertools import count
from pathlib import Path

import silero_vad

from benchmarks.harness import conversation, family_cpu_s, show, timed, write_corpus
from benchmarks.silero import stock_loop
from turnnat_ray.commands.command import all_commands
from turnnat_ray.engine.cluster import connect

DURATION_S = 240
NUMBERS = count()


def run(name, manifest, folder=None, **values):
    """Run a command; without a folder, in a new one and so on a cold cache."""
    folder = folder or manifest.parent / f"run{next(NUMBERS)}"
    keys = ("natural_csv", "out_root") if name == "perturb" else ("manifest", "output_dir")
    values |= dict(zip(keys, (manifest, folder), strict=True)) | {"cache_dir": folder / "cache"}
    outcome = all_commands()[name].run(all_commands()[name].options(**values))
    assert outcome.exit_code == 0
    return outcome


def scoring(folder):
    manifest = write_corpus(folder, 40, DURATION_S)
    run("score", manifest, limit=8)
    vad_s, cached = timed(lambda: run("cache vad", manifest), 2)
    score_s, scored = timed(lambda: run("score", manifest), 2)
    durations = cached.tables["recordings"]["duration_s"]
    assert scored.tables["segment_scores"]["duration_s"].to_pylist() == durations.to_pylist()
    detail = f"{score_s:.1f} s against {vad_s:.1f} s for 40 recordings"
    show("Scoring's time over the VAD cache's", score_s / vad_s, at_most=1.3, detail=detail)


def pairs(folder):
    manifest, model = write_corpus(folder, 10, DURATION_S), silero_vad.load_silero_vad()
    run("perturb", manifest, per_type=1)
    ours_s, outcome = timed(lambda: run("perturb", manifest), clock=family_cpu_s)
    assert outcome.summary["pairs"] == 50
    recordings = [conversation(DURATION_S, 16_000, number) for number in range(10)]
    stock_s, _ = timed(
        lambda: [stock_loop(model, samples) for samples in recordings], clock=time.process_time
    )
    detail = f"{ours_s:.1f} CPU-s against {stock_s:.1f}"
    show(
        "50 pairs' CPU over the stock Silero loop's", ours_s / stock_s, at_most=1 / 3, detail=detail
    )

    done = Path(outcome.output_dir)
    warm_s, _ = timed(lambda: run("perturb", manifest, done, seed=1), clock=family_cpu_s)
    show("A 48 kHz pair on a warm cache", warm_s / 50, " CPU-s", at_most=0.15)


def rerun(folder):
    manifest = write_corpus(folder, 4, 60)
    folders = {name: folder / name for name in ("cache vad", "perturb", "score")}
    for name, output in folders.items():
        run(name, manifest, output)
    again_s, _ = timed(lambda: [run(name, manifest, output) for name, output in folders.items()])
    records = [json.loads((output / "run.json").read_text()) for output in folders.values()]
    n_redone = sum(step["planned"] - step["kept"] for r in records for step in r["steps"].values())
    show(
        "Items redone by a rerun",
        n_redone,
        "",
        at_most=0,
        detail=f"three stages in {again_s:.1f} s",
    )


if __name__ == "__main__":
    print(f"Ray's start-up: {timed(lambda: connect(None))[0]:.1f} s")
    for benchmark in (scoring, pairs, rerun):
        with tempfile.TemporaryDirectory() as scratch:
            benchmark(Path(scratch))
