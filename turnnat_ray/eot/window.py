"""LiveKit's input: the last 1.2 s of the resampled prefix, built from the prefix's tail alone."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.signal import resample_poly

from turnnat_ray.eot.hearing import Heard

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 19_200
# The window, the filter's reach, and up to a second more to start on the filter's phase.
CONTEXT_S = 2.3

Pcm = NDArray[np.int16]


def _tail_start(n_prefix: int, up: int, down: int) -> int:
    """Return the last sample from which resampling gives the whole prefix's window, bit for bit.

    It precedes all that the filter reaches from the window, and is a multiple of `down`, so that
    every output sample meets the same taps in the same order.
    """
    half_filter = 10 * max(up, down)
    first_output = max(0, -(-n_prefix * up // down) - WINDOW_SAMPLES)
    first_input = -((half_filter - first_output * down) // up)
    return max(0, first_input // down * down)


def causal_window(heard: Heard) -> Pcm:
    """Return up to `WINDOW_SAMPLES` samples. `heard` must reach back `CONTEXT_S`."""
    common = math.gcd(SAMPLE_RATE, heard.sample_rate)
    up, down = SAMPLE_RATE // common, heard.sample_rate // common
    first = _tail_start(heard.start + len(heard.user), up, down) - heard.start
    if first < 0:
        raise ValueError(f"a window needs {-first} more samples of context")
    window = resample_poly(heard.user[first:], up, down)[-WINDOW_SAMPLES:]
    # The filter overshoots on loud audio, which the cast would wrap around.
    return (np.clip(window, -1, 1) * np.float32(32767)).astype(np.int16)
