"""Ranks that claim no more than the data shows."""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from turnnat_ray.arrays import Doubles
from turnnat_ray.stats import Estimate

MIN_BLOCKS_TO_DECIDE = 5

T = TypeVar("T")


class Rank(NamedTuple):
    """The best and the worst place that something may have, from 1. They differ in a tie."""

    best: int
    worst: int


def minus(one: Doubles, other: Doubles) -> Doubles:
    """Subtract draws. A group of one recording has none, so its differences get no interval."""
    return one[: len(other)] - other[: len(one)]


def is_clearly_lower(one: Doubles, other: Doubles) -> bool:
    """Tell whether the interval of a difference lies below zero."""
    high = Estimate.of(minus(one, other)).ci95_high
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
