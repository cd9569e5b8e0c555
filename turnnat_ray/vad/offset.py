"""A DC offset: a constant added to the samples, which hides quiet sound from the levels."""

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.timing.activity import FRAME_HZ, fill, lengths, runs

MIN_OFFSET = 10 ** (-62 / 20)
"""Ordinary telephone lines have up to this much, and it counts as their noise."""
STEADY_QUANTILES, STEADY_DB = (0.05, 0.15), 0.5


def offsets(samples: Floats, rate: int) -> Floats:
    """Return each channel's offset in a block. Padding and redactions have none to tell of."""
    n_frame = rate // FRAME_HZ
    frames = samples[:, : samples.shape[1] // n_frame * n_frame].reshape(2, -1, n_frame)
    found = [means[means != 0] for means in np.einsum("cfs->cf", frames) / n_frame]
    # The means of a few frames of speech are no offset.
    return np.array([np.median(own) if len(own) >= FRAME_HZ else 0 for own in found], np.float32)


def centred(samples: Floats, rate: int, before: Floats) -> tuple[Floats, Floats]:
    """Return a block without its offsets, and those. Too short a block takes the ones `before`."""
    found = offsets(samples, rate)
    found = np.where(found == 0, before, found)
    result = samples - found[:, None]
    for own, original in zip(result, samples, strict=True):
        zeros = runs(original == 0)
        own[fill(zeros[lengths(zeros) >= rate // FRAME_HZ], len(own))] = 0
    return result, found


def may_have_offset(levels: Floats) -> bool:
    """Tell from one channel's levels alone: an offset is a floor under them that hardly moves."""
    if not len(sounding := levels[levels > MIN_OFFSET / 10]):
        return False
    lowest, low = np.quantile(sounding, STEADY_QUANTILES)
    return bool(low >= MIN_OFFSET and low < lowest * 10 ** (STEADY_DB / 20))
