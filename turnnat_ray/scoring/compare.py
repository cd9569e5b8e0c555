"""Groups' figures with intervals, their ranks, and the differences between them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.scoring.distance import DISTANCE, Distance, Reference
from turnnat_ray.scoring.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.ranks import MIN_BLOCKS_TO_DECIDE, Standing, minus, ranks_of
from turnnat_ray.scoring.tally import (
    RANKING_SCORE,
    TURN_RANKING_SCORE,
    UNSCORED_SHARE,
    Draws,
    Tally,
)
from turnnat_ray.scoring.word_supply import unlike_words
from turnnat_ray.stats import NO_ESTIMATE, Estimate


class _GroupDraws(NamedTuple):
    name: str
    tally: Tally
    seed: int
    both: Draws
    speakers: dict[str, Draws]
    agent: Draws | None
    channels: dict[str, Draws]


def _estimates(draws: Draws) -> dict[str, Estimate]:
    return {name: Estimate.of(values) for name, values in draws.items()}


def _minus(one: Draws, other: Draws) -> Draws:
    return {name: minus(values, other[name]) for name, values in one.items() if name in other}


def _fewest_blocks(*groups: _GroupDraws) -> int:
    return min(one.tally.n_telling_blocks for one in groups)


def _each_minus(one: dict[str, Draws], other: dict[str, Draws]) -> dict[str, dict[str, Estimate]]:
    return {name: _estimates(_minus(one[name], other[name])) for name in one if name in other}


def _withheld(one: _GroupDraws, other: _GroupDraws) -> dict[str, str]:
    """Say which figures cannot be set against each other, as their words are unlike."""
    supplies = {own.name: own.tally.word_supply for own in (one, other)}
    reasons = unlike_words(supplies, of_agents=bool(one.agent and other.agent))
    return reasons | ({TURN_RANKING_SCORE: why} if (why := reasons.get(HEADLINE.name)) else {})


def _difference(earlier: _GroupDraws, later: _GroupDraws) -> GroupDifference:
    difference = GroupDifference(
        name=f"{later.name} - {earlier.name}",
        group=later.name,
        minus=earlier.name,
        enough_recordings=_fewest_blocks(earlier, later) >= MIN_BLOCKS_TO_DECIDE,
        figures=_estimates(_minus(later.both, earlier.both)),
        speakers=_each_minus(later.speakers, earlier.speakers),
        channels=_each_minus(later.channels, earlier.channels),
        agent=_estimates(_minus(later.agent, earlier.agent))
        if later.agent and earlier.agent
        else None,
        withheld=_withheld(earlier, later),
    )
    difference.withhold(difference.withheld)
    return difference


def are_agents(groups: Sequence[GroupFigures]) -> bool:
    """Tell whether groups are versions of an agent, perhaps beside a baseline of people."""
    return any(group.agent for group in groups)


def are_ranked_with_words(groups: Sequence[GroupFigures]) -> bool:
    """Tell whether `Comparison.ranked` went by `turn_surprise`."""
    scored = [one.figures for one in groups if one.figures[RANKED_BY.name].value is not None]
    return bool(scored) and all(
        own.get(TURN_RANKING_SCORE, NO_ESTIMATE).value is not None for own in scored
    )


def _ranking_draws(group: _GroupDraws, of_agents: bool, with_words: bool) -> list[Doubles]:
    """Return what ranks a group; a later figure decides where the earlier ones are level."""
    if not of_agents:
        return [group.both[TURN_RANKING_SCORE if with_words else RANKING_SCORE]]
    return [group.agent[name] for name in (RANKING_SCORE, RANKED_BY.name)] if group.agent else []


class Comparison:
    """The bootstrap draws of groups that have seen all their rows."""

    def __init__(self, groups: Groups, reference: str | None = None) -> None:
        """With a `reference`, the other groups are ranked by their distance from that one."""
        self._groups = []
        for number, (name, tally) in enumerate(zip(groups.names, groups.tallies, strict=True)):
            seed = 0 if groups.paired else number
            self._groups.append(
                _GroupDraws(name, tally, seed, *tally.draws(seed, groups.has_own_names))
            )
        self._reference = next((one for one in self._groups if one.name == reference), None)
        self._others = [one for one in self._groups if one is not self._reference]
        self._distances: dict[str, Mapping[str, Distance]] = {}
        if origin := self._reference:
            start = Reference(origin.tally, origin.seed, origin.both[UNSCORED_SHARE.name])
            self._distances = {
                one.name: start.distances(one.tally, one.seed, one.both[UNSCORED_SHARE.name])
                for one in self._others
            }

    def figures(self) -> list[GroupFigures]:
        """Return each group's figures, in the groups' order."""
        return [
            GroupFigures(
                name=group.name,
                n=group.tally.n_recordings,
                rank=None,
                worst_rank=None,
                figures=_estimates(group.both)
                | {name: one.estimate for name, one in self._distances.get(group.name, {}).items()},
                speakers={name: _estimates(draws) for name, draws in group.speakers.items()},
                agent=_estimates(group.agent) if group.agent else None,
                channels={name: _estimates(draws) for name, draws in group.channels.items()},
            )
            for group in self._groups
        ]

    def _standings(
        self, groups: Sequence[GroupFigures]
    ) -> Iterator[tuple[Standing[GroupFigures], bool]]:
        """Yield that of each group but the reference, and whether it gets a rank."""
        of_agents, with_words = are_agents(groups), are_ranked_with_words(groups)
        for own, figures in zip(self._groups, groups, strict=True):
            if self._reference is None:
                draws = _ranking_draws(own, of_agents, with_words)
                has_rank = bool(draws) and figures.figures[RANKED_BY.name].value is not None
                yield Standing(figures, draws, _fewest_blocks(own)), has_rank
            elif own is not self._reference:
                distance = self._distances[own.name][DISTANCE.name]
                n_blocks = _fewest_blocks(own, self._reference)
                has_rank = not np.isnan(distance.draws[0])
                yield Standing(figures, [distance.draws], n_blocks, distance.noise), has_rank

    def ranked(self) -> list[GroupFigures]:
        """Return each group's figures and its rank: any reference, and then the best first."""
        groups = self.figures()
        if any(TURN_RANKING_SCORE in _withheld(*both) for both in combinations(self._groups, 2)):
            for group in groups:
                group.withhold([TURN_RANKING_SCORE])
        ordered = sorted(self._standings(groups), key=lambda both: both[0].place)
        ranked = [one for one, has_rank in ordered if has_rank]
        for one, rank in zip(ranked, ranks_of(ranked, Standing.is_clearly_ahead), strict=True):
            one.figures.rank, one.figures.worst_rank = rank
        first = [one for one in groups if self._reference and one.name == self._reference.name]
        return [*first, *(one.figures for one, _ in ordered)]

    def differences(self) -> list[GroupDifference]:
        """Subtract the reference from each group or, without one, each from each later one."""
        origin = self._reference
        pairs = product([origin], self._others) if origin else combinations(self._groups, 2)
        return [_difference(earlier, later) for earlier, later in pairs]

    def last_less_first(self) -> GroupDifference:
        """Subtract the first group from the last."""
        return _difference(self._groups[0], self._groups[-1])
