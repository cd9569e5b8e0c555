"""The tables of a scoring run. Which measures each shows is declared with the measure."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from turnnat_ray.measure import Measure
from turnnat_ray.report.formats import MISSING, format_number, format_value
from turnnat_ray.report.views import Cell, Table
from turnnat_ray.scoring.compare import FigureSet, GroupDifference, GroupFigures, are_agents
from turnnat_ray.scoring.measures.catalog import (
    ROLELESS_FIGURES,
    SPEAKER_SCORES,
    shown_in,
)
from turnnat_ray.scoring.metrics_file import NormsUsed, PairMetrics, RecordingMetrics
from turnnat_ray.scoring.pair_metrics import PAIR_MEASURES, PairSummary
from turnnat_ray.scoring.tally import UNSCORED_SHARE
from turnnat_ray.stats import NO_ESTIMATE, Estimate

AGENTS_OWN = "The agent's own figures. "


def _speakers(group: GroupFigures) -> Mapping[str, Mapping[str, Estimate]]:
    """Put the agent first if it is none of the speakers, as when it changes channel."""
    if not group.agent or any(
        own.items() <= group.agent.items() for own in group.speakers.values()
    ):
        return group.speakers
    return {"the agent": group.agent, **group.speakers}


def speakers_table(groups: Sequence[GroupFigures], norms: NormsUsed) -> Table:
    """Return a row for each group's each speaker, and one for the human norms."""
    measures = [*ROLELESS_FIGURES, *SPEAKER_SCORES]
    rows = [
        [
            Cell(f"{group.name}: {name}" if len(groups) > 1 else name),
            *(Cell.of(measure, own.get(measure.name)) for measure in measures),
        ]
        for group in groups
        for name, own in _speakers(group).items()
    ]
    human = (Cell(format_value(measure, norms.figures.get(measure.name))) for measure in measures)
    rows.append([Cell(norms.name), *human])
    return Table("Speakers", [Cell("Speaker"), *map(Cell.heading, measures)], rows)


def _shown(one: FigureSet, of_agent: bool) -> Mapping[str, Estimate]:
    """Return the agent's own figures, beside the share that is unscored; or those of both."""
    if not of_agent:
        return one.figures
    return {UNSCORED_SHARE.name: one.figures[UNSCORED_SHARE.name], **(one.agent or {})}


def _group_row(group: GroupFigures, measures: Sequence[Measure], of_agent: bool) -> list[Cell]:
    are_people = of_agent and not group.agent and bool(group.speakers)
    figures = _shown(group, of_agent and not are_people)
    return [
        Cell(group.name, "(no agent: both speakers)" if are_people else ""),
        Cell(str(group.rank or MISSING)),
        Cell(f"{group.n:,}"),
        *(Cell.of(one, figures.get(one.name)) for one in measures),
    ]


def groups_table(metrics: RecordingMetrics) -> Table:
    """Return a row for each group, best first."""
    of_agent = are_agents(metrics.groups or ())
    measures = [*shown_in("agent groups" if of_agent else "groups"), UNSCORED_SHARE]
    return Table(
        f"By {metrics.group_by}",
        [Cell("Group"), Cell("Rank"), Cell("Recordings"), *map(Cell.heading, measures)],
        [_group_row(group, measures, of_agent) for group in metrics.groups or ()],
        caption=f"{AGENTS_OWN if of_agent else ''}Best first, with 95% intervals.",
    )


def differences_table(metrics: RecordingMetrics, max_rows: int, by_speaker: bool) -> Table:
    """Return a row for each two groups and, if asked, below it one for each speaker."""
    measures = shown_in("differences") + (shown_in("speaker differences") if by_speaker else [])
    if of_agent := are_agents(metrics.groups or ()):
        measures, by_speaker = shown_in("agent groups"), False

    def cells(difference: GroupDifference, figures: Mapping[str, Estimate]) -> Iterator[Cell]:
        for measure in measures:
            estimate = figures.get(measure.name, NO_ESTIMATE)
            cell = Cell.of(measure, estimate, signed=True)
            yield cell._replace(strong=difference.is_clear(estimate))

    def rows() -> Iterator[list[Cell]]:
        for one in metrics.differences or ():
            if of_agent and not one.agent:
                continue
            name = Cell(one.name, "" if one.enough_recordings else "(too few to decide)")
            yield [
                name,
                *([Cell("both")] if by_speaker else []),
                *cells(one, _shown(one, of_agent)),
            ]
            for speaker, figures in one.speakers.items() if by_speaker else ():
                yield [Cell(""), Cell(speaker), *cells(one, figures)]

    names = [Cell("Difference"), *([Cell("Speaker")] if by_speaker else [])]
    paired = f", paired on {metrics.pair_by}" if metrics.pair_by else ""
    return Table(
        f"Differences{paired}",
        [*names, *map(Cell.heading, measures)],
        list(islice(rows(), max_rows)),
        len(names),
        f"{AGENTS_OWN if of_agent else ''}Marked ones are clear of zero; differences.csv has all.",
    )


def by_type(metrics: PairMetrics) -> list[tuple[str, PairSummary]]:
    """Return each type's summary, and then that of all pairs."""
    return [*metrics.by_type.items(), ("overall", metrics.overall)]


def pairs_table(column: str, summaries: Sequence[tuple[str, PairSummary]]) -> Table:
    """Return a row for each named summary, with every score's pair metrics."""
    header = [Cell(column), Cell("Pairs"), Cell("DeltaNLL", "The mean change in DialogNLL.")]
    header += [
        Cell.heading(measure, f"{score.label}: ")
        for score in summaries[0][1].by_score()
        for measure in PAIR_MEASURES
    ]
    rows = [
        [Cell(name), Cell(f"{summary.n:,}"), Cell(format_number(summary.delta_nll.mean))]
        + [
            Cell.of(measure, own.estimate(measure))
            for own in summary.by_score().values()
            for measure in PAIR_MEASURES
        ]
        for name, summary in summaries
    ]
    caption = "Does the perturbed clip score worse? With 95% intervals."
    return Table(f"By {column}", header, rows, caption=caption)
