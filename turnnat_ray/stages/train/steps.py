"""Gathering a training corpus's speech activity into shards, which Ray Train's workers read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.stages.planning import method_version, recording_items
from turnnat_ray.stages.train.worker import ActivityWorker
from turnnat_ray.training.chunks import TrainingRecording


@dataclass(frozen=True)
class Gathered:
    """A split's speech activity, in shards that any worker can read."""

    recordings: Sequence[Recording]
    results: Results
    version: str
    """Of the recordings that did not fail."""

    def activities(self) -> Iterator[tuple[Recording, Bools, float]]:
        """Yield each recording with its activity and its duration in seconds."""
        for position, row in self.results.rows(["n_frames", "duration_s", "bits"]):
            bits = np.unpackbits(np.frombuffer(row["bits"], np.uint8), count=2 * row["n_frames"])
            yield self.recordings[position], bits.reshape(2, -1).astype(bool), row["duration_s"]

    def conversations(self) -> Iterator[TrainingRecording]:
        """Yield the same, for a model that trains on audio."""
        for recording, activity, duration_s in self.activities():
            assert isinstance(recording.source, AudioSource)
            yield TrainingRecording(recording.id, recording.source, activity, duration_s)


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
    results = run.map(f"{split}-activity", items, worker)
    if not len(results):
        reason = run.failures["reason"][-1].as_py()
        raise InputError(f"none of the {split} recordings can be used; for example: {reason}")
    done = [items[index].fingerprint for index in np.flatnonzero(results.is_done)]
    return Gathered(recordings, results, storage.fingerprint(done))
