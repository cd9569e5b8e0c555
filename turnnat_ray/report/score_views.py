"""The tables of a scoring run. Which measures each shows is declared with the measure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from turnnat_ray.measure import Measure
from turnnat_ray.report.formats import MISSING, format_count, format_number, format_value
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.views import TIES, Cell, Table
from turnnat_ray.scoring.compare import are_agents, are_ranked_with_words
from turnnat_ray.scoring.distance import DISTANCE
from turnnat_ray.scoring.figure_sets import FigureSet, GroupDifference, GroupFigures
from turnnat_ray.scoring.grouping import Grouping
from turnnat_ray.scoring.measures.catalog import (
    HEADLINE,
    RANKED_BY,
    SPEAKER_SCORES,
    USUAL_FIGURES,
    shown_in,
)
from turnnat_ray.scoring.measures.faults import NUM_FAULTS
from turnnat_ray.scoring.measures.kinds import Figure, Score
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.measures.word_surprise import NO_WORDS_BASELINE, WORD_SURPRISE
from turnnat_ray.scoring.metrics_file import NormsUsed, PairMetrics
from turnnat_ray.scoring.pair_metrics import ACCURACY, PAIR_MEASURES, Discrimination, PairSummary
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.tally import AGENT_RANKING, RANKING, TURN_RANKING, UNSCORED_SHARE
from turnnat_ray.stats import NO_ESTIMATE, Estimate

AGENTS_OWN = "The agent's own figures. "
NO_INTERVAL = (
    "Pairs from one recording say nothing of others, so their figures get no interval and are the "
    "least certain."
)
SHORTCUT_LIMIT = 0.6
SHOWN_REASONS = 3


def worth_showing(measures: Sequence[Figure], rows: Iterable[Mapping[str, object]]) -> list[Figure]:
    """Leave out the measures that need words, where no row has a value of them."""
    present = {
        name
        for row in rows
        for name, cell in row.items()
        if (cell.value if isinstance(cell, Estimate) else cell) is not None
    }
    return [one for one in measures if not one.needs_words or one.name in present]


def side_by_side(measures: Sequence[Figure], groups: Sequence[GroupFigures]) -> list[Figure]:
    """Leave out the measures that need words, unless the groups' words are alike."""
    return [one for one in measures if not one.needs_words or are_ranked_with_words(groups)]


def why_no_turn_surprise(highlights: Highlights, n_clips: int) -> list[str]:
    """Return a sentence for each reason that some of a run's clips lack the word scores."""
    return [
        f"No turn_surprise{'' if n == n_clips else ' for ' + format_count(n, 'recording')}, "
        f"as {reason}."
        for reason, n in highlights.without_turn_surprise.items()
    ]


def _have_costs(groups: Sequence[GroupFigures]) -> bool:
    """Runs of 0.1.0 have none, and ranked agents by their faults a minute."""
    return any(COST_PER_TURN.name in (one.agent or {}) for one in groups)


def ranked_by(grouping: Grouping) -> str:
    """Say what decides the order of groups."""
    if grouping.reference_group:
        return f"distance from {grouping.reference_group}"
    if are_agents(groups := grouping.groups or ()):
        return "the agent's cost per turn" if _have_costs(groups) else "the agent's faults"
    return (HEADLINE if are_ranked_with_words(groups) else RANKED_BY).label.lower()


def _speakers(group: GroupFigures) -> Mapping[str, Mapping[str, Estimate]]:
    """Put the agent first if it is none of the speakers, as when it changes channel."""
    if not group.agent or any(
        own.items() <= group.agent.items() for own in group.speakers.values()
    ):
        return group.speakers
    return {"the agent": group.agent, **group.speakers}


def _with_role(name: str, own: Mapping[str, Estimate], group: GroupFigures) -> str:
    is_agent = group.agent and own.items() <= group.agent.items() and NUM_FAULTS.name in own
    return f"{name} (agent)" if is_agent and AGENT not in name.casefold() else name


