"""What is said of groups: which is best and which is slowest, their ranks and their differences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product

from turnnat_ray.figures import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.measure import (
    MISSING,
    Measure,
    format_list,
    format_value,
)
from turnnat_ray.report.blocks import TIES, Block, Cell, ListItem, Table
from turnnat_ray.report.charts import Chart, interval_chart
from turnnat_ray.report.page import Section
from turnnat_ray.report.pages.dialogue import dialogue_table, distances_table, figure_chart
from turnnat_ray.report.pages.scored import SHOWN_ROWS, fault_cell, with_legend, worth_showing
from turnnat_ray.scoring.measures.catalog import (
    HEADLINE,
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
    shown_in,
)
from turnnat_ray.scoring.measures.faults import BY_KIND
from turnnat_ray.scoring.measures.kinds import CallMeasure
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.measures.offset import CLIPPED_OFFSET
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.stats import NO_ESTIMATE, Estimate, value_of
from turnnat_ray.summary.comparison import Grouping, are_agents
from turnnat_ray.summary.distance import DISTANCE
from turnnat_ray.summary.figure_sets import FigureSet, GroupDifference, GroupFigures
from turnnat_ray.summary.metrics import RecordingMetrics
from turnnat_ray.summary.tally import (
    AGENT_RANKING,
    RANKING,
    RANKING_SCORE,
    UNSCORED_SHARE,
)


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


def _grounds(grouping: Grouping, first: GroupFigures, second: GroupFigures) -> str:
    """Give the figures behind two agents' ranks."""
    costs = [value_of(_own(one), COST_PER_TURN.name) for one in (first, second)]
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
    if first.worst_rank == 1:
        return f"{start} {_lead(grouping, first, second, 'clearly ')}."
    of_all = f" of {len(ranked)}" if rest else ""
    rival = next((one for one in ranked[1:] if one.rank == 1), second)
    start = f"{first.name} ranks first{of_all} by {ranked_by(grouping)}"
    if grouping.reference_group:
        place = f"closest{of_all}" if rest else "closer"
        start = f"{first.name} is the {place} to {grouping.reference_group}"
    if not _has_enough(grouping, first, rival):
        return (
            f"{start}, but there are too few recordings to tell it from {rival.name}: that takes "
            f"{MIN_RECORDINGS_TO_COMPARE} in each group."
        )
    difference = _difference(grouping, first.name, rival.name)
    if difference and difference.has_shorter_calls(first.name):
        return f"It is a tie: {start}, but its calls end clearly sooner than those of {rival.name}."
    over = f" over {rival.name}" if rival.rank == 1 or not rest else ""
    return f"It is a tie: {start}, but its lead{over} could be chance."


def _clearest_lead(grouping: Grouping, groups: Sequence[GroupFigures]) -> Iterator[str]:
    """Where the first place is a tie, name the best group that is surely ahead of another."""
    ranked = [one for one in groups if one.rank]
    if not ranked or ranked[0].worst_rank == 1 or grouping.reference_group:
        return
    for better, worse in product(ranked, reversed(ranked)):
        if better is worse or not (difference := _difference(grouping, better.name, worse.name)):
            continue
        gap = _own(difference).get(RANKING_SCORE, NO_ESTIMATE)
        is_ahead = ((gap.value or 0) < 0) == (difference.group == better.name)
        has_moved = (worse.rank or 0) > 1 and (better.worst_rank or 0) < len(ranked)
        if is_ahead and has_moved and difference.is_clear(gap):
            yield f"{better.name} {_lead(grouping, better, worse, 'clearly ')}."
            return


def _doubt(grouping: Grouping, slowest: GroupFigures, other: GroupFigures) -> str | None:
    """Say why the slowest may not be slower; None where the two were not subtracted."""
    difference = _difference(grouping, slowest.name, other.name)
    if not difference or bool(slowest.agent) != bool(other.agent):
        return None
    if not difference.enough_recordings:
        return ", on too few recordings to be sure"
    if difference.is_clear(_own(difference).get(USUAL_GAP.name, NO_ESTIMATE)):
        return ""
    return ", though that could be chance"


