"""Groups' figures with intervals, their ranks, and the differences between them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import pyarrow as pa
from pydantic import Field

from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Figures, figure_name
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tally import RANKING_SCORE, TURN_RANKING_SCORE, Draws, Tally
from turnnat_ray.scoring.word_supply import unlike_words
from turnnat_ray.stats import NO_ESTIMATE, Estimate

MIN_BLOCKS_TO_DECIDE = 5


class FigureSet(Document):
    """Estimates by measure: of both speakers together, and of each."""

    name: str
    figures: dict[str, Estimate]
    speakers: dict[str, dict[str, Estimate]]
    agent: dict[str, Estimate] | None = None
    """Of the voice agent, whatever its name."""
    channels: dict[str, dict[str, Estimate]] = Field(default_factory=dict)
    """Of whoever is on each, where files have named the speakers."""

    def _parts(self) -> dict[str | None, dict[str, Estimate]]:
        agent = {AGENT: self.agent} if self.agent else {}
        return {None: self.figures} | self.speakers | self.channels | agent

    def withhold(self, measures: Collection[str]) -> None:
        """Make these measures missing, for every speaker."""
        for figures in (*self._parts().values(), *self.speakers.values()):
            for name in figures.keys() & measures:
                figures[name] = NO_ESTIMATE

    def estimates(self) -> Iterator[tuple[str | None, str, Estimate]]:
        """Yield each speaker, measure and estimate; the speaker is None for both together."""
        for speaker, figures in self._parts().items():
            yield from ((speaker, name, estimate) for name, estimate in figures.items())

    def named(self, prefix: str = "", with_bounds: bool = False, negated: bool = False) -> Figures:
        """Name the figures as `--fail-if` does: [prefix.][speaker.]figure[.ci95_low]."""
        named: Figures = {}
        for speaker, name, estimate in self.estimates():
            estimate = -estimate if negated else estimate
            named[key := figure_name(prefix, speaker or "", name)] = estimate.value
            if with_bounds:
                named[f"{key}.ci95_low"] = estimate.ci95_low
                named[f"{key}.ci95_high"] = estimate.ci95_high
        return named


class GroupFigures(FigureSet):
    """The figures of a group of `n` planned recordings."""

    n: int
    rank: int | None = None
    """From 1 for the best; None without a whole two-channel call, or for people among agents."""


class GroupDifference(FigureSet):
    """The figures of `group` less those of `minus`."""

    group: str
    minus: str
    enough_recordings: bool
    withheld: dict[str, str] = Field(default_factory=dict)
    """Why each figure that both groups have was not subtracted."""

    def named_both_ways(self) -> Figures:
        """Name the figures and their intervals' ends, for either order of the two groups."""
        forward, back = (
            difference_name(self.group, self.minus),
            difference_name(self.minus, self.group),
        )
        return self.named(forward, True) | self.named(back, True, negated=True)

    def is_clear(self, estimate: Estimate) -> bool:
        """Tell whether an interval leaves out zero, on enough recordings to trust it."""
        return self.enough_recordings and estimate.excludes(0)


def difference_name(group: str, minus: str) -> str:
    """Return how the `--fail-if` names of a difference start."""
    return f"{group}-{minus}"


class _GroupDraws(NamedTuple):
    name: str
    tally: Tally
    both: Draws
    speakers: dict[str, Draws]
    agent: Draws | None
    channels: dict[str, Draws]


def _estimates(draws: Draws) -> dict[str, Estimate]:
    return {name: Estimate.of(values) for name, values in draws.items()}


def _minus(one: Draws, other: Draws) -> Draws:
    # A group of one recording has no draws, so its differences get no interval.
    return {
        name: values[: len(other[name])] - other[name][: len(values)]
        for name, values in one.items()
        if name in other
    }


def _each_minus(one: dict[str, Draws], other: dict[str, Draws]) -> dict[str, dict[str, Estimate]]:
    return {name: _estimates(_minus(one[name], other[name])) for name in one if name in other}


def _withheld(one: _GroupDraws, other: _GroupDraws) -> dict[str, str]:
    """Say which figures cannot be set against each other, as their words are unlike."""
    supplies = {own.name: own.tally.word_supply for own in (one, other)}
    reasons = unlike_words(supplies, of_agents=bool(one.agent and other.agent))
    return reasons | ({TURN_RANKING_SCORE: why} if (why := reasons.get(HEADLINE.name)) else {})


