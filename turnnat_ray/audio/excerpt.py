"""A stretch of a conversation at another sample rate, without decoding the rest."""

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import read_resampled
from turnnat_ray.audio.source import AudioSource, open_audio


def read_excerpt(source: AudioSource, rate: int, start: int, stop: int) -> Floats:
    """Return samples [start, stop) of the whole recording at `rate`, with zeros past its end."""
    with open_audio(source) as audio:
        samples = read_resampled(audio.read, audio.sample_rate, rate, start, stop)
    return np.pad(samples, ((0, 0), (0, stop - start - samples.shape[1])))