def speakers_table(groups: Sequence[GroupFigures], norms: NormsUsed) -> Table:
    """Return a row for each group's each speaker, and one for the human norms."""
    everyone = (own for group in groups for own in group.speakers.values())
    measures = worth_showing([*USUAL_FIGURES, *SPEAKER_SCORES], everyone)
    rows = [
        [
            Cell((f"{group.name}: " if len(groups) > 1 else "") + _with_role(name, own, group)),
            *(Cell.of(measure, own.get(measure.name)) for measure in measures),
        ]
        for group in groups
        for name, own in _speakers(group).items()
    ]
    human = (Cell(format_value(measure, norms.figures.get(measure.name))) for measure in measures)
    rows.append([Cell(norms.name), *human])
    return Table("Speakers", [Cell("Speaker"), *map(Cell.heading, measures)], rows)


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


def _sort_key(grouping: Grouping) -> list[Measure]:
    """Return the figure that ranks the groups, where the score behind it reads otherwise."""
    groups = grouping.groups or ()
    if grouping.reference_group:
        return [DISTANCE]
    if are_agents(groups) and not _have_costs(groups):
        return []
    key, score = (TURN_RANKING, HEADLINE) if are_ranked_with_words(groups) else (RANKING, RANKED_BY)
    key, score = (AGENT_RANKING, COST_PER_TURN) if are_agents(groups) else (key, score)
    ranked = (_shown(one, are_agents(groups)) for one in groups if one.rank)
    shown = (
        {format_value(key, own.get(m.name, NO_ESTIMATE).value) for m in (key, score)}
        for own in ranked
    )
    return [key] if any(len(both) > 1 for both in shown) else []


def groups_table(grouping: Grouping) -> Table:
    """Return a row for each group, best first."""
    of_agent, groups = _shows_agents(grouping), grouping.groups or ()
    declared = shown_in("agent groups" if of_agent else "groups")
    key = _sort_key(grouping)
    measures = [*key, *side_by_side(declared, groups), UNSCORED_SHARE]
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
    size = cell.text.replace("%", " points")
    return cell._replace(text=f"{size} {less if is_less else more}")


def why_not_subtracted(grouping: Grouping) -> list[str]:
    """Return a sentence for each of the first few reasons that differences are missing."""
    reasons = {why: 0 for one in grouping.differences or () for why in one.withheld.values()}
    return [f"Some are missing, as {why}." for why in islice(reasons, SHOWN_REASONS)]


def differences_table(grouping: Grouping, max_rows: int | None, by_speaker: bool) -> Table:
    """Return a row for each two groups and, if asked, below it one for each speaker."""
    measures = shown_in("differences") + (shown_in("speaker differences") if by_speaker else [])
    if of_agent := _shows_agents(grouping):
        measures, by_speaker = shown_in("agent groups"), False
    measures = worth_showing(measures, (group.figures for group in grouping.groups or ()))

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


def by_type(metrics: PairMetrics) -> list[tuple[str, PairSummary]]:
    """Return each type's summary, and then that of all pairs."""
    return [*metrics.by_type.items(), ("overall", metrics.overall)]


def scores_in_pairs(overall: PairSummary) -> list[Score]:
    """Return the scores to show for a run's pairs, the headline first."""
    had = [score for score, own in overall.by_score().items() if own.n or not score.needs_words]
    return sorted(had, key=lambda score: not score.needs_words)


def _why_no_interval(found: Discrimination) -> str:
    return "" if found.n_sources != 1 else "(one pair)" if found.n == 1 else "(one recording)"


def pair_cell(found: Discrimination, measure: Measure) -> Cell:
    """Show one of the `PAIR_MEASURES` with its interval, or with the reason that it has none."""
    cell = Cell.of(measure, found.estimate(measure))
    return cell._replace(note=cell.note or _why_no_interval(found))


