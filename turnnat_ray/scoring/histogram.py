"""Exact counts of a sample's values, block by block, for quantiles with intervals."""

from collections.abc import Sequence

import numpy as np

from turnnat_ray.arrays import Ints


class Histogram:
    """It has a column for each value that occurs, so it grows with the range but not the hours."""

    def __init__(self, n_blocks: int) -> None:
        self.values: Ints = np.zeros(0, np.int64)
        """In rising order."""
        self.counts = np.zeros((n_blocks, 0), np.float32)

    def _columns(self, values: Ints) -> Ints:
        if len(every := np.union1d(self.values, values)) > len(self.values):
            counts = np.zeros((len(self.counts), len(every)), np.float32)
            counts[:, np.searchsorted(every, self.values)] = self.counts
            self.values, self.counts = every, counts
        return np.searchsorted(self.values, values)

    def add(self, blocks: Ints, values: Ints) -> None:
        """Count each value in its block."""
        columns = self._columns(values)
        np.add.at(self.counts, (blocks, columns), 1)

    @classmethod
    def joined(cls, parts: Sequence["Histogram"]) -> "Histogram":
        """Add up some of the same blocks."""
        whole = cls(len(parts[0].counts))
        for part in parts:
            columns = whole._columns(part.values)
            whole.counts[:, columns] += part.counts
        return whole
