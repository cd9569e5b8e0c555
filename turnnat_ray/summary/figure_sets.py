"""Groups' figures and their differences, as `metrics.json` nests them and as rows of `Figures`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import pyarrow as pa
from pydantic import Field

from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.figures import Coverage, Figure, figure_name
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.measures.turn_cost import EXCHANGES
from turnnat_ray.stats import NO_ESTIMATE, Estimate
from turnnat_ray.summary.tally import RANKING_SCORE, Whose


class FigureSet(Document):
    """Estimates by measure: of both speakers together, and of each."""

    name: str
    figures: dict[str, Estimate]
    speakers: dict[str, dict[str, Estimate]]
    agent: dict[str, Estimate] | None = None
    """The figures of the voice agent, whatever its name."""
    channels: dict[str, dict[str, Estimate]] = Field(default_factory=dict)
    """The figures of whoever is on each channel, where files have named the speakers."""

    @classmethod
    def of(cls, estimates: Mapping[tuple[Whose, str], Estimate], **fields: Any) -> Self:
        """Nest estimates, which are given by owner and measure."""
        parts: dict[str, Any] = {"figures": {}, "speakers": {}, "channels": {}}
        for (whose, measure), estimate in estimates.items():
            scope = parts.setdefault(whose.scope, {})
            is_by_name = whose.scope in ("speakers", "channels")
            (scope.setdefault(whose.name, {}) if is_by_name else scope)[measure] = estimate
        return cls(**{"agent": None, **parts, **fields})

    def _parts(self) -> dict[str, dict[str, Estimate]]:
        agent = {AGENT: self.agent} if self.agent else {}
        return {"": self.figures} | self.speakers | self.channels | agent

    def rows(self, *sides: "GroupFigures", is_whole_run: bool = False) -> Iterator[Figure]:
        """Yield the figures as those of one group, or of the first of two less the second."""
        names = [""] if is_whole_run else [one.name for one in sides]
        for speaker, figures in self._parts().items():
            for measure, one in figures.items():
                key = figure_name(speaker, measure)
                coverage = {n: side.coverage_of(key) for n, side in zip(names, sides, strict=True)}
                ends = one.ci95_low, one.ci95_high
                yield Figure(names[0], speaker, measure, one.value, *ends, coverage, *names[1:])

    def withhold(self, measures: Collection[str]) -> None:
        """Make these measures missing, for every speaker."""
        for figures in (*self._parts().values(), *self.speakers.values()):
            for name in figures.keys() & measures:
                figures[name] = NO_ESTIMATE


class GroupFigures(FigureSet):
    """The figures of a group of `n` planned recordings."""

    n: int
    rank: int | None = None
    """From 1 for the best; None for people among agents, or with an `unranked_reason`."""
    worst_rank: int | None = None
    """Above `rank` in a tie: the group may have any place between the two."""
    unranked_reason: str | None = None
    coverage: dict[str, Coverage] = Field(default_factory=dict)
    """For each [speaker.]figure, the recordings behind it and those that should have been."""

    def coverage_of(self, name: str) -> Coverage:
        """Return that of a figure. A distance or a rank rests on all that could be ranked."""
        return self.coverage.get(name) or self.coverage[RANKING_SCORE]


class GroupDifference(FigureSet):
    """The figures of `group` less those of `minus`."""

    group: str
    minus: str
    enough_recordings: bool
    withheld: dict[str, str] = Field(default_factory=dict)
    """Why each figure that both groups have was not subtracted."""

    def is_clear(self, estimate: Estimate) -> bool:
        """Tell whether an interval leaves out zero, on enough recordings to trust it."""
        return self.enough_recordings and estimate.excludes(0)

    def has_shorter_calls(self, name: str) -> bool:
        """Tell whether the agent's calls clearly have fewer exchanges in one of the two groups."""
        exchanges = (self.agent or {}).get(EXCHANGES.name, NO_ESTIMATE)
        return self.is_clear(exchanges) and ((exchanges.value or 0) < 0) == (name == self.group)


def _reversed(row: Figure) -> Figure:
    """Turn a figure of one group less another into that of the other less the one."""
    # Subtracting from 0 gives no negative zero.
    estimate = row.value, row.ci95_high, row.ci95_low
    value, low, high = (None if one is None else 0 - one for one in estimate)
    sides = dict(reversed([*row.sides.items()]))
    return Figure(row.minus, row.speaker, row.measure, value, low, high, sides, row.group)


def _difference_rows(groups: Sequence[GroupFigures], difference: GroupDifference) -> list[Figure]:
    by_name = {group.name: group for group in groups}
    return list(difference.rows(by_name[difference.group], by_name[difference.minus]))


def group_rows(
    groups: Sequence[GroupFigures], differences: Sequence[GroupDifference]
) -> Iterator[Figure]:
    """Yield the figures of some groups, and of their differences in both orders."""
    for group in groups:
        yield from group.rows(group)
    for difference in differences:
        yield from (rows := _difference_rows(groups, difference))
        yield from map(_reversed, rows)


def figure_table(
    rows: Iterable[tuple[Row, Figure]],
    first: Mapping[str, pa.DataType],
    last: Mapping[str, pa.DataType] = {},
) -> pa.Table:
    """Return a row for each figure, with its name and estimate between the cells given with it."""
    types = {**first, "figure": pa.string()} | dict.fromkeys(Estimate.model_fields, pa.float64())
    cells = [one._asdict() | {"figure": one.measure} | own for own, one in rows]
    return pa.Table.from_pylist(cells, pa.schema({**types, **last}))


def comparison_tables(
    groups: Sequence[GroupFigures], differences: Sequence[GroupDifference]
) -> dict[str, pa.Table]:
    """Return the tables `groups` and `differences`, in which a blank `speaker` means both."""
    text, count = pa.string(), pa.int64()
    of_groups = (
        (
            dict(group)
            | {"speaker": row.speaker or None, "n_behind": row.sides[group.name].n_behind},
            row,
        )
        for group in groups
        for row in group.rows(group)
    )
    of_differences = (
        ({"speaker": row.speaker or None}, row)
        for difference in differences
        for row in _difference_rows(groups, difference)
    )
    first = {"name": text, "rank": count, "n": count, "speaker": text}
    last = ("worst_rank", "n_behind")
    return {
        "groups": figure_table(of_groups, first, dict.fromkeys(last, count)),
        "differences": figure_table(
            of_differences, dict.fromkeys(("group", "minus", "speaker"), text)
        ),
    }
