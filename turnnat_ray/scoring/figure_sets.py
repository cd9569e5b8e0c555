"""Groups' figures and their differences, as they are stored and named."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import permutations

import pyarrow as pa
from pydantic import Field

from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Coverage, Figures, Sides, figure_name
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tally import RANKING_SCORE
from turnnat_ray.stats import NO_ESTIMATE, Estimate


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


def sides_of(name: str, groups: Sequence[GroupFigures], whole: GroupFigures | None = None) -> Sides:
    """Count the recordings behind a `--fail-if` name: of a group, of two, or of the `whole` run."""
    name = name.removesuffix(".ci95_low").removesuffix(".ci95_high")
    owners = {figure_name(one.name): [one] for one in groups} | {
        figure_name(difference_name(one.name, other.name)): [one, other]
        for one, other in permutations(groups, 2)
    }
    for start in sorted(owners, key=len, reverse=True):
        if name.startswith(f"{start}."):
            return {one.name: one.coverage_of(name[len(start) + 1 :]) for one in owners[start]}
    return {"": whole.coverage_of(name)} if whole else {}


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
    table = _long_table(groups, {"name": text, "rank": count, "n": count, "worst_rank": count})
    n_behind = [
        group.coverage_of(figure_name(speaker or "", name)).n_behind
        for group in groups
        for speaker, name, _ in group.estimates()
    ]
    # `worst_rank` follows the first release's columns, for programs that take those by place.
    table = table.select(sorted(table.column_names, key="worst_rank".__eq__))
    return {
        "groups": table.append_column("n_behind", pa.array(n_behind, count)),
        "differences": _long_table(differences, {"group": text, "minus": text}),
    }
