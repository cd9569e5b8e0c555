"""Speech activity of an excerpt alone.

The cached activity of a whole recording will not do for a detector: its padding and cleaning
look ahead.
"""

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.timing.activity import clean
from turnnat_ray.vad.hearing import raw_activity
from turnnat_ray.vad.profile import FRAME_SAMPLES, Profile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SileroStream
from turnnat_ray.vad.weights import SAMPLE_RATE


def excerpt_activity(samples_16k: Floats, settings: VadSettings) -> Bools:
    """Return cleaned [2, frames] activity for [2, n] samples."""
    n_frames = samples_16k.shape[1] // FRAME_SAMPLES
    frames = samples_16k[:, : n_frames * FRAME_SAMPLES].reshape(2, n_frames, FRAME_SAMPLES)
    profile = Profile(
        probabilities=SileroStream().push(samples_16k),
        levels=np.sqrt(np.square(frames).mean(axis=2)),
        sample_rate=SAMPLE_RATE,
        n_samples=samples_16k.shape[1],
    )
    raw = raw_activity(profile, settings)
    return clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
