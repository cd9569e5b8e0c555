"""Gathering a training corpus's speech activity into shards, which Ray Train's workers read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.arrays import Bools
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Row, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.stages.items import activity_cost_s, method_version
from turnnat_ray.training import caches
from turnnat_ray.training.chunks import Conversation
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech


@dataclass(frozen=True)
class ActivitySource:
    """Finds a recording's activity in a folder of `cache vad`, if one is named, or in itself."""

    vad: VadSettings
    cache_dir: str
    vad_cache_dir: str | None = None

    def read(self, recording: Recording) -> tuple[Bools, float]:
        """Return the activity and the duration in seconds."""
        if self.vad_cache_dir:
            return caches.read_activity(self.vad_cache_dir, recording.id)
        speech = load_speech(recording, self.vad, self.cache_dir)
        return speech.activity, speech.duration_s

    def items(
        self,
        recordings: Sequence[Recording],
        *version: object,
        also_read: Callable[[str], list[str]] = lambda _: [],
    ) -> list[Item[Recording]]:
        """`also_read` gives, for an id, the other files that its result depends on."""
        method, items = method_version(self.vad, *version), []
        for one in recordings:
            folder = self.vad_cache_dir
            cached = folder and storage.stamp(storage.join(folder, caches.npz_name(one.id)))
            others = [storage.stamp(location) for location in also_read(one.id)]
            fingerprint = storage.fingerprint(method, one.id, one.version(), cached, others)
            items.append(Item(one.id, fingerprint, activity_cost_s(one), one))
        return items


@dataclass(frozen=True)
class ActivityWorker(Worker[Recording]):
    """Also tries all else that training will read, so that a gap costs a recording, not the run."""

    source: ActivitySource
    needs_audio: bool = False
    signal_dir: str | None = None
    feature_dir: str | None = None

    schema = pa.schema(
        [("n_frames", pa.int64()), ("duration_s", pa.float64()), ("bits", pa.binary())]
    )

    def cache_files(self, recording_id: str) -> list[str]:
        files = [(self.signal_dir, caches.npz_name(recording_id))]
        files += [(self.feature_dir, name) for name in caches.feature_names(recording_id)]
        return [storage.join(folder, name) for folder, name in files if folder]

    def process(self, recording: Recording) -> Row:
        if self.needs_audio and not recording.has_audio:
            raise InputError("this model trains on audio, and the recording is only timing")
        activity, duration_s = self.source.read(recording)
        if self.signal_dir:
            caches.read_signals(self.signal_dir, recording.id)
        if self.feature_dir:
            caches.read_features(self.feature_dir, recording.id, 0, 1)
        elif self.needs_audio and isinstance(recording.source, AudioSource):
            with open_audio(recording.source) as audio:
                audio.read(0, 1)
        bits = np.packbits(activity).tobytes()
        return {"n_frames": activity.shape[1], "duration_s": duration_s, "bits": bits}


@dataclass(frozen=True)
class Gathered:
    recordings: Sequence[Recording]
    results: Results
    version: str
    """Of the recordings that did not fail."""

    def activities(self) -> Iterator[tuple[Recording, Bools, float]]:
        for position, row in self.results.rows(["n_frames", "duration_s", "bits"]):
            bits = np.unpackbits(np.frombuffer(row["bits"], np.uint8), count=2 * row["n_frames"])
            yield self.recordings[position], bits.reshape(2, -1).astype(bool), row["duration_s"]

    def conversations(self) -> Iterator[Conversation]:
        for recording, activity, duration_s in self.activities():
            assert isinstance(recording.source, AudioSource)
            yield Conversation(recording.id, recording.source, activity, duration_s)


def gather(
    run: Run, split: str, recordings: Sequence[Recording], worker: ActivityWorker
) -> Gathered:
    items = worker.source.items(
        recordings,
        worker.needs_audio,
        worker.signal_dir,
        worker.feature_dir,
        also_read=worker.cache_files,
    )
    results = run.map(f"{split}-activity", items, worker)
    if not len(results):
        reason = run.failures["reason"][-1].as_py()
        raise InputError(f"none of the {split} recordings can be used; for example: {reason}")
    done = [items[index].fingerprint for index in np.flatnonzero(results.is_done)]
    return Gathered(recordings, results, storage.fingerprint(done))
