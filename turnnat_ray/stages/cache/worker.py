"""Writing one recording's activity, training signals or Mimi features into a folder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.errors import InputError
from turnnat_ray.io.file_ids import file_id
from turnnat_ray.io.tables import Row
from turnnat_ray.models.info import MimiInfo
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.signals import EVENT_TASKS, signal_labels
from turnnat_ray.training import caches
from turnnat_ray.training.caches import ActivitySource
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings


@dataclass(frozen=True)
class VadWorker(Worker[Recording]):
    """Fills the shared cache on the way."""

    settings: VadSettings
    cache_dir: str
    output_dir: str
    clashes: frozenset[str] = frozenset()

    schema = pa.schema(
        {
            "file": pa.string(),
            "duration_s": pa.float64(),
            "speech_0_s": pa.float64(),
            "speech_1_s": pa.float64(),
            "warnings": pa.string(),
        }
    )

    def process(self, recording: Recording) -> Row:
        speech = load_speech(recording, self.settings, self.cache_dir)
        name = file_id(recording.id, self.clashes)
        caches.write_activity(self.output_dir, name, speech)
        return {
            "file": caches.npz_name(name),
            "duration_s": speech.duration_s,
            **{f"speech_{c}_s": speech.published_activity[c].sum() / FRAME_HZ for c in (0, 1)},
            "warnings": "; ".join(speech.warnings),
            "outputs": [caches.npz_name(name)],
        }


@dataclass(frozen=True)
class SignalWorker(Worker[Recording]):
    """Its row counts the frames of each signal."""

    source: ActivitySource
    output_dir: str
    clashes: frozenset[str] = frozenset()

    schema = pa.schema(dict.fromkeys(("frames", *EVENT_TASKS), pa.int64()))

    def process(self, recording: Recording) -> Row:
        signals = signal_labels(self.source.read(recording)[0])
        name = file_id(recording.id, self.clashes)
        caches.write_signals(self.output_dir, name, signals)
        counts = {task: int(signals[task].sum()) for task in EVENT_TASKS}
        return counts | {"frames": len(signals["vad"]), "outputs": [caches.npz_name(name)]}


@dataclass(frozen=True)
class MimiWorker(Worker[Recording]):
    """Imports torch only once it works."""

    mimi: MimiInfo
    device: str
    decoding_map: Callable[..., Iterator[Any]]
    source: ActivitySource
    output_dir: str
    clashes: frozenset[str] = frozenset()

    schema = pa.schema({"frames": pa.int64()})

    def _encoder(self) -> Any:
        from turnnat_ray.models.building import use_device
        from turnnat_ray.models.mimi import load_mimi

        return load_mimi(self.mimi, use_device(self.device))

    def setup(self) -> None:
        self._encoder()

    def process(self, recording: Recording) -> Row:
        from turnnat_ray.training.features import count_mimi_frames, mimi_features

        if not isinstance(audio := recording.source, AudioSource):
            raise InputError("Mimi needs audio, and this is only timing")
        # The VAD cache knows the true length, and training needs that cache anyway.
        n_frames = count_mimi_frames(*next(self.decoding_map(self.source.read, [recording])))
        parts = mimi_features(self._encoder(), self.device, audio, n_frames, self.decoding_map)
        name = file_id(recording.id, self.clashes)
        caches.write_features(self.output_dir, name, n_frames, parts)
        return {"frames": n_frames, "outputs": caches.feature_names(name)}