def _slowest(grouping: Grouping, groups: Sequence[GroupFigures]) -> Iterator[str]:
    agents = [one for one in groups if one.agent]
    timed = [
        (usual_s, one)
        for one in (agents if are_agents(groups) and agents[1:] else groups)
        if (usual_s := value_of(_own(one), USUAL_GAP.name)) is not None
    ]
    if len(timed) < 2:
        return
    timed.sort(key=lambda both: -both[0])
    slow, next_slow, quick = (format_value(USUAL_GAP, timed[n][0]) for n in (0, 1, -1))
    if slow == quick:
        yield f"They are equally quick to reply, usually after {slow}."
        return
    slowest, second = timed[0][1], timed[1][1]
    doubt = _doubt(grouping, slowest, second)
    # It is clearly the slowest only if it is clearly slower than each of the others.
    is_clear = all(_doubt(grouping, slowest, one) == "" for _, one in timed[1:])
    how = ("clearly " if is_clear else "") + ("the slowest" if timed[2:] else "slower")
    yield (
        f"{slowest.name} is {how} to reply: usually after {slow}, against {next_slow} for "
        f"{'the next, ' if timed[2:] else ''}{second.name}{doubt or ''}."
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
    return [
        _best(grouping, groups),
        *_clearest_lead(grouping, groups),
        *unranked,
        *_slowest(grouping, groups),
    ]


AGENTS_OWN = "The agent's own figures. "
SHOWN_DIFFERENCES = 10
MAX_DIFFERENCE_ROWS = 90


def side_by_side(
    measures: Sequence[CallMeasure],
    groups: Sequence[GroupFigures],
    differences: Sequence[GroupDifference] | None,
) -> list[CallMeasure]:
    """Leave out the measures that need words, unless the groups' words are alike."""
    are_alike = any(value_of(one.figures, HEADLINE.name) for one in groups)
    are_alike &= not any(HEADLINE.name in one.withheld for one in differences or ())
    return [one for one in measures if not one.needs_words or are_alike]


def ranked_by(grouping: Grouping) -> str:
    """Say what decides the order of groups."""
    if grouping.reference_group:
        return f"distance from {grouping.reference_group}"
    today = "the agent's cost per turn" if are_agents(grouping.groups or ()) else "clipped offset"
    return grouping.once_ranked_by or today


def _shown(one: FigureSet, of_agent: bool) -> Mapping[str, Estimate]:
    """Return both speakers' figures, or the agent's with the unscored share and any distance."""
    if not of_agent:
        return one.figures
    of_both = one.figures.keys() & {UNSCORED_SHARE.name, DISTANCE.name}
    return {name: one.figures[name] for name in of_both} | (one.agent or {})


def _shows_agents(grouping: Grouping) -> bool:
    """Tell whether tables give the agents' own figures, which a reference of people lacks."""
    groups = grouping.groups or ()
    reference = [one for one in groups if one.name == grouping.reference_group]
    return are_agents(reference or groups)


def _group_row(group: GroupFigures, grouping: Grouping, measures: Sequence[Measure]) -> list[Cell]:
    of_agent = _shows_agents(grouping)
    are_people = of_agent and not group.agent and bool(group.speakers)
    figures = _shown(group, of_agent and not are_people)
    is_reference = group.name == grouping.reference_group
    return [
        Cell(group.name, "(no agent: both speakers)" if are_people else ""),
        Cell("reference") if is_reference else Cell.rank(group.rank, group.worst_rank),
        Cell(f"{group.n:,}"),
        *(Cell.of(one, figures.get(one.name)) for one in measures),
    ]


def _ranking_column(grouping: Grouping) -> list[Measure]:
    """Return the figure that ranks the groups, unless the column of its score already shows it."""
    groups = grouping.groups or ()
    if grouping.reference_group:
        return [DISTANCE]
    key, score = (AGENT_RANKING, COST_PER_TURN) if are_agents(groups) else (RANKING, CLIPPED_OFFSET)
    ranked = (_shown(one, are_agents(groups)) for one in groups if one.rank)
    shown = (
        {format_value(key, value_of(own, m.name)) for m in (key, score)}
        for own in ranked
        if score.name in own
    )
    return [key] if any(len(both) > 1 for both in shown) else []


def groups_table(grouping: Grouping) -> Table:
    """Return a row for each group, best first."""
    of_agent, groups = _shows_agents(grouping), grouping.groups or ()
    declared = shown_in("agent groups" if of_agent else "groups")
    key = _ranking_column(grouping)
    measures = [*key, *side_by_side(declared, groups, grouping.differences), UNSCORED_SHARE]
    caption = f"Best first by {ranked_by(grouping)}, with 95% intervals."
    if key and not grouping.reference_group:
        caption = f"Best first by ranking score, with 95% intervals. {key[0].meaning}"
    if grouping.unranked_reason:
        caption = f"With 95% intervals. Not ranked, as {grouping.unranked_reason}."
    if any(one.worst_rank not in (None, one.rank) for one in groups):
        caption += f" {TIES}"
    return Table(
        f"By {grouping.group_by}",
        [Cell("Group"), Cell("Rank"), Cell("Recordings"), *map(Cell.heading, measures)],
        [_group_row(group, grouping, measures) for group in groups],
        caption=f"{AGENTS_OWN if of_agent else ''}{caption}",
    )


def difference_cell(measure: Measure, difference: Estimate) -> Cell:
    """Show a difference as its size and its direction. The interval runs in that direction too.

    >>> gap = Measure("gap_s", "Gap", "", unit=" s")
    >>> str(difference_cell(gap, Estimate(value=-0.82, ci95_low=-1.1, ci95_high=0.05)))
    '0.82 s shorter [-0.05, 1.10]'
    """
    if difference.value is None:
        return Cell(MISSING)
    is_less = difference.value < 0
    cell = Cell.of(measure, -difference if is_less else difference)
    if not difference.value:
        return cell._replace(text="the same")
    more, less = ("longer", "shorter") if measure.unit == " s" else ("higher", "lower")
    # Percentage points, which "5% higher" would pass off as a ratio.
    size = cell.text.replace("%", " point" if cell.text in ("1%", "<1%") else " points")
    return cell._replace(text=f"{size} {less if is_less else more}")


def _subtracted(grouping: Grouping, by_speaker: bool) -> list[CallMeasure]:
    measures = shown_in("differences") + (shown_in("speaker differences") if by_speaker else [])
    measures = shown_in("agent groups") if _shows_agents(grouping) else measures
    return worth_showing(measures, (group.figures for group in grouping.groups or ()))


def why_not_subtracted(grouping: Grouping) -> list[str]:
    """Return a sentence on the differences that the table lacks, if it lacks any."""
    lacking = [
        (measure, one)
        for one in grouping.differences or ()
        for measure in _subtracted(grouping, by_speaker=False)
        if measure.name in one.withheld
    ]
    if not lacking:
        return []
    (measure, one), n_pairs = lacking[0], len({one.name for _, one in lacking})
    labels = format_list(dict.fromkeys(measure.label.lower() for measure, _ in lacking))
    where = f" for {n_pairs} pairs of groups" if n_pairs > 1 else ""
    such = f"For {one.group} and {one.minus}, that" if n_pairs > 1 else "That"
    return [f"Not compared{where}: {labels}. {such} is because {one.withheld[measure.name]}."]


def differences_table(grouping: Grouping, max_rows: int | None, by_speaker: bool) -> Table:
    """Return a row for each two groups and, if asked, below it one for each speaker."""
    measures, of_agent = _subtracted(grouping, by_speaker), _shows_agents(grouping)
    by_speaker &= not of_agent

    def cells(difference: GroupDifference, figures: Mapping[str, Estimate]) -> Iterator[Cell]:
        for measure in measures:
            estimate = figures.get(measure.name, NO_ESTIMATE)
            yield difference_cell(measure, estimate)._replace(strong=difference.is_clear(estimate))

    def rows() -> Iterator[list[Cell]]:
        for one in grouping.differences or ():
            if of_agent and not one.agent:
                continue
            doubt = "" if one.enough_recordings else "(too few to decide)"
            name = Cell(f"{one.group} against {one.minus}", doubt)
            yield [
                name,
                *([Cell("both")] if by_speaker else []),
                *cells(one, _shown(one, of_agent)),
            ]
            for speaker, figures in one.speakers.items() if by_speaker else ():
                yield [Cell(""), Cell(speaker), *cells(one, figures)]

    names = [Cell("Difference"), *([Cell("Speaker")] if by_speaker else [])]
    missing = "".join(f" {why}" for why in why_not_subtracted(grouping))
    rest = "" if max_rows is None else "; differences.csv has all"
    paired = f", paired on {grouping.pair_by}" if grouping.pair_by else ""
    return Table(
        f"Differences{paired}",
        [*names, *map(Cell.heading, measures)],
        list(islice(rows(), max_rows)),
        len(names),
        f"{AGENTS_OWN if of_agent else ''}How the first of each two differs from the second, with "
        f"95% intervals. Marked ones are more than chance would give{rest}.{missing}",
    )


def faults_table(groups: Sequence[GroupFigures]) -> Table:
    """Return a row for each kind of fault that was found, with its count in each group."""
    agents = [group.agent or {} for group in groups]
    found = [k for k, own in BY_KIND.items() if any(value_of(a, own.n_faults.name) for a in agents)]
    return Table(
        "Faults by kind",
        [Cell("Fault"), *(Cell(group.name if len(groups) > 1 else "Count") for group in groups)],
        [[Cell(kind.label), *(fault_cell(kind, agent) for agent in agents)] for kind in found],
        caption="Each count is out of the chances for that fault.",
    )


def group_section(metrics: RecordingMetrics, groups: Sequence[GroupFigures]) -> Section:
    """Return the report's section that sets the groups side by side."""
    speakers = list(dict.fromkeys(name for group in groups for name in group.speakers))

    def chart(measure: Measure) -> Chart:
        series = {
            speaker: [
                (group.name, group.speakers.get(speaker, {}).get(measure.name, NO_ESTIMATE))
                for group in groups
            ]
            for speaker in speakers
        }
        human = metrics.norms.figures.get(measure.name)
        return interval_chart(measure, series, (metrics.norms.name, human))

    def agent_chart(measure: Measure) -> Chart:
        rows = [(one.name, (one.agent or {}).get(measure.name, NO_ESTIMATE)) for one in groups]
        return interval_chart(measure, {"agent": rows})

    per_speaker = [*SPEAKER_SCORES, *SPEAKER_FIGURES]
    table = groups_table(metrics)
    differences = differences_table(metrics, MAX_DIFFERENCE_ROWS, by_speaker=True)
    if are_agents(groups):
        charts = [*map(agent_chart, shown_in("agent groups"))]
    else:
        shown = side_by_side(shown_in("differences"), groups, metrics.differences)
        charts = [chart(one) for one in shown if speakers and one in per_speaker]
    tables = [table, differences] if differences.rows else [table]
    if metrics.reference_group:
        charts.insert(0, figure_chart(DISTANCE, groups[1:], None))
        tables.insert(1, distances_table(metrics))
    intro = (
        f"Ranked by {ranked_by(metrics)}. Calls that failed or broke down count against a group."
    )
    return Section("groups", table.title, "" if metrics.unranked_reason else intro, charts, tables)


def _clear_differences(metrics: RecordingMetrics) -> Iterator[Block]:
    table, lines = differences_table(metrics, None, by_speaker=False), []
    for name, *cells in table.rows:
        each = zip(table.header[1:], cells, strict=True)
        if clear := [f"{label.text} {cell.text}" for label, cell in each if cell.strong]:
            lines.append(ListItem(f"{name.text}: {', '.join(clear)}"))
    if not table.rows:
        return
    paired = f", paired on {metrics.pair_by}" if metrics.pair_by else ""
    if lines:
        yield f"Differences beyond chance{paired} (differences.csv has all):"
    else:
        yield f"No difference is surely beyond chance{paired} (differences.csv has all)."
    yield from lines[:SHOWN_DIFFERENCES]
    yield from why_not_subtracted(metrics)


def groups_brief(metrics: RecordingMetrics, has_faults: bool) -> Iterator[Block]:
    """Yield what the terminal shows of the groups."""
    groups = metrics.groups or ()
    yield with_legend(groups_table(metrics))
    yield from _clear_differences(metrics)
    if has_faults:
        table = faults_table(groups)
        yield (table.transposed() if len(groups) > SHOWN_ROWS else table)
    if metrics.reference_group:
        yield from (distances_table(metrics), dialogue_table(groups))
