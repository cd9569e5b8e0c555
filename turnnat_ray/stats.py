"""Estimates, their 95% intervals, and the sums by block that a bootstrap resamples.

Intervals resample blocks, such as whole recordings, since what one block holds is not independent.
A single block gives no interval.
"""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.io.documents import Document

N_DRAWS = 1000
# TurnNat's published code rounds the normal quantile, and our figures must equal its own.
Z_95 = 1.96
Z_95_UNROUNDED = 1.959963984540054


def plain(value: Doubles | float) -> float | None:
    """Return a number as JSON and Arrow take it, with None for NaN."""
    return None if math.isnan(value) else float(value)


def ratio(part: Doubles, whole: Doubles) -> Doubles:
    """Divide, with NaN for an empty whole."""
    return part / np.where(whole > 0, whole, np.nan)


def counted_quantile(values: Doubles, counts: Doubles, share: float) -> Doubles:
    """Return NumPy's usual quantile of rising `values`, each taken `counts` times; NaN if empty.

    The last axis of `counts` runs along the values.

    >>> counted_quantile(np.array([1, 2, 4]), np.array([[1, 0, 1], [0, 0, 0]]), 0.5).tolist()
    [2.5, nan]
    """
    place = share * (counts.sum(axis=-1) - 1)
    running, padded = counts.cumsum(axis=-1), np.concatenate([values, [np.nan]])
    ranks = np.maximum([np.floor(place), np.ceil(place)], 0)
    low, high = padded[np.count_nonzero(running <= ranks[..., None], axis=-1)]
    return low + (high - low) * (place % 1)


def block_weights(
    n_blocks: int, n_draws: int = N_DRAWS, seed: int = 0, by_index: bool = False
) -> Iterator[Ints]:
    """Yield how often each block counts: once each, and then in every bootstrap draw.

    Equal arguments give equal draws, which pairs two samples. `by_index` draws from the same
    distribution, faster for very many blocks but with other random numbers.

    >>> [weights.sum().item() for weights in block_weights(4, n_draws=2)]
    [4, 4, 4]
    """
    yield np.ones(n_blocks, np.int64)
    rng = np.random.default_rng(seed)
    for _ in range(n_draws if n_blocks > 1 else 0):
        if by_index:
            yield np.bincount(rng.integers(n_blocks, size=n_blocks), minlength=n_blocks)
        else:
            yield rng.multinomial(n_blocks, np.full(n_blocks, 1 / n_blocks))


@lru_cache(maxsize=8)
def weight_matrix(n_blocks: int, n_draws: int = N_DRAWS, seed: int = 0) -> Doubles:
    """Return all the `block_weights` at once, a row each, to multiply blocks' sums with."""
    weights = np.array(list(block_weights(n_blocks, n_draws, seed)), np.float64)
    weights.flags.writeable = False
    return weights


def wilson_high(shares: Doubles, n_trials: int, z: float) -> Doubles:
    """Return the upper end of Wilson's interval for shares of independent trials."""
    spread = z * np.sqrt(4 * n_trials * shares * (1 - shares) + z**2)
    high: Doubles = (2 * n_trials * shares + z**2 + spread) / (2 * (n_trials + z**2))
    return high


def wilson(share: float, n_trials: int, z: float = Z_95) -> tuple[float, float]:
    """Return Wilson's interval for a share of independent trials.

    >>> [round(end, 2) for end in wilson(1.0, 4)]
    [0.51, 1.0]
    """
    of_rest, high = wilson_high(np.array([1 - share, share]), n_trials, z).tolist()
    # Rounding would leave the ends a hair off 0 and 1.
    return max(0.0, 1 - of_rest) if share > 0 else 0.0, min(1.0, high) if share < 1 else 1.0