def _intervals_caption(summaries: Sequence[tuple[str, PairSummary]]) -> str:
    each = (found for _, summary in summaries for found in summary.by_score().values())
    return (
        f"With 95% intervals. {NO_INTERVAL}"
        if any(map(_why_no_interval, each))
        else "With 95% intervals."
    )


def _metrics_cells(summary: PairSummary, scores: Sequence[Score]) -> list[Cell]:
    each = summary.by_score()
    return [pair_cell(each[score], one) for score in scores for one in PAIR_MEASURES]


def _metrics_header(scores: Sequence[Score]) -> list[Cell]:
    return [Cell.heading(one, f"{score.label}: ") for score in scores for one in PAIR_MEASURES]


def _shortcut_caption(overall: PairSummary) -> str:
    checks = {one: overall.shortcut_check_of(one) for one in (HEADLINE, WORD_SURPRISE)}
    if None in checks.values():
        return "There are too few clips for the shortcut check."
    listed = ", ".join(f"{score.label.lower()} {value:.2f}" for score, value in checks.items())
    return (
        f"Shortcut check: {listed}. From {SHORTCUT_LIMIT:.2f} on, a score may only be counting "
        "changes of speaker."
    )


def _words_table(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Table:
    parts = (WORD_SURPRISE, NO_WORDS_BASELINE)

    def row(name: str, summary: PairSummary) -> list[Cell]:
        each = summary.by_score()
        both = (
            Cell(
                ", ".join(pair_cell(each[part], one).text for one in PAIR_MEASURES),
                _why_no_interval(each[part]),
            )
            for part in parts
        )
        counted = Cell(name), Cell(f"{each[HEADLINE].n:,}")
        return [*counted, *_metrics_cells(summary, [HEADLINE]), *both]

    return Table(
        f"By {column}, with words",
        [Cell(column), Cell("Pairs"), *map(Cell.heading, (*PAIR_MEASURES, *parts))],
        [row(*one) for one in summaries],
        caption=f"Does the perturbed clip have the higher {HEADLINE.name}? Then the same two "
        f"figures of each part. {_intervals_caption(summaries)} {_shortcut_caption(overall)}",
    )


def pairs_tables(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> list[Table]:
    """Return a row for each named summary: of any scores that read words, and of the others."""
    had = scores_in_pairs(overall)
    timed = [score for score in had if not score.needs_words]
    caption = f"Does the perturbed clip score worse? {_intervals_caption(summaries)}"
    delta = Cell("DeltaNLL", "The mean change in DialogNLL.")
    rows = [
        [
            *map(Cell, (name, f"{one.n:,}", format_number(one.delta_nll.mean))),
            *_metrics_cells(one, timed),
        ]
        for name, one in summaries
    ]
    header = [Cell(column), Cell("Pairs"), delta, *_metrics_header(timed)]
    by_timing = Table(f"By {column}", header, rows, caption=caption)
    if HEADLINE not in had:
        return [by_timing]
    return [_words_table(column, summaries, overall), by_timing]


def caught_table(
    column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Table:
    """Return the gist of `pairs_tables`: each score's accuracy alone."""
    scores = scores_in_pairs(overall)
    rows = [
        [Cell(name), Cell(f"{max(found.n for found in one.by_score().values()):,}")]
        + [pair_cell(one.by_score()[score], ACCURACY) for score in scores]
        for name, one in summaries
    ]
    counts = {overall.by_score()[score].n for score in scores}
    caption = (
        "The share of pairs whose edited clip scores worse; chance gives 0.50. "
        + f"Not every score has every pair: the fewest is {min(counts):,}. " * (len(counts) > 1)
        + _intervals_caption(summaries)
        + (f" {_shortcut_caption(overall)}" if HEADLINE in scores else "")
    )
    header = [Cell(column), Cell("Pairs"), *map(Cell.heading, scores)]
    return Table(f"Accuracy by {column}", header, rows, caption=caption)
