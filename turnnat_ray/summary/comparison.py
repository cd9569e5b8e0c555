"""Groups side by side: their figures with intervals, their ranks and their differences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from turnnat_ray.arrays import Doubles
from turnnat_ray.errors import InputError
from turnnat_ray.figures import MIN_RECORDINGS_TO_COMPARE, Figure
from turnnat_ray.io.documents import Document
from turnnat_ray.scoring.measures.catalog import HEADLINE, TIMING_SCORE
from turnnat_ray.scoring.measures.dialogue import OFFSETS
from turnnat_ray.scoring.measures.turn_cost import COMPLETED_REPLIES, EXCHANGES
from turnnat_ray.stats import Estimate, weight_matrix
from turnnat_ray.summary.distance import DISTANCE, Distance, Reference
from turnnat_ray.summary.figure_sets import (
    GroupDifference,
    GroupFigures,
    comparison_tables,
    group_rows,
)
from turnnat_ray.summary.gate import EARLY_END_SHARE
from turnnat_ray.summary.groups import Groups
from turnnat_ray.summary.ranks import Standing, highest_ratio, minus, set_ranks
from turnnat_ray.summary.tally import (
    BOTH,
    NUM_SCORED,
    RANKING_SCORE,
    THE_AGENT,
    Draws,
    Tally,
    WordSupply,
    unlike_words,
)


class _GroupDraws(NamedTuple):
    name: str
    tally: Tally
    weights: Doubles
    draws: Draws

    def of_agent(self, measure: str) -> Doubles | None:
        return self.draws.get((THE_AGENT, measure))

    @property
    def has_agent(self) -> bool:
        return THE_AGENT in self.tally.sums


def _fewest_blocks(*groups: _GroupDraws) -> int:
    return min(one.tally.n_telling_blocks for one in groups)


def _withheld(one: _GroupDraws, other: _GroupDraws) -> dict[str, str]:
    """Say which figures cannot be set against each other, as their words are unlike."""
    supplies = {own.name: WordSupply.of(own.tally.sums[BOTH]) for own in (one, other)}
    return unlike_words(supplies, of_agents=one.has_agent and other.has_agent)


def _difference(earlier: _GroupDraws, later: _GroupDraws) -> GroupDifference:
    shared = (key for key in later.draws if key in earlier.draws)
    difference = GroupDifference.of(
        {key: Estimate.of(minus(later.draws[key], earlier.draws[key])) for key in shared},
        name=f"{later.name} - {earlier.name}",
        group=later.name,
        minus=earlier.name,
        enough_recordings=_fewest_blocks(earlier, later) >= MIN_RECORDINGS_TO_COMPARE,
        withheld=_withheld(earlier, later),
    )
    difference.withhold(difference.withheld)
    return difference


def are_agents(groups: Sequence[GroupFigures]) -> bool:
    """Tell whether groups are versions of an agent, perhaps beside a baseline of people."""
    return any(group.agent for group in groups)


def _ranking_draws(group: _GroupDraws, of_agents: bool) -> Doubles:
    """Return the draws that rank a group, which are NaN for people among agents."""
    return group.draws.get((THE_AGENT if of_agents else BOTH, RANKING_SCORE), np.full(1, np.nan))


def _ends_early(group: _GroupDraws, others: Sequence[_GroupDraws]) -> bool:
    """Tell whether an agent's calls clearly have under half the exchanges that rivals complete."""
    each = [one.draws[THE_AGENT, COMPLETED_REPLIES.name] for one in others if one.has_agent]
    replies = sorted((one for one in each if not np.isnan(one[0])), key=itemgetter(0))
    if not (group.has_agent and replies):
        return False
    middle = replies[(len(replies) - 1) // 2]
    return highest_ratio(group.draws[THE_AGENT, EXCHANGES.name], middle) < EARLY_END_SHARE


class Comparison:
    """The bootstrap draws of groups that have seen all their rows."""

    def __init__(self, groups: Groups, reference: str | None = None) -> None:
        """With a `reference`, the other groups are ranked by their distance from that one."""
        self._groups, self._has_own_names = [], groups.has_own_names
        for number, (name, tally) in enumerate(zip(groups.names, groups.tallies, strict=True)):
            # Equal seeds give paired groups the same draws.
            weights = weight_matrix(tally.n_blocks, seed=0 if groups.paired else number)
            draws = tally.draws(weights, groups.has_own_names)
            self._groups.append(_GroupDraws(name, tally, weights, draws))
        self._reference = next((one for one in self._groups if one.name == reference), None)
        self._others = [one for one in self._groups if one is not self._reference]
        self._distances: dict[str, Mapping[str, Distance]] = {}
        if origin := self._reference:
            if not origin.draws[BOTH, NUM_SCORED.name][0]:
                raise InputError(
                    f"--reference-group: no recording of {reference!r} could be scored, so nothing "
                    "can be set against it; segment_scores.csv and failures.csv say why"
                )
            start = Reference(origin.tally, origin.weights)
            self._distances = {
                one.name: start.distances(one.tally, one.weights) for one in self._others
            }

    def figures(self) -> list[GroupFigures]:
        """Return each group's figures, in the groups' order."""
        return [
            GroupFigures.of(
                {key: Estimate.of(draws) for key, draws in group.draws.items()}
                | {
                    (BOTH, n): one.estimate
                    for n, one in self._distances.get(group.name, {}).items()
                },
                name=group.name,
                n=group.tally.n_recordings,
                rank=None,
                worst_rank=None,
                coverage=group.tally.coverage(self._has_own_names),
            )
            for group in self._groups
        ]

    def _why_unranked(self, own: _GroupDraws, groups: Sequence[GroupFigures]) -> str | None:
        """Say why a group cannot be ranked fairly: its lost calls or turns may be its worst."""
        (figures,) = (one for one in groups if one.name == own.name)
        rankable = figures.coverage[RANKING_SCORE]
        # A distance can be measured even of calls that all broke down.
        if figures.figures[TIMING_SCORE.name].value is None and not self._reference:
            return "none of its recordings could be scored in full"
        if any(rankable.has_lost_many(one.coverage[RANKING_SCORE]) for one in groups):
            return f"only {rankable} are there and on two trusted channels"
        if _ends_early(own, [one for one in self._groups if one is not own]):
            return "its calls end after under half of the others' exchanges"
        return None

    def _standings(self, groups: Sequence[GroupFigures]) -> Iterator[Standing[GroupFigures]]:
        """Yield the standing of each group but the reference, and note why any gets no rank."""
        of_agents = are_agents(groups)
        for own, figures in zip(self._groups, groups, strict=True):
            if own is self._reference:
                continue
            if reason := self._why_unranked(own, groups):
                figures.unranked_reason = reason
                yield Standing(figures, np.full(1, np.nan), 0)
            elif self._reference:
                distance = self._distances[own.name][DISTANCE.name]
                n_blocks = _fewest_blocks(own, self._reference)
                yield Standing(figures, distance.draws, n_blocks, distance.noise)
            else:
                draws = _ranking_draws(own, of_agents)
                sizes = (own.of_agent(one.name) for one in (EXCHANGES, COMPLETED_REPLIES))
                yield Standing(figures, draws, _fewest_blocks(own), 0, *sizes)

    def ranked(self) -> list[GroupFigures]:
        """Return each group's figures and its rank: any reference, and then the best first."""
        groups = self.figures()
        first = [one for one in groups if self._reference and one.name == self._reference.name]
        return [*first, *set_ranks(self._standings(groups))]

    def differences(self) -> list[GroupDifference]:
        """Subtract the reference from each group or, without one, each from each later one."""
        origin = self._reference
        pairs = product([origin], self._others) if origin else combinations(self._groups, 2)
        return [_difference(earlier, later) for earlier, later in pairs]

    def has_like_words(self) -> bool:
        """Tell whether the scores that need words can be compared between any two groups."""
        return not any(HEADLINE.name in _withheld(*two) for two in combinations(self._groups, 2))

    def last_less_first(self) -> GroupDifference:
        """Subtract the first group from the last."""
        return _difference(self._groups[0], self._groups[-1])


OFFSETS_TABLE = "fto_histogram"
_EDGES_MS = np.arange(-3000, 3001, 200)
OFFSET_EDGES_S: list[float] = (_EDGES_MS / 1000).tolist()
"""The first and the last bin also take all that lies beyond them."""
_OFFSETS = pa.schema(
    {"group": pa.string(), "from_s": pa.float64(), "to_s": pa.float64()}
    | {"count": pa.int64(), "share": pa.float64()}
)


def offset_counts(groups: Groups) -> dict[str, list[int]]:
    """Bin each group's floor-transfer offsets."""
    tallies = zip(groups.names, groups.tallies, strict=True)
    return {
        name: tally.of_both_speakers().histogram(OFFSETS.name).binned(_EDGES_MS)
        for name, tally in tallies
    }


def require_reference(groups: Groups, reference: str | None) -> None:
    """Raise unless any reference is one of several groups."""
    if reference is not None and reference not in groups.names:
        known = ", ".join(groups.names)
        raise InputError(f"--reference-group: there is no group {reference!r}; there are: {known}")
    if [reference] == groups.names:
        raise InputError(f"--reference-group: {reference!r} is the only group")


class Grouping(Document):
    """What a run stores of its groups. Without `--group-by`, only all calls' offsets."""

    group_by: str | None = None
    pair_by: str | None = None
    reference_group: str | None = None
    groups: list[GroupFigures] | None = None
    """Any reference, and then the best first."""
    unranked_reason: str | None = None
    once_ranked_by: str | None = None
    """What ordered the groups of a run that was stored before today's ranking scores."""
    differences: list[GroupDifference] | None = None
    fto_counts: dict[str, list[int]] = Field(default_factory=dict)
    """By group, in the bins of `OFFSET_EDGES_S`."""

    def compare(self, groups: Groups) -> None:
        """Fill in the figures from groups that have seen all their rows."""
        self.fto_counts = offset_counts(groups)
        if self.group_by:
            comparison = Comparison(groups, self.reference_group)
            self.groups = comparison.figures() if self.unranked_reason else comparison.ranked()
            self.differences = comparison.differences()

    def group_rows(self) -> Iterator[Figure]:
        """Yield the figures of the groups, and of their differences."""
        return group_rows(self.groups or (), self.differences or ())

    def group_tables(self) -> dict[str, pa.Table]:
        """Return `fto_histogram`, and with groups also `groups` and `differences`."""
        edges_s = [None, *OFFSET_EDGES_S[1:-1], None]
        rows = [
            {"group": name, "from_s": edges_s[place], "to_s": edges_s[place + 1], "count": count}
            | {"share": count / sum(counts) if any(counts) else None}
            for name, counts in self.fto_counts.items()
            for place, count in enumerate(counts)
        ]
        compared = comparison_tables(self.groups, self.differences or ()) if self.groups else {}
        return compared | {OFFSETS_TABLE: pa.Table.from_pylist(rows, _OFFSETS)}
