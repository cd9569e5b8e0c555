"""Reply gaps in the bins that a report draws."""

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import FRAME_HZ

BIN_S = 0.2
N_BINS = 21


def gap_histogram(counts: Ints) -> list[int]:
    """Merge counts by frame into bins of 0.2 s; the last takes everything from 4 s on."""
    return np.add.reduceat(counts, round(BIN_S * FRAME_HZ) * np.arange(N_BINS)).tolist()
