"""LiveKit's actor pool: the share of an actor's time in inference, and two actors against one."""

import tempfile
from pathlib import Path

from benchmarks.harness import show, write_corpus
from turnnat_ray.commands.eot import score_timelines
from turnnat_ray.commands.options.end_of_turn import EotAllOptions
from turnnat_ray.io import storage

DURATION_S = 360


def run(manifest, n_actors):
    """Return the pool's wall time, and its actors' time in all, scoring and inference."""
    folder = manifest.with_name(f"actors{n_actors}")
    cache_dir = manifest.with_name("cache")
    score_timelines(
        EotAllOptions(
            manifest=manifest,
            output_dir=folder,
            cache_dir=cache_dir,
            workers=n_actors,
            report=False,
        )
    )
    record = storage.read_json(str(folder / "run.json"))
    return record["steps"]["detector-livekit"] | record["actor_time"]["livekit"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        manifest = write_corpus(Path(scratch), 1, DURATION_S)
        one, two = run(manifest, 1), run(manifest, 2)
    show(
        "An actor's time in inference, once loaded",
        100 * one["inference_s"] / one["scoring_s"],
        "%",
        at_least=90,
        detail=f"{one['inference_s'] / one['busy_s']:.1%} with loading and writing shards",
    )
    show(
        "Two pinned actors against one, start-up included",
        one["elapsed_s"] / two["elapsed_s"],
        at_least=1.7,
        detail=f"{one['elapsed_s']:.1f} s and {two['elapsed_s']:.1f} s for {DURATION_S} s of audio",
    )
