"""A run's figures as one long table, their names, and the limits of `--fail-if` on them."""

import logging
import math
import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from types import MappingProxyType
from typing import ClassVar, NamedTuple, Self

from pydantic import field_validator

from turnnat_ray.errors import InputError, listed
from turnnat_ray.settings import Settings, TextList, name_key

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_LIMIT = re.compile(r"\s*(\S.*?)\s*([<>]=?)\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*")
_PIECE = re.compile(r"[^.@]+(?:@.*)?")


WORSE = "worse"
"""The limit that `compare` takes in place of a figure and a bound."""
MIN_RECORDINGS_TO_COMPARE = 5
MAX_LOST_SHARE = 0.2
log = logging.getLogger(__name__)
N_NEAREST = 3
ANY_NAME = "\0"
"""Stands for a group, a speaker or a threshold that only the run itself will show."""

FigureValues = dict[str, int | float | None]
"""A run's figures, by the names that `--fail-if` takes."""


def figure_name(*parts: str) -> str:
    """Join a figure's name to those of the group and the speaker that it is about.

    >>> figure_name("v 2", "", "gap_p50_s")
    'v_2.gap_p50_s'
    """
    return ".".join(filter(None, parts)).replace(" ", "_")


def require_distinct_names(owners: Iterable[tuple[str, str]]) -> None:
    """Raise if two owners' figures would share a name, so that a limit could test the wrong one.

    Each owner is given as the start of its figures' names, and a description for the error.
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
        """Tell whether this side lacks a much larger share of its recordings than another does."""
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
    """Say why a figure rests on too few recordings to pass a limit, if it does.

    Recordings that were lost may have been the worst ones.
    """
    for name, own in sides.items():
        if any(own.has_lost_many(other) for other in sides.values()):
            return f"{name} has lost many that the other side has"
    if any(2 * own.n_behind <= own.n_planned for own in sides.values()):
        return "over half of them are needed"
    if len(sides) > 1 and any(own.n_behind < n_to_compare for own in sides.values()):
        return f"{n_to_compare} are needed on each side"
    return None


def difference_name(group: str, minus: str) -> str:
    """Return how the names of the figures of one group less another start."""
    return f"{group}-{minus}"


class Figure(NamedTuple):
    """One row of a run's long table of figures."""

    group: str
    """A value of `--group-by`, a type of edit or a detector. It is blank for the whole run."""
    speaker: str
    """Blank for both speakers together."""
    measure: str
    value: int | float | None
    ci95_low: float | None = None
    ci95_high: float | None = None
    sides: Sides = MappingProxyType({})
    minus: str = ""
    """In a difference, the group that is subtracted."""

    @property
    def name(self) -> str:
        """What `--fail-if` calls it."""
        owner = difference_name(self.group, self.minus) if self.minus else self.group
        return figure_name(owner, self.speaker, self.measure)


