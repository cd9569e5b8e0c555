"""Finding one training recording's speech activity, and its words."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.call import load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.timing.segments import Segments
from turnnat_ray.training import caches
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.caches import ActivitySource
from turnnat_ray.training.recipe import Recipe
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.work import Worker

ACTIVITY = pa.schema(
    [("n_frames", pa.int64()), ("duration_s", pa.float64()), ("bits", pa.binary())]
)
WORDS = pa.schema(
    dict(zip(ACTIVITY.names, ACTIVITY.types, strict=True))
    | {"channels": pa.list_(pa.int8()), "edges_ms": pa.list_(pa.int64())}
    | {"texts": pa.list_(pa.string())}
)


def _activity_row(activity: Bools, duration_s: float) -> Row:
    bits = np.packbits(activity).tobytes()
    return {"n_frames": activity.shape[1], "duration_s": duration_s, "bits": bits}


@dataclass(frozen=True)
class ActivityWorker(Worker[Recording]):
    """Finds a recording's activity, and checks its other inputs so that training cannot fail on
    them.
    """

    source: ActivitySource
    needs_audio: bool = False
    signal_dir: str | None = None
    feature_dir: str | None = None

    schema = ACTIVITY

    def cache_files(self, recording_id: str) -> list[str]:
        """Return the cached signals and features that training will read."""
        signals, features = self.signal_dir, self.feature_dir
        files = [caches.npz_location(signals, recording_id)] if signals else []
        return files + (caches.feature_locations(features, recording_id) if features else [])

    def try_inputs(self, recording: Recording) -> None:
        """Raise if training could not read the recording's audio, signals or features."""
        if self.needs_audio and not recording.has_audio:
            raise InputError("this model trains on audio, and the recording is only timing")
        if self.signal_dir:
            caches.read_signals(self.signal_dir, recording.id)
        if self.feature_dir:
            caches.read_features(self.feature_dir, recording.id, 0, 1)
        elif self.needs_audio and isinstance(recording.source, AudioSource):
            with open_audio(recording.source) as audio:
                audio.read(0, 1)

    def process(self, recording: Recording) -> Row:
        self.try_inputs(recording)
        return _activity_row(*self.source.read(recording))


def require_words(said: Segments | None) -> Segments:
    """Return a recording's transcript; raise if it has none, or no text in it."""
    if not said or not any(said.texts):
        raise InputError(
            "it has no transcript; `turnnat cache transcripts` writes a words.parquet that "
            "can be the manifest"
        )
    return said


def words_row(recording: Recording, cache_dir: str) -> Row:
    """Return a recording's row of `WORDS`: its words, and the speech that they are aligned to."""
    call = load_call(recording, VadSettings(), cache_dir)
    call.speech.require_two_channels()
    if call.transcript_error:
        raise InputError(call.transcript_error)
    said = require_words(call.words)
    return _activity_row(call.speech.activity, call.speech.duration_s) | {
        "channels": said.channels.tolist(),
        "edges_ms": said.spans_ms.ravel().tolist(),
        "texts": said.texts,
    }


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
