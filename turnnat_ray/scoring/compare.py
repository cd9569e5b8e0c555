"""Groups' figures with intervals, their ranks, and the differences between them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.errors import InputError
from turnnat_ray.limits import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.scoring.distance import DISTANCE, Distance, Reference
from turnnat_ray.scoring.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.scoring.gate import EARLY_END_SHARE
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.catalog import HEADLINE, RANKED_BY
from turnnat_ray.scoring.measures.turn_cost import COMPLETED_REPLIES, EXCHANGES
from turnnat_ray.scoring.ranks import Standing, highest_ratio, minus, ranks_of
from turnnat_ray.scoring.tally import (
    NUM_SCORED,
    RANKING_SCORE,
    TURN_RANKING_SCORE,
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
    broken_share: Doubles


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
        enough_recordings=_fewest_blocks(earlier, later) >= MIN_RECORDINGS_TO_COMPARE,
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


def _ranking_draws(group: _GroupDraws, of_agents: bool, with_words: bool) -> Doubles:
    """Return what ranks a group; NaN for people among agents."""
    if not of_agents:
        return group.both[TURN_RANKING_SCORE if with_words else RANKING_SCORE]
    return group.agent[RANKING_SCORE] if group.agent else np.full(1, np.nan)


def _ends_early(group: _GroupDraws, others: Sequence[_GroupDraws]) -> bool:
    """Tell whether an agent's calls clearly have under half the exchanges that rivals complete."""
    replies = [one.agent[COMPLETED_REPLIES.name] for one in others if one.agent]
    replies = sorted((one for one in replies if not np.isnan(one[0])), key=itemgetter(0))
    if not (group.agent and replies):
        return False
    middle = replies[(len(replies) - 1) // 2]
    return highest_ratio(group.agent[EXCHANGES.name], middle) < EARLY_END_SHARE


class Comparison:
    """The bootstrap draws of groups that have seen all their rows."""

    def __init__(self, groups: Groups, reference: str | None = None) -> None:
        """With a `reference`, the other groups are ranked by their distance from that one."""
        self._groups, self._has_own_names = [], groups.has_own_names
        for number, (name, tally) in enumerate(zip(groups.names, groups.tallies, strict=True)):
            seed = 0 if groups.paired else number
            self._groups.append(
                _GroupDraws(name, tally, seed, *tally.draws(seed, groups.has_own_names))
            )
        self._reference = next((one for one in self._groups if one.name == reference), None)
        self._others = [one for one in self._groups if one is not self._reference]
        self._distances: dict[str, Mapping[str, Distance]] = {}
        if origin := self._reference:
            if not origin.both[NUM_SCORED.name][0]:
                raise InputError(
                    f"--reference-group: no recording of {reference!r} could be scored, so nothing "
                    "can be set against it; segment_scores.csv and failures.csv say why"
                )
            start = Reference(origin.tally, origin.seed, origin.broken_share)
            self._distances = {
                one.name: start.distances(one.tally, one.seed, one.broken_share)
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
                coverage=group.tally.coverage(self._has_own_names),
                figures=_estimates(group.both)
                | {name: one.estimate for name, one in self._distances.get(group.name, {}).items()},
                speakers={name: _estimates(draws) for name, draws in group.speakers.items()},
                agent=_estimates(group.agent) if group.agent else None,
                channels={name: _estimates(draws) for name, draws in group.channels.items()},
            )
            for group in self._groups
        ]

    def _why_unranked(self, own: _GroupDraws, groups: Sequence[GroupFigures]) -> str | None:
        """Say why a group cannot be ranked fairly: its lost calls or turns may be its worst."""
        (figures,) = (one for one in groups if one.name == own.name)
        rankable = figures.coverage[RANKING_SCORE]
        # A distance can be measured even of calls that all broke down.
        if figures.figures[RANKED_BY.name].value is None and not self._reference:
            return "none of its recordings could be scored in full"
        if any(rankable.has_lost_many(one.coverage[RANKING_SCORE]) for one in groups):
            return f"only {rankable} are there and on two trusted channels"
        if _ends_early(own, [one for one in self._groups if one is not own]):
            return "its calls end after under half of the others' exchanges"
        return None

    def _standings(self, groups: Sequence[GroupFigures]) -> Iterator[Standing[GroupFigures]]:
        """Yield that of each group but the reference, and note why any gets no rank."""
        of_agents, with_words = are_agents(groups), are_ranked_with_words(groups)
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
                draws = _ranking_draws(own, of_agents, with_words)
                sizes = ((own.agent or {}).get(one.name) for one in (EXCHANGES, COMPLETED_REPLIES))
                yield Standing(figures, draws, _fewest_blocks(own), 0, *sizes)

    def ranked(self) -> list[GroupFigures]:
        """Return each group's figures and its rank: any reference, and then the best first."""
        groups = self.figures()
        if any(TURN_RANKING_SCORE in _withheld(*both) for both in combinations(self._groups, 2)):
            for group in groups:
                group.withhold([TURN_RANKING_SCORE])
        ordered = sorted(self._standings(groups), key=lambda one: one.place)
        ranked = [one for one in ordered if not np.isnan(one.draws[0])]
        for one, rank in zip(ranked, ranks_of(ranked, Standing.is_clearly_ahead), strict=True):
            one.figures.rank, one.figures.worst_rank = rank
        first = [one for one in groups if self._reference and one.name == self._reference.name]
        return [*first, *(one.figures for one in ordered)]

    def differences(self) -> list[GroupDifference]:
        """Subtract the reference from each group or, without one, each from each later one."""
        origin = self._reference
        pairs = product([origin], self._others) if origin else combinations(self._groups, 2)
        return [_difference(earlier, later) for earlier, later in pairs]

    def last_less_first(self) -> GroupDifference:
        """Subtract the first group from the last."""
        return _difference(self._groups[0], self._groups[-1])
