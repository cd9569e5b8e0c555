"""Summing a recording's points into groups, which intervals resample."""

from functools import lru_cache
from typing import Any

import numpy as np

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.stats import weight_matrix

N_GROUPS = 256
BOOTSTRAP_DRAWS = 2000
MIN_RECORDINGS_TO_RESAMPLE = 10
MIN_POINTS_PER_LABEL = 30


@lru_cache(maxsize=4)
def _weights(n_used: int) -> Doubles:
    weights = weight_matrix(n_used, BOOTSTRAP_DRAWS)
    return np.pad(weights, ((0, 0), (0, N_GROUPS - n_used)))


class Grouped:
    """Sums of some points, in memory that does not grow with them.

    Points of one recording are not independent, so intervals resample whole recordings. With only
    a few recordings that would say nothing, and points are resampled instead. Two sums of the same
    points get the same resamples, which pairs them.
    """

    def __init__(self) -> None:
        self.n_recordings = self._n_units = 0
        self._waiting: list[tuple[Any, ...]] = []
        self._totals = np.zeros((N_GROUPS, 2), np.int64)
        """Holds and ends."""

    def _count(self, groups: Ints, *columns: Any) -> None:
        """Take what `add` was given, to sum more than the holds and ends."""

    @property
    def by_recording(self) -> bool:
        return self.n_recordings >= MIN_RECORDINGS_TO_RESAMPLE

    def _deal(self) -> None:
        for columns in self._waiting:
            units = np.arange(len(columns[0])) * (not self.by_recording)
            groups = (self._n_units + units) % N_GROUPS
            self._n_units += int(units[-1]) + 1
            np.add.at(self._totals, (groups, columns[0].astype(np.int64)), 1)
            self._count(groups, *columns)
        self._waiting.clear()

    def add(self, *columns: Any) -> None:
        """Take one recording's arrays, of which the first says whether each point is an end."""
        if len(columns[0]):
            self.n_recordings += 1
            self._waiting.append(columns)
            if self.by_recording:
                self._deal()

    def weights(self) -> Doubles:
        """Return how often each group counts: once, and then in each resample. Add none after."""
        self._deal()
        return _weights(min(max(self._n_units, 1), N_GROUPS))

    def n_holds_and_ends(self) -> tuple[int, int]:
        """Add none after this either."""
        self._deal()
        n_hold, n_eot = self._totals.sum(axis=0).tolist()
        return n_hold, n_eot

    @property
    def has_enough_points(self) -> bool:
        return min(self.n_holds_and_ends()) >= MIN_POINTS_PER_LABEL
