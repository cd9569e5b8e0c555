"""LiveKit's input: the last 1.2 s of the resampled prefix, built from the prefix's tail alone."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Floats
from turnnat_ray.eot.context import Heard

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 19_200
# The window and the filter's reach.
CONTEXT_S = 1.25

Pcm = NDArray[np.int16]


@lru_cache(maxsize=8)
def _taps(up: int, down: int) -> Floats:
    """Return `resample_poly`'s default filter, which it would design anew for every window."""
    from scipy.signal import firwin

    widest = max(up, down)
    return firwin(20 * widest + 1, 1 / widest, window=("kaiser", 5.0)).astype(np.float32)


def _resampled_tail(heard: Heard, up: int, down: int) -> Floats:
    """Return samples that end as the whole resampled prefix does, bit for bit.

    The tail holds all that the filter reaches from the window. It is padded back to a multiple of
    `down`, so that every output sample meets the same taps in the same order.
    """
    from scipy.signal import resample_poly

    taps, n_prefix = _taps(up, down), heard.start + len(heard.user)
    first_output = max(0, -(-n_prefix * up // down) - WINDOW_SAMPLES)
    first_input = max(0, -((len(taps) // 2 - first_output * down) // up))
    if first_input < heard.start:
        raise ValueError(f"a window needs {heard.start - first_input} more samples of context")
    tail = np.pad(heard.user[first_input - heard.start :], (first_input % down, 0))
    return resample_poly(tail, up, down, window=taps)


def causal_window(heard: Heard) -> Pcm:
    """Return up to `WINDOW_SAMPLES` samples. `heard` must reach back `CONTEXT_S`."""
    common = math.gcd(SAMPLE_RATE, heard.sample_rate)
    up, down = SAMPLE_RATE // common, heard.sample_rate // common
    samples = heard.user if up == down else _resampled_tail(heard, up, down)
    # The filter overshoots on loud audio, which the cast would wrap around.
    return (np.clip(samples[-WINDOW_SAMPLES:], -1, 1) * np.float32(32767)).astype(np.int16)