class Estimate(Document):
    """A value with its interval. What could not be measured is None."""

    value: float | None
    ci95_low: float | None
    ci95_high: float | None

    @classmethod
    def of(cls, draws: Doubles) -> "Estimate":
        """Make an estimate from a statistic under each of the `block_weights`, NaN where undefined.

        >>> Estimate.of(np.array([2.0]))
        Estimate(value=2.0, ci95_low=None, ci95_high=None)
        """
        value, resampled = plain(draws[0]), draws[1:][np.isfinite(draws[1:])]
        if value is None or not len(resampled):
            return Estimate(value=value, ci95_low=None, ci95_high=None)
        low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
        return Estimate(value=value, ci95_low=low, ci95_high=high)

    @property
    def interval(self) -> tuple[float, float] | None:
        """Both ends of the interval, or None if there is none."""
        low, high = self.ci95_low, self.ci95_high
        return None if low is None or high is None else (low, high)

    def __neg__(self) -> "Estimate":
        value, high, low = (None if one is None else 0 - one for _, one in self)
        return Estimate(value=value, ci95_low=low, ci95_high=high)

    @property
    def has_no_width(self) -> bool:
        """Whether the draws agree, which on a handful of blocks is no sign of certainty."""
        return self.interval is not None and self.ci95_low == self.ci95_high

    def excludes(self, value: float) -> bool:
        """Tell whether there is an interval, and it leaves out this value."""
        return self.interval is not None and not self.interval[0] <= value <= self.interval[1]

    def covering(self, interval: tuple[float, float]) -> "Estimate":
        """Return the estimate with its interval widened to cover another interval."""
        ends = (*interval, *(self.interval or ()))
        return Estimate(value=self.value, ci95_low=min(ends), ci95_high=max(ends))

    def at_least_wilson(self, n_trials: int, z: float = Z_95) -> "Estimate":
        """Return the estimate of a share, with its interval widened to cover Wilson's."""
        return self if self.value is None else self.covering(wilson(self.value, n_trials, z))


NO_ESTIMATE = Estimate(value=None, ci95_low=None, ci95_high=None)


def value_of(figures: Mapping[str, Estimate], name: str) -> float | None:
    """Return the value of one of some named estimates; None if it is missing."""
    return figures.get(name, NO_ESTIMATE).value


def count_of(figures: Mapping[str, Estimate], name: str) -> int:
    """Return a figure that is a count; 0 if it is missing."""
    return round(value_of(figures, name) or 0)


class MeanEstimate(Document):
    """A mean with its normal interval, under the published code's names."""

    n: int
    mean: float | None
    var: float | None
    ci95_low: float | None
    ci95_high: float | None
    ci95_half_width: float | None

    @classmethod
    def of(cls, values: Doubles) -> "MeanEstimate":
        """Estimate the mean of finite values. A single value gives no variance and no interval."""
        n = len(values)
        mean = values.mean() if n else math.nan
        variance = values.var(ddof=1) if n > 1 else math.nan
        half_width = Z_95 * math.sqrt(variance / max(n, 1))
        return cls(
            n=n,
            mean=plain(mean),
            var=plain(variance),
            ci95_low=plain(mean - half_width),
            ci95_high=plain(mean + half_width),
            ci95_half_width=plain(half_width),
        )


def binned(values: Ints, counts: Ints, edges: Ints) -> list[int]:
    """Merge counts into the bins between rising edges. The outer two take all beyond them too."""
    bins = np.searchsorted(edges[1:-1], values, side="right")
    merged: list[int] = np.bincount(bins, counts, len(edges) - 1).astype(int).tolist()
    return merged


