"""The Hann-windowed sinc resampler that the published scorers use.

Other filters flip a few VAD labels, so this one is reproduced exactly. It runs as a matrix
product: each row of `hop` input samples, with the head of the next, gives one row of output.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.errors import InputError

ZERO_CROSSINGS = 6
ROLLOFF = 0.99
MAX_FILTER_VALUES = 50_000_000


def resampled_length(n_samples: int, from_rate: int, to_rate: int) -> int:
    """Return how many samples `n_samples` become at another rate, rounded up."""
    return -(-n_samples * to_rate // from_rate)


@lru_cache(maxsize=8)
def _filter_matrix(from_rate: int, to_rate: int) -> tuple[Floats, int, int]:
    """Return the [hop + 2·reach, outputs per hop] filter, `hop` and `reach`."""
    cutoff_hz = ROLLOFF * min(from_rate, to_rate)
    reach = math.ceil(ZERO_CROSSINGS * from_rate / cutoff_hz)
    period = from_rate // math.gcd(from_rate, to_rate)
    hop = period * math.ceil(max(2 * reach, 16 * from_rate / to_rate, 16) / period)
    n_outputs = hop * to_rate // from_rate
    if hop * n_outputs > MAX_FILTER_VALUES:
        raise InputError(f"{from_rate} Hz is not a usual sample rate; convert the file to 16 kHz")
    input_s = np.arange(-reach, hop + reach)[:, None] / from_rate
    u = cutoff_hz * (input_s - np.arange(n_outputs) / to_rate)
    window = np.where(np.abs(u) < ZERO_CROSSINGS, np.cos(np.pi * u / (2 * ZERO_CROSSINGS)) ** 2, 0)
    return (cutoff_hz / from_rate * np.sinc(u) * window).astype(np.float32), hop, reach


def _filter_rows(padded: Floats, matrix: Floats, hop: int) -> Floats:
    """Filter every whole row of `padded` [channels, n] that has a whole row after it."""
    n_rows = padded.shape[1] // hop
    rows = padded[:, : n_rows * hop].reshape(len(padded), n_rows, hop)
    output = rows[:, :-1] @ matrix[:hop]
    output += rows[:, 1:, : len(matrix) - hop] @ matrix[hop:]
    return output.reshape(len(padded), -1)


def resample_blocks(blocks: Iterable[Floats], from_rate: int, to_rate: int) -> Iterator[Floats]:
    """Resample a stream of [channels, n] blocks as if it were one signal."""
    if from_rate == to_rate:
        yield from blocks
        return
    matrix, hop, reach = _filter_matrix(from_rate, to_rate)
    pending: Floats | None = None
    n_in = n_out = 0
    for block in blocks:
        if pending is None:
            pending = np.zeros((len(block), reach), np.float32)
        pending = np.concatenate([pending, block], axis=1)
        n_in += block.shape[1]
        if (n_rows := pending.shape[1] // hop - 1) > 0:
            output = _filter_rows(pending, matrix, hop)
            pending = pending[:, n_rows * hop :]
            n_out += output.shape[1]
            yield output
    if pending is not None:
        tail = _filter_rows(np.pad(pending, ((0, 0), (0, 2 * hop))), matrix, hop)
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