def are_agents(groups: Sequence[GroupFigures]) -> bool:
    """Tell whether groups are versions of an agent, perhaps beside a baseline of people."""
    return any(group.agent for group in groups)


def are_ranked_with_words(groups: Sequence[GroupFigures]) -> bool:
    """Tell whether `Comparison.ranked` went by `turn_surprise`."""
    scored = [one.figures for one in groups if one.figures[RANKED_BY.name].value is not None]
    return bool(scored) and all(
        own.get(TURN_RANKING_SCORE, NO_ESTIMATE).value is not None for own in scored
    )


def _place(group: GroupFigures, with_words: bool) -> tuple[float, ...]:
    value = group.figures[TURN_RANKING_SCORE if with_words else RANKING_SCORE].value
    return (math.inf if value is None else value,)


def _agents_place(group: GroupFigures) -> tuple[float, ...]:
    """Rank by faults, and agents that are level on those by their own timing."""
    values = [
        group.agent[name].value if group.agent else None for name in (RANKING_SCORE, RANKED_BY.name)
    ]
    return tuple(math.inf if value is None else value for value in values)


class Comparison:
    """The bootstrap draws of groups that have seen all their rows."""

    def __init__(self, groups: Groups) -> None:
        self._groups = [
            _GroupDraws(
                name, tally, *tally.draws(0 if groups.paired else number, groups.has_own_names)
            )
            for number, (name, tally) in enumerate(zip(groups.names, groups.tallies, strict=True))
        ]

    def figures(self) -> list[GroupFigures]:
        """Return each group's figures, in the groups' order."""
        return [
            GroupFigures(
                name=group.name,
                n=group.tally.n_recordings,
                figures=_estimates(group.both),
                speakers={name: _estimates(draws) for name, draws in group.speakers.items()},
                agent=_estimates(group.agent) if group.agent else None,
                channels={name: _estimates(draws) for name, draws in group.channels.items()},
            )
            for group in self._groups
        ]

    def ranked(self) -> list[GroupFigures]:
        """Return each group's figures and its rank, best first."""
        groups = self.figures()
        of_agents = are_agents(groups)
        if any(TURN_RANKING_SCORE in _withheld(*both) for both in combinations(self._groups, 2)):
            for group in groups:
                group.withhold([TURN_RANKING_SCORE])
        place = partial(_place, with_words=are_ranked_with_words(groups))
        ordered = sorted(groups, key=_agents_place if of_agents else place)
        for rank, group in enumerate(ordered, 1):
            is_scored = group.figures[RANKED_BY.name].value is not None
            group.rank = rank if is_scored and (group.agent or not of_agents) else None
        return ordered

    def differences(self) -> list[GroupDifference]:
        """Subtract each group from each that comes after it."""
        differences = [
            GroupDifference(
                name=f"{later.name} - {earlier.name}",
                group=later.name,
                minus=earlier.name,
                enough_recordings=min(earlier.tally.n_telling_blocks, later.tally.n_telling_blocks)
                >= MIN_BLOCKS_TO_DECIDE,
                figures=_estimates(_minus(later.both, earlier.both)),
                speakers=_each_minus(later.speakers, earlier.speakers),
                channels=_each_minus(later.channels, earlier.channels),
                agent=_estimates(_minus(later.agent, earlier.agent))
                if later.agent and earlier.agent
                else None,
                withheld=_withheld(earlier, later),
            )
            for earlier, later in combinations(self._groups, 2)
        ]
        for difference in differences:
            difference.withhold(difference.withheld)
        return differences


def _long_table(sets: Sequence[FigureSet], keys: Mapping[str, pa.DataType]) -> pa.Table:
    """Return a row per figure, after the sets' fields `keys`. A blank `speaker` means both."""
    rows = [
        {key: getattr(one, key) for key in keys}
        | {"speaker": speaker, "figure": name, **dict(estimate)}
        for one in sets
        for speaker, name, estimate in one.estimates()
    ]
    types = {**keys, "speaker": pa.string(), "figure": pa.string()}
    return pa.Table.from_pylist(
        rows, pa.schema(types | dict.fromkeys(Estimate.model_fields, pa.float64()))
    )


def comparison_tables(
    groups: Sequence[GroupFigures], differences: Sequence[GroupDifference]
) -> dict[str, pa.Table]:
    """Return the tables `groups` and `differences`."""
    text, count = pa.string(), pa.int64()
    return {
        "groups": _long_table(groups, {"name": text, "rank": count, "n": count}),
        "differences": _long_table(differences, {"group": text, "minus": text}),
    }