class Histogram:
    """Exact counts of whole numbers in each block. It grows with their range, not their number.

    Only the counts that are not zero are kept, so that a worker's share of a run stays small.
    """

    def __init__(self, n_blocks: int) -> None:
        self._n_blocks = n_blocks
        self._cells = self._cell_counts = np.zeros(0, np.int64)
        """A cell is a value times the number of blocks, plus a block. They rise."""

    def _count(self, cells: Ints, counts: Ints) -> None:
        if len(cells):
            order = np.argsort(cells := np.concatenate([self._cells, cells]), kind="stable")
            cells, counts = cells[order], np.concatenate([self._cell_counts, counts])[order]
            starts = np.flatnonzero(np.diff(cells, prepend=cells[0] - 1))
            self._cells, self._cell_counts = cells[starts], np.add.reduceat(counts, starts)

    def add(self, blocks: Ints, values: Ints) -> None:
        """Count each value in its block."""
        if len(values):
            cells = values.astype(np.int64) * self._n_blocks + blocks
            self._count(*np.unique(cells, return_counts=True))

    def merge(self, other: "Histogram", shift: int = 0) -> None:
        """Add the counts of another histogram of as many blocks, moved on by `shift` blocks."""
        blocks = other._cells % self._n_blocks
        self._count(other._cells - blocks + (blocks + shift) % self._n_blocks, other._cell_counts)

    @property
    def values(self) -> Ints:
        """The distinct values, in rising order."""
        values = self._cells // self._n_blocks
        return values[np.diff(values, prepend=values[:1] - 1) != 0]

    @property
    def counts(self) -> Doubles:
        """How often each block has each of the `values`."""
        values, blocks = np.divmod(self._cells, self._n_blocks)
        counts = np.zeros((self._n_blocks, len(distinct := self.values)))
        counts[blocks, np.searchsorted(distinct, values)] = self._cell_counts
        return counts

    def binned(self, edges: Ints) -> list[int]:
        """Return the counts of all blocks together, in bins."""
        return binned(self._cells // self._n_blocks, self._cell_counts, edges)


class BlockSums:
    """Named sums and histograms with an entry for each block, whose size is fixed by the blocks.

    Multiplying a sum by a `weight_matrix` gives its total in every bootstrap draw. The sums of
    separate shards can be merged, in any order.

    >>> first, second = BlockSums(2), BlockSums(2)
    >>> first.add("turns", np.array([0, 0, 1]), np.array([1, 2, 4]))
    >>> second.add("turns", np.array([1]), np.array([8]))
    >>> first.merge(second)
    >>> first["turns"].tolist(), first.total("turns"), first.total("never added")
    ([3.0, 12.0], 15.0, 0.0)
    """

    def __init__(self, n_blocks: int) -> None:
        self.n_blocks = n_blocks
        self._sums: dict[Hashable, Doubles] = {}
        self._histograms: dict[Hashable, Histogram] = {}

    def __getitem__(self, name: Hashable) -> Doubles:
        return self._sums[name] if name in self._sums else np.zeros(self.n_blocks)

    def total(self, name: Hashable) -> float:
        """Return a sum over all blocks."""
        return float(self[name].sum())

    def add(self, name: Hashable, blocks: Ints, values: NDArray[Any] | None = None) -> None:
        """Add each value to its block's sum. Without `values`, count the `blocks` themselves."""
        self._sums[name] = self[name] + np.bincount(blocks, values, self.n_blocks)

    def histogram(self, name: Hashable) -> Histogram:
        """Return a histogram to read or to add to, which is empty at first."""
        return self._histograms.setdefault(name, Histogram(self.n_blocks))

    def merge(self, other: "BlockSums", shift: int = 0) -> None:
        """Add all that another accumulator of as many blocks holds, moved on by `shift` blocks."""
        for name, sums in other._sums.items():
            self._sums[name] = self[name] + (np.roll(sums, shift) if shift else sums)
        for name, histogram in other._histograms.items():
            self.histogram(name).merge(histogram, shift)

    @classmethod
    def merged(cls, n_blocks: int, parts: Iterable["BlockSums"]) -> "BlockSums":
        """Return a new accumulator that holds all of some others."""
        whole = cls(n_blocks)
        for part in parts:
            whole.merge(part)
        return whole
