"""The Hann-windowed sinc resampler that the published scorers use.

Other filters flip a few VAD labels, so this one is reproduced exactly. It runs as matrix products:
the signal is cut into rows after which the filter repeats, and each band of a row's outputs is
made from the few inputs that reach it.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turnnat_ray.arrays import Floats

ZERO_CROSSINGS = 6
ROLLOFF = 0.99
BAND_OUTPUTS = 24


def resampled_length(n_samples: int, from_rate: int, to_rate: int) -> int:
    """Return how many samples `n_samples` become at another rate, rounded up."""
    return -(-n_samples * to_rate // from_rate)


class _Band(NamedTuple):
    inputs: slice
    outputs: slice
    matrix: Floats


class _Filter:
    def __init__(self, from_rate: int, to_rate: int) -> None:
        cutoff_hz = ROLLOFF * min(from_rate, to_rate)
        self.reach = math.ceil(ZERO_CROSSINGS * from_rate / cutoff_hz)
        n_band_inputs = math.ceil(BAND_OUTPUTS * from_rate / to_rate) + 2 * self.reach
        period = from_rate // math.gcd(from_rate, to_rate)
        # BLAS takes a band where it lies, with no copy, if the next row's does not overlap it.
        self.hop = period * math.ceil(n_band_inputs / period)
        self._n_outputs = self.hop * to_rate // from_rate
        self._bands = []
        for outputs in np.array_split(range(self._n_outputs), -(-self._n_outputs // BAND_OUTPUTS)):
            first, last = outputs[[0, -1]] * from_rate // to_rate
            inputs = np.arange(first, last + 2 * self.reach + 1)
            u = cutoff_hz * ((inputs[:, None] - self.reach) / from_rate - outputs / to_rate)
            window = np.cos(np.pi * u / (2 * ZERO_CROSSINGS)) ** 2 * (np.abs(u) < ZERO_CROSSINGS)
            matrix = (cutoff_hz / from_rate * np.sinc(u) * window).astype(np.float32)
            spans = (slice(own[0], own[-1] + 1) for own in (inputs, outputs))
            self._bands.append(_Band(next(spans), next(spans), matrix))

    def n_rows(self, padded: Floats) -> int:
        """Count the rows of [channels, n] samples that have all their inputs."""
        return (padded.shape[1] - 2 * self.reach) // self.hop

    def apply(self, padded: Floats) -> Floats:
        rows = sliding_window_view(padded, self.hop + 2 * self.reach, axis=1)[:, :: self.hop]
        output = np.empty((*rows.shape[:2], self._n_outputs), np.float32)
        for inputs, outputs, matrix in self._bands:
            np.matmul(rows[..., inputs], matrix, out=output[..., outputs])
        return output.reshape(len(padded), -1)


_filter = lru_cache(maxsize=8)(_Filter)


def resample_blocks(blocks: Iterable[Floats], from_rate: int, to_rate: int) -> Iterator[Floats]:
    """Resample a stream of [channels, n] blocks as if it were one signal."""
    if from_rate == to_rate:
        yield from blocks
        return
    sinc = _filter(from_rate, to_rate)
    pending: Floats | None = None
    n_in = n_out = 0
    for block in blocks:
        if pending is None:
            pending = np.zeros((len(block), sinc.reach), np.float32)
        pending = np.concatenate([pending, block], axis=1)
        n_in += block.shape[1]
        if (n_rows := sinc.n_rows(pending)) > 0:
            output = sinc.apply(pending)
            pending = pending[:, n_rows * sinc.hop :]
            n_out += output.shape[1]
            yield output
    if pending is not None:
        tail = sinc.apply(np.pad(pending, ((0, 0), (0, sinc.hop + 2 * sinc.reach))))
        yield tail[:, : resampled_length(n_in, from_rate, to_rate) - n_out]


def resample(samples: Floats, from_rate: int, to_rate: int) -> Floats:
    """Resample [channels, n] samples."""
    return np.concatenate(list(resample_blocks([samples], from_rate, to_rate)), axis=1)


def read_resampled(
    read: Callable[[int, int], Floats], from_rate: int, to_rate: int, start: int, stop: int
) -> Floats:
    """Return samples [start, stop) of a whole signal as resampled, reading only around them."""
    if from_rate == to_rate:
        return read(start, stop)
    # Only on whole ticks do the samples of the two rates coincide.
    ticks_per_s = math.gcd(from_rate, to_rate)
    n_in, n_out = from_rate // ticks_per_s, to_rate // ticks_per_s
    margin = math.ceil(2 * ZERO_CROSSINGS / min(n_in, n_out))
    first, last = max(0, start // n_out - margin), -(-stop // n_out) + margin
    samples = read(first * n_in, last * n_in)
    if samples.size:
        samples = resample(samples, from_rate, to_rate)
    return samples[:, start - first * n_out : stop - first * n_out]
