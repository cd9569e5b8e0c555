"""The names of a run's figures, and limits on them for CI jobs."""

import math
import operator
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple, Self

from pydantic import field_validator

from turnnat_ray.errors import InputError
from turnnat_ray.settings import Settings, TextList, name_key

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_LIMIT = re.compile(r"\s*(\S.*?)\s*([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")


Figures = dict[str, int | float | None]
"""A run's figures, by the names that `--fail-if` takes."""


def figure_name(*parts: str) -> str:
    """Join a figure's name to those of the group and the speaker that it is about.

    >>> figure_name("v 2", "", "gap_p50_s")
    'v_2.gap_p50_s'
    """
    return ".".join(filter(None, parts)).replace(" ", "_")


def require_distinct_names(owners: Iterable[tuple[str, str]]) -> None:
    """Raise if two owners' figures would share a name, so that a limit could test the wrong one.

    Each owner is how its figures' names start, and what it is in words.
    """
    seen: dict[str, str] = {}
    for start, owner in owners:
        if (other := seen.setdefault(name := figure_name(start), owner)) != owner:
            raise InputError(
                f"the figures of {other} and of {owner} would both be named {name}.*; "
                "rename one of them"
            )


class Limit(NamedTuple):
    """A condition on a figure under which a run fails."""

    figure: str
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a limit as `--fail-if` takes it.

        >>> Limit.parse("agent.gap_p90_s > 1.2")
        Limit(figure='agent.gap_p90_s', comparison='>', bound=1.2)
        """
        if not (match := _LIMIT.fullmatch(text)):
            raise ValueError(
                f"{text!r} is not a limit; write a figure, one of > >= < <= and a number, "
                "in quotes, such as 'agent.gap_p90_s>1.2'"
            )
        return cls(match[1], match[2], float(match[3]))

    def verdict(self, figures: Figures) -> tuple[bool, str]:
        """Return whether the run fails, which it does for a missing figure too, and why."""
        # Files spell their speakers' names as they like.
        alike = (name for name in figures if name_key(name) == name_key(self.figure))
        names = [self.figure] if self.figure in figures else list(alike)
        if len(names) != 1:
            similar = ", ".join(get_close_matches(self.figure, figures, n=4, cutoff=0))
            return True, f"this run has no such figure; the nearest are {similar or 'none'}"
        value = figures[names[0]]
        if value is None or math.isnan(value):
            return True, "it could not be measured"
        return _COMPARISONS[self.comparison](value, self.bound), f"it is {value:.4g}"


class LimitSettings(Settings):
    """Limits"""

    fail_if: TextList = ()
    """Exit with code 4 if any of these holds or its figure is missing, e.g. 'FIGURE>1.2'.
    `turnnat figures` lists the names."""

    @field_validator("fail_if")
    @classmethod
    def _are_limits(cls, limits: tuple[str, ...]) -> tuple[str, ...]:
        for limit in limits:
            Limit.parse(limit)
        return limits
