"""Which group is best and which is slowest, and how surely."""

from collections.abc import Iterator, Mapping, Sequence

from turnnat_ray.limits import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.report.formats import format_value
from turnnat_ray.scoring.compare import are_agents
from turnnat_ray.scoring.distance import DISTANCE
from turnnat_ray.scoring.figure_sets import FigureSet, GroupDifference, GroupFigures
from turnnat_ray.scoring.grouping import Grouping
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN, EXCHANGES
from turnnat_ray.scoring.tally import RANKING_SCORE
from turnnat_ray.stats import NO_ESTIMATE, Estimate


def _own(one: FigureSet) -> Mapping[str, Estimate]:
    """An agent is never pooled with its users."""
    return one.agent or one.figures


def _difference(grouping: Grouping, *names: str | None) -> GroupDifference | None:
    found = (one for one in grouping.differences or () if {one.group, one.minus} == set(names))
    return next(found, None)


def _has_enough(grouping: Grouping, *groups: GroupFigures) -> bool:
    names, reference = [one.name for one in groups], grouping.reference_group
    sides = [(name, reference) for name in names] if reference else [tuple(names)]
    differences = (_difference(grouping, *both) for both in sides)
    return all(one and one.enough_recordings for one in differences)


def _is_clearly_first(grouping: Grouping, ranked: Sequence[GroupFigures]) -> bool:
    first, *others = ranked
    if first.worst_rank is not None:
        return first.worst_rank == 1
    # A run that was stored before ranks had ties.
    differences = (_difference(grouping, first.name, one.name) for one in others)
    return all(
        one and one.is_clear(_own(one).get(RANKING_SCORE, NO_ESTIMATE)) for one in differences
    )


def _grounds(grouping: Grouping, first: GroupFigures, second: GroupFigures) -> str:
    """Give the figures behind two agents' ranks."""
    costs = [_own(one).get(COST_PER_TURN.name, NO_ESTIMATE).value for one in (first, second)]
    if grouping.reference_group or costs[0] is None or costs[1] is None:
        return ""
    if costs[0] > costs[1]:
        return ", as more of its recordings could be scored"
    own, others = (format_value(COST_PER_TURN, cost) for cost in costs)
    return f", with a cost per turn of {own} against {others}"


def _lead(grouping: Grouping, first: GroupFigures, second: GroupFigures, adverb: str) -> str:
    if grouping.reference_group:
        claim = f"is {adverb}closer to {grouping.reference_group} than {second.name}"
    elif first.agent:
        claim = f"does {adverb}better than {second.name}"
    else:
        claim = f"has {adverb}more natural turn-taking than {second.name}"
    return claim + _grounds(grouping, first, second)


def _only_ranked(grouping: Grouping, group: GroupFigures) -> str:
    if not grouping.reference_group:
        return f"Only {group.name} could be ranked."
    distance = format_value(DISTANCE, group.figures[DISTANCE.name].value)
    return (
        f"The timing of {group.name} is at a distance of {distance} from that of "
        f"{grouping.reference_group}, where 0 is the same and 1 has nothing in common."
    )


def _best(grouping: Grouping, groups: Sequence[GroupFigures]) -> str:
    if not (ranked := [one for one in groups if one.rank]):
        reason = f", as {grouping.unranked_reason}" if grouping.unranked_reason else ""
        return f"The groups could not be ranked{reason}."
    if len(ranked) == 1:
        return _only_ranked(grouping, ranked[0])
    first, second, *rest = ranked
    start = f"{first.name} ranks first of {len(ranked)}: it" if rest else first.name
    if _is_clearly_first(grouping, ranked):
        return f"{start} {_lead(grouping, first, second, 'clearly ')}."
    of_all = f" of {len(ranked)}" if rest else ""
    rival = next((one for one in ranked[1:] if one.rank == 1), second)
    start = f"{first.name} ranks first{of_all}"
    if grouping.reference_group:
        place = f"closest{of_all}" if rest else "closer"
        start = f"{first.name} is the {place} to {grouping.reference_group}"
    if not _has_enough(grouping, first, rival):
        return (
            f"{start}, but there are too few recordings to tell it from {rival.name}: that takes "
            f"{MIN_RECORDINGS_TO_COMPARE} in each group."
        )
    difference = _difference(grouping, first.name, rival.name)
    turns = [_own(one).get(EXCHANGES.name, NO_ESTIMATE).value or 0 for one in (first, rival)]
    are_shorter = difference and difference.is_clear(
        _own(difference).get(EXCHANGES.name, NO_ESTIMATE)
    )
    if are_shorter and turns[0] < turns[1]:
        return f"It is a tie: {start}, but its calls end clearly sooner than those of {rival.name}."
    over = f" over {rival.name}" if rival.rank == 1 or not rest else ""
    return f"It is a tie: {start}, but its lead{over} could be chance."


def _doubt(grouping: Grouping, slowest: GroupFigures, other: GroupFigures) -> str | None:
    """Say why the slowest may not be slower; None where the two were not subtracted."""
    difference = _difference(grouping, slowest.name, other.name)
    if not difference or bool(slowest.agent) != bool(other.agent):
        return None
    if not difference.enough_recordings:
        return ", on too few recordings to be sure"
    if difference.is_clear(_own(difference).get(USUAL_GAP.name, NO_ESTIMATE)):
        return ""
    return f", though the gap to {other.name} could be chance"


def _slowest(grouping: Grouping, groups: Sequence[GroupFigures]) -> Iterator[str]:
    agents = [one for one in groups if one.agent]
    timed = [
        (usual_s, one)
        for one in (agents if are_agents(groups) and agents[1:] else groups)
        if (usual_s := _own(one).get(USUAL_GAP.name, NO_ESTIMATE).value) is not None
    ]
    if len(timed) < 2:
        return
    timed.sort(key=lambda both: -both[0])
    (slow_s, slowest), (_, second), (quick_s, quickest) = timed[0], timed[1], timed[-1]
    slow, quick = (format_value(USUAL_GAP, one) for one in (slow_s, quick_s))
    if slow == quick:
        yield f"They are equally quick to reply, usually after {slow}."
        return
    doubt = _doubt(grouping, slowest, second)
    how = ("clearly " if doubt == "" else "") + ("the slowest" if timed[2:] else "slower")
    yield (
        f"{slowest.name} is {how} to reply{doubt or ''}: usually after {slow}, against {quick} "
        f"for {quickest.name}."
    )


def groups_answer(grouping: Grouping) -> list[str]:
    """Say which group is best, which has no rank and which is slowest, if there are several."""
    if len(groups := grouping.groups or ()) < 2:
        return []
    unranked = [
        f"{one.name} has no rank, as {one.unranked_reason}."
        for one in groups
        if one.unranked_reason
    ]
    return [_best(grouping, groups), *unranked, *_slowest(grouping, groups)]
