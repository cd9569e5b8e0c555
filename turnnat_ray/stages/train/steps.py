"""Gathering a training corpus's speech and words into shards, which Ray Train's workers read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import labels_version
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.stages.planning import method_version, recording_items
from turnnat_ray.stages.train.worker import ACTIVITY, ActivityWorker, WordsWorker
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.caches import ActivitySource
from turnnat_ray.training.chunks import TrainingRecording
from turnnat_ray.training.recipe import Recipe
from turnnat_ray.training.words_data import Talk
from turnnat_ray.vad.settings import VadSettings


def _activity(row: Row) -> Bools:
    bits = np.unpackbits(np.frombuffer(row["bits"], np.uint8), count=2 * row["n_frames"])
    return bits.reshape(2, -1).astype(bool)


@dataclass(frozen=True)
class Gathered:
    """A split's speech activity, in shards that any worker can read."""

    recordings: Sequence[Recording]
    results: Results
    version: str
    """Of the recordings that did not fail."""

    def activities(self) -> Iterator[tuple[Recording, Bools, float]]:
        """Yield each recording with its activity and its duration in seconds."""
        for position, row in self.results.rows(ACTIVITY.names):
            yield self.recordings[position], _activity(row), row["duration_s"]

    def talks(self) -> Iterator[Talk]:
        """Yield each recording of `gather_words` with its activity and its words."""
        for position, row in self.results.rows(WordsWorker.schema.names):
            spans_ms = np.array(row["edges_ms"]).reshape(-1, 2)
            duration_ms = round(1000 * row["duration_s"])
            said = Annotation(np.array(row["channels"]), spans_ms, row["texts"], duration_ms)
            yield Talk(self.recordings[position].id, _activity(row), said)

    def conversations(self) -> Iterator[TrainingRecording]:
        """Yield the same, for a model that trains on audio."""
        for recording, activity, duration_s in self.activities():
            assert isinstance(recording.source, AudioSource)
            yield TrainingRecording(recording.id, recording.source, activity, duration_s)


def activity_worker(recipe: Recipe, cache_dir: str) -> ActivityWorker:
    """Return the worker that tries what this recipe reads."""
    if not isinstance(recipe, AudioRecipe):
        return ActivityWorker(ActivitySource(VadSettings(), cache_dir))
    return ActivityWorker(
        ActivitySource(VadSettings.part_of(recipe), cache_dir, recipe.vad_cache_dir),
        needs_audio=True,
        signal_dir=recipe.signal_label_cache_dir if recipe.dualturn_losses == "all" else None,
        feature_dir=recipe.mimi_feature_root if recipe.backbone == "dualturn" else None,
    )


def gather(
    run: Run, split: str, recordings: Sequence[Recording], worker: ActivityWorker
) -> Gathered:
    """Run the step that tries a split's recordings and stores their activity."""
    source = worker.source
    method = method_version(source.vad, worker.needs_audio, worker.signal_dir, worker.feature_dir)
    items = recording_items(
        recordings,
        method,
        lambda one: (source.stamp(one.id), [*map(storage.stamp, worker.cache_files(one.id))]),
    )
    return _gathered(run, split, "activity", items, worker)


def gather_words(run: Run, split: str, recordings: Sequence[Recording]) -> Gathered:
    """Run the step that stores a split's activity and words."""
    items = recording_items(recordings, method_version(), labels_version)
    return _gathered(run, split, "words", items, WordsWorker(run.cache_dir))


def _gathered(
    run: Run, split: str, what: str, items: Sequence[Item[Recording]], worker: Worker[Recording]
) -> Gathered:
    results = run.map(f"{split}-{what}", items, worker)
    if not len(results):
        reason = run.failures["reason"][-1].as_py()
        raise InputError(f"none of the {split} recordings can be used; for example: {reason}")
    done = [items[index].fingerprint for index in np.flatnonzero(results.is_done).tolist()]
    return Gathered([item.payload for item in items], results, storage.fingerprint(done))
