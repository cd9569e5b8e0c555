"""Exact counts of a sample's values, block by block, for quantiles with intervals."""

from collections.abc import Sequence

import numpy as np

from turnnat_ray.arrays import Ints


def binned(values: Ints, counts: Ints, edges: Ints) -> list[int]:
    """Merge counts into the bins between rising edges. The outer two take all beyond them too."""
    bins = np.searchsorted(edges[1:-1], values, side="right")
    merged: list[int] = np.bincount(bins, counts, len(edges) - 1).astype(int).tolist()
    return merged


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

    def binned(self, edges: Ints) -> list[int]:
        """Return the counts of all blocks together, in bins."""
        return binned(self.values, self.counts.sum(axis=0, dtype=np.int64), edges)

    @classmethod
    def joined(cls, parts: Sequence["Histogram"]) -> "Histogram":
        """Add up some of the same blocks."""
        whole = cls(len(parts[0].counts))
        for part in parts:
            columns = whole._columns(part.values)
            whole.counts[:, columns] += part.counts
        return whole