class Figures:
    """All figures of a run by name. The JSON of a run and the verdicts of its limits come from it.

    Each end of a difference's interval is a figure too.

    >>> Figures([Figure("v2", "", "gap_s", 0.4, 0.1, 0.7, minus="v1")]).values()
    {'v2-v1.gap_s': 0.4, 'v2-v1.gap_s.ci95_low': 0.1, 'v2-v1.gap_s.ci95_high': 0.7}
    """

    def __init__(self, rows: Iterable[Figure]) -> None:
        """Of two rows with one name, the first counts."""
        self.by_name: dict[str, Figure] = {}
        for row in rows:
            self.by_name.setdefault(name := row.name, row)
            for end in ("ci95_low", "ci95_high") if row.minus else ():
                self.by_name.setdefault(f"{name}.{end}", row._replace(value=getattr(row, end)))

    def values(self) -> FigureValues:
        """Return each figure's value by its name."""
        return {name: row.value for name, row in self.by_name.items()}

    def spelt_like(self, name: str) -> list[str]:
        """Return the name if it is known, or else those that differ only in case or form."""
        key = name_key(name)
        return [name] if name in self.by_name else [n for n in self.by_name if name_key(n) == key]

    def may_have(self, name: str) -> bool:
        """Tell whether some words in place of `ANY_NAME` would give a figure this name."""
        key = name_key(name)
        patterns = (name_key(one).split(ANY_NAME) for one in self.by_name if ANY_NAME in one)
        return any(
            key.endswith(parts[-1]) and re.fullmatch(".+".join(map(re.escape, parts)), key)
            for parts in patterns
        )

    def nearest(self, name: str) -> list[str]:
        """Return the few names that a mistyped one is most like."""
        # Thirty groups have half a million names, so the likeliest owners are found first.
        *pieces, measure = _PIECE.findall(name) or [""]
        by_owner = defaultdict(list)
        for known, row in self.by_name.items():
            owner = row._replace(measure="").name
            for piece in pieces if ANY_NAME in known else [""]:
                by_owner[owner.replace(ANY_NAME, piece)].append(known.replace(ANY_NAME, piece))
        typed = ".".join(pieces[:-1] if measure.startswith("ci95_") else pieces)
        owners = [*get_close_matches(typed, by_owner, 4 * N_NEAREST, cutoff=0), ""]
        near = {known for owner in owners for known in by_owner.get(owner, ())}
        return get_close_matches(name, near, N_NEAREST, cutoff=0.5)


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

    def is_crossed_by(self, value: float) -> bool:
        return _COMPARISONS[self.comparison](value, self.bound)

    def verdict(self, figures: Figures) -> tuple[bool, str]:
        """Return whether the run fails, and why. A missing or ill-founded figure fails too."""
        if len(names := figures.spelt_like(self.figure)) != 1:
            nearest = ", ".join(figures.nearest(self.figure)) or "none"
            return True, f"this run has no such figure; the nearest are {nearest}"
        figure = figures.by_name[names[0]]
        if figure.value is None or math.isnan(figure.value):
            return True, "it could not be measured"
        found = f"it is {figure.value:.4g}, from {describe_sides(figure.sides)}"
        if self.is_crossed_by(figure.value):
            return True, found
        if too_few := why_too_few(figure.sides):
            return True, f"{found}, which is too few: {too_few}"
        return False, found


class PlannedFigures(NamedTuple):
    """The figures that a run will have, without values, for checking limits before any work."""

    figures: Figures
    owners: Mapping[str, Collection[str]] = {}
    """The names to offer a user who mistypes one, such as the speakers under "speakers"."""
    remedies: Mapping[str, str] = {}
    """How to get figures that the run lacks, by a word in their names."""

    def _problem(self, problem: str, name: str) -> str:
        nearest = ", ".join(self.figures.nearest(name))
        return f"--fail-if: {problem} {name}" + (f"; the nearest are {nearest}" if nearest else "")

    def _advice(self, names: Sequence[str]) -> Iterator[str]:
        for noun, words in self.owners.items():
            if shown := sorted(figure_name(one) for one in words if one not in ("", ANY_NAME)):
                yield f"Its {noun}: {listed(shown)}."
        pieces = {piece for name in names for piece in name_key(name).split(".")}
        yield from {self.remedies[piece] for piece in pieces & self.remedies.keys()}
        yield "`turnnat figures` lists the names."

    def lacking(self, limits: Iterable[str]) -> list[str]:
        """Return the names in some limits that the run is not sure to have."""
        names = dict.fromkeys(Limit.parse(text).figure for text in limits if text != WORSE)
        return [name for name in names if not self.figures.spelt_like(name)]

    def require(self, limits: Iterable[str], warns: bool = True) -> None:
        """Raise for the limits that the run cannot test, and warn of those that it may not."""
        unknown = self.lacking(limits)
        if wrong := [name for name in unknown if not self.figures.may_have(name)]:
            lines = [self._problem("this run can have no figure", name) for name in wrong]
            raise InputError("\n".join([*lines, " ".join(self._advice(wrong))]))
        for name in unknown if warns else ():
            log.warning("%s", self._problem("only the run can show whether it has", name))


class LimitSettings(Settings):
    """Limits"""

    named_limits: ClassVar[tuple[str, ...]] = ()
    """The limits that the command takes as a bare word, such as `worse`."""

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
