"""Ranks that claim no more than the data shows."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.figures import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.stats import Estimate, ratio

T = TypeVar("T")


class Rank(NamedTuple):
    """The best and the worst place that something may have, from 1. They differ in a tie."""

    best: int
    worst: int


def minus(one: Doubles, other: Doubles) -> Doubles:
    """Subtract draws. A group of one recording has none, so its differences get no interval."""
    return one[: len(other)] - other[: len(one)]


def highest_ratio(one: Doubles, other: Doubles) -> float:
    """Divide draws, and return the interval's upper end, else the value, else 1."""
    found = Estimate.of(ratio(one[: len(other)], other[: len(one)]))
    return found.ci95_high or found.value or 1


class Standing(NamedTuple, Generic[T]):
    """What a group is ranked by."""

    figures: T
    draws: Doubles
    """Lower is better."""
    n_blocks: int
    noise: float = 0
    exchanges: Doubles | None = None
    """For an agent, the draws of how many exchanges its calls have."""
    completed_replies: Doubles | None = None
    """For an agent, the draws of how many replies its calls complete. Its faults cannot swell
    these.
    """

    @property
    def place(self) -> float:
        """A key that sorts the best first, and groups without a value last."""
        return float(np.nan_to_num(self.draws[0], nan=math.inf))

    def is_clearly_ahead(self, other: "Standing[T]") -> bool:
        """Tell whether the interval of the difference lies below zero, on enough blocks."""
        if min(self.n_blocks, other.n_blocks) < MIN_RECORDINGS_TO_COMPARE:
            return False
        # A small group is further off by chance alone, which a difference of draws cannot show.
        allowance = max(0, other.noise - self.noise)
        if self.exchanges is not None and other.completed_replies is not None:
            # The exchanges that its calls clearly lack might all have been spoilt, at a cost of 1.
            lack = 1 - highest_ratio(self.exchanges, other.completed_replies)
            allowance += (1 - self.draws[0]) * max(0, lack)
        high = Estimate.of(minus(self.draws + allowance, other.draws)).ci95_high
        return high is not None and high < 0


def ranks_of(ordered: Sequence[T], is_clearly_ahead: Callable[[T, T], bool]) -> list[Rank]:
    """Rank things that are in order of their values, best first.

    >>> ranks_of([1, 2, 3, 9], lambda ahead, behind: behind - ahead > 1.5)
    [Rank(best=1, worst=2), Rank(best=1, worst=3), Rank(best=2, worst=3), Rank(best=4, worst=4)]
    """
    best, worst = [1] * len(ordered), [len(ordered)] * len(ordered)
    for (first, ahead), (second, behind) in combinations(enumerate(ordered), 2):
        if is_clearly_ahead(ahead, behind):
            best[second] += 1
            worst[first] -= 1
    return [*map(Rank, best, worst)]


def set_ranks(standings: Iterable[Standing[Any]]) -> list[Any]:
    """Give each standing's figures their `rank` and `worst_rank`, and return them best first."""
    ordered = sorted(standings, key=lambda one: one.place)
    ranked = [one for one in ordered if not np.isnan(one.draws[0])]
    for one, rank in zip(ranked, ranks_of(ranked, Standing.is_clearly_ahead), strict=True):
        one.figures.rank, one.figures.worst_rank = rank
    return [one.figures for one in ordered]
