"""The training stage: activity is gathered in shards, then Ray Train's workers read those."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.arrays import Bools
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.train import fit
from turnnat_ray.engine.work import Item, Row, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.stages.items import activity_cost_s, method_version, vad_model
from turnnat_ray.stages.options.train import TrainOptions
from turnnat_ray.stages.outcome import Display, Outcome, conclude, figure
from turnnat_ray.training.harness import Harness
from turnnat_ray.training.recipe import TimingRecipe, read_recipe
from turnnat_ray.training.timing_data import ActivityCorpus
from turnnat_ray.training.timing_loop import HISTORY_FILE, WEIGHTS_FILE, train_timing
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech

log = logging.getLogger(__name__)

POLL_S = 2


@dataclass(frozen=True)
class _ActivityWorker(Worker[Recording]):
    cache_dir: str

    schema = pa.schema([("n_frames", pa.int64()), ("bits", pa.binary())])

    def process(self, recording: Recording) -> Row:
        activity = load_speech(recording, VadSettings(), self.cache_dir).activity
        return {"n_frames": activity.shape[1], "bits": np.packbits(activity).tobytes()}


def _activities(results: Results) -> Iterator[tuple[str, Bools]]:
    for _, row in results.rows(["id", "n_frames", "bits"]):
        bits = np.unpackbits(np.frombuffer(row["bits"], np.uint8), count=2 * row["n_frames"])
        yield row["id"], bits.reshape(2, -1).astype(bool)


def _loop(recipe: TimingRecipe, gathered: list[Results], harness: Harness) -> None:
    train, validation = (ActivityCorpus(_activities(results), recipe) for results in gathered)
    train_timing(recipe, train, validation, harness)


@contextmanager
def _following(history_path: str) -> Iterator[None]:
    """Log each evaluation as the workers record it."""
    done = threading.Event()

    def follow() -> None:
        seen = storage.stamp(history_path)
        while not done.wait(POLL_S):
            if seen != (seen := storage.stamp(history_path)):
                last = storage.read_json(history_path)[-1]
                log.info("step %d: validation loss %.3f", last["global_step"], last["val"]["loss"])

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def train_model(options: TrainOptions) -> Outcome:
    """Train from a recipe. The weights' path is `summary["checkpoint"]`. Table: `history`."""
    overrides = options.model_dump(
        include={"train_manifest", "val_manifest", "output_dir"}, exclude_none=True
    )
    recipe = read_recipe(options.recipe, overrides)
    recipe = recipe.model_copy(update={"output_dir": storage.absolute(recipe.output_dir)})
    n_workers = options.workers or 1
    if n_workers > recipe.batch_size:
        raise InputError(f"a batch of {recipe.batch_size} cannot be shared by {n_workers} workers")
    train = read_recordings(recipe.train_manifest, InputSettings(partition=recipe.train_partition))
    validation = read_recordings(recipe.val_manifest, InputSettings(partition=recipe.val_partition))
    if n_shared := len({r.source for r in train} & {r.source for r in validation}):
        log.warning("%d recording(s) are in both the training and the validation data", n_shared)

    with Run("train", recipe.output_dir, options, vad_model()) as run:
        run.record["recipe"] = recipe.model_dump(mode="json")
        version, gathered, data_versions = method_version(), [], []
        for step, recordings in (("train-activity", train), ("val-activity", validation)):
            items = [
                Item(r.id, storage.fingerprint(version, r.id, r.version()), activity_cost_s(r), r)
                for r in recordings
            ]
            gathered.append(results := run.map(step, items, _ActivityWorker(run.cache_dir)))
            data_versions.append(
                [items[index].fingerprint for index in np.flatnonzero(results.is_done)]
            )
        fingerprint = method_version(recipe.model_dump(exclude={"output_dir"}), data_versions)
        with _following(run.path(HISTORY_FILE)):
            fit(run, partial(_loop, recipe, gathered), fingerprint, n_workers)
        weights = run.path(WEIGHTS_FILE)
        run.record["models"]["fvad"] = {"checkpoint": weights, "sha256": storage.sha256(weights)}

    history = storage.read_json(run.path(HISTORY_FILE))
    table = Display(
        "Training",
        ["step", "loss", "validation loss", "validation NLL", "validation accuracy"],
        [
            [f"{h['global_step']:,}", *map(figure, (h["train"]["loss"], *h["val"].values()))]
            for h in history
        ],
    )
    tables = {"history": pa.Table.from_pylist(history).flatten()}
    summary = {"checkpoint": weights, **history[-1]}
    return conclude(run, len(history), tables, summary, [table, f"Weights: {weights}"])
