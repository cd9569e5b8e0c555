"""Finding one training recording's speech activity."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.training import caches
from turnnat_ray.training.caches import ActivitySource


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
        """Return the cached signals and features that training will read."""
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
