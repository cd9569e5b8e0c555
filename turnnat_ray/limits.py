"""The names of a run's figures, and limits on them for CI jobs."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import ClassVar, NamedTuple, Self

from pydantic import field_validator

from turnnat_ray.errors import InputError
from turnnat_ray.settings import Settings, TextList, name_key

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_LIMIT = re.compile(r"\s*(\S.*?)\s*([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")


WORSE = "worse"
"""The limit that `compare` takes in place of a figure and a bound."""
MIN_RECORDINGS_TO_COMPARE = 5
MAX_LOST_SHARE = 0.2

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


class Coverage(NamedTuple):
    """How many recordings a figure rests on, of those that should have given it."""

    n_behind: int
    n_planned: int

    @property
    def share(self) -> float:
        return self.n_behind / max(1, self.n_planned)

    def has_lost_many(self, other: "Coverage") -> bool:
        """Tell whether it lacks many recordings beyond those that another lacks too."""
        return round(other.share - self.share, 9) > MAX_LOST_SHARE

    def __str__(self) -> str:
        of_all = f" of {self.n_planned:,}" if self.n_behind != self.n_planned else ""
        return f"{self.n_behind:,}{of_all} recording{'' if self.n_planned == 1 else 's'}"


Sides = Mapping[str, Coverage]
"""What a figure rests on, by group: one entry, or two for a difference."""


def describe_sides(sides: Sides) -> str:
    """Say how many recordings are behind a figure.

    >>> describe_sides({"old": Coverage(12, 12), "new": Coverage(2, 12)})
    '12 recordings in old and 2 of 12 recordings in new'
    """
    return " and ".join(f"{own} in {name}" if name else str(own) for name, own in sides.items())


def why_too_few(sides: Sides, n_to_compare: int = MIN_RECORDINGS_TO_COMPARE) -> str | None:
    """Say why a figure rests on too few recordings to pass a limit. The lost may be the worst."""
    for name, own in sides.items():
        if any(own.has_lost_many(other) for other in sides.values()):
            return f"{name} has lost many that the other side has"
    if any(2 * own.n_behind <= own.n_planned for own in sides.values()):
        return "over half of them are needed"
    if len(sides) > 1 and any(own.n_behind < n_to_compare for own in sides.values()):
        return f"{n_to_compare} are needed on each side"
    return None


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
        if text == WORSE:
            raise ValueError(f"only `turnnat compare OLD NEW` can tell whether an agent is {WORSE}")
        if not (match := _LIMIT.fullmatch(text)):
            raise ValueError(
                f"{text!r} is not a limit; write a figure, one of > >= < <= and a number, "
                "in quotes, such as 'agent.gap_p90_s>1.2'"
            )
        return cls(match[1], match[2], float(match[3]))

    def verdict(self, figures: Figures, sides_of: Callable[[str], Sides]) -> tuple[bool, str]:
        """Return whether the run fails, and why. A missing or ill-founded figure fails too."""
        # Files spell their speakers' names as they like.
        alike = (name for name in figures if name_key(name) == name_key(self.figure))
        names = [self.figure] if self.figure in figures else list(alike)
        if len(names) != 1:
            similar = ", ".join(get_close_matches(self.figure, figures, n=4, cutoff=0))
            return True, f"this run has no such figure; the nearest are {similar or 'none'}"
        value = figures[names[0]]
        if value is None or math.isnan(value):
            return True, "it could not be measured"
        found = f"it is {value:.4g}, from {describe_sides(sides := sides_of(names[0]))}"
        if _COMPARISONS[self.comparison](value, self.bound):
            return True, found
        if too_few := why_too_few(sides):
            return True, f"{found}, which is too few: {too_few}"
        return False, found


class LimitSettings(Settings):
    """Limits"""

    named_limits: ClassVar[tuple[str, ...]] = ()
    """Those that the command takes as a bare word."""

    fail_if: TextList = ()
    """Exit with code 4 if any of these holds or cannot be judged, e.g. 'FIGURE>1.2'.
    `turnnat figures` lists the names."""

    @field_validator("fail_if")
    @classmethod
    def _are_limits(cls, limits: tuple[str, ...]) -> tuple[str, ...]:
        for limit in limits:
            if limit not in cls.named_limits:
                Limit.parse(limit)
        return limits
