"""A stretch of a conversation at another sample rate, without decoding the rest."""

import math

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource, open_audio

# Well beyond the reach of the resampler's filter.
MARGIN_S = 0.01


def read_excerpt(source: AudioSource, rate: int, start: int, stop: int) -> Floats:
    """Return samples [start, stop) of the whole recording at `rate`, with zeros past its end."""
    with open_audio(source) as audio:
        # Only on whole ticks do the samples of the two rates coincide.
        ticks_per_s = math.gcd(audio.sample_rate, rate)
        n_in, n_out = audio.sample_rate // ticks_per_s, rate // ticks_per_s
        margin = math.ceil(MARGIN_S * ticks_per_s)
        first, last = max(0, start // n_out - margin), -(-stop // n_out) + margin
        samples = audio.read(first * n_in, last * n_in)
        if samples.size:
            samples = resample(samples, audio.sample_rate, rate)
    samples = samples[:, start - first * n_out : stop - first * n_out]
    return np.pad(samples, ((0, 0), (0, stop - start - samples.shape[1])))
