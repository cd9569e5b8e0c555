"""The report of a scoring run, from its `metrics.json` and `highlights.json`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from turnnat_ray.io import storage
from turnnat_ray.measure import Measure
from turnnat_ray.report.agent_views import who_is_who
from turnnat_ray.report.answers.pairs import pairs_answer
from turnnat_ray.report.answers.recordings import recordings_answer
from turnnat_ray.report.charts.canvas import Chart
from turnnat_ray.report.charts.gaps import gap_charts
from turnnat_ray.report.charts.plots import interval_chart
from turnnat_ray.report.dialogue_views import (
    dialogue_table,
    distances_table,
    figure_chart,
    offset_charts,
    offsets_table,
)
from turnnat_ray.report.formats import format_count, format_value, norms_label
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, NOTE_LABELS, Highlights
from turnnat_ray.report.html.counts import counts_sections
from turnnat_ray.report.html.page import Explorer, Page, Problem, Section, Tile, name_of
from turnnat_ray.report.html.scored_clips import pair_explorer, recording_explorer
from turnnat_ray.report.html.trends import trend_answer, trend_section
from turnnat_ray.report.score_views import (
    by_type,
    differences_table,
    groups_table,
    pairs_tables,
    ranked_by,
    scores_in_pairs,
    side_by_side,
    speakers_table,
    why_no_turn_surprise,
    worth_showing,
)
from turnnat_ray.report.views import Cell
from turnnat_ray.scoring.compare import are_agents
from turnnat_ray.scoring.distance import DISTANCE
from turnnat_ray.scoring.figure_sets import GroupFigures
from turnnat_ray.scoring.measures.catalog import (
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
    shown_in,
)
from turnnat_ray.scoring.measures.dialogue import DIALOGUE_RATES
from turnnat_ray.scoring.measures.kinds import Score
from turnnat_ray.scoring.metrics_file import METRICS_FILE, PairMetrics, RecordingMetrics, RunMetrics
from turnnat_ray.scoring.pair_metrics import PAIR_MEASURES, PairSummary
from turnnat_ray.stats import NO_ESTIMATE

MAX_DIFFERENCE_ROWS = 90


def _page(
    manifest: str | None,
    metrics: RunMetrics,
    highlights: Highlights,
    counted: str,
    answer: Sequence[str],
    groups: Sequence[GroupFigures],
    tiles: Sequence[Tile],
    sections: Sequence[Section],
    explorer: Explorer,
    closing: Sequence[Section] = (),
) -> Page:
    norms = norms_label(metrics.norms.name, metrics.norms.description)
    # Figures that pool two people answer nobody's first question.
    is_pooled = isinstance(metrics, RecordingMetrics) and not metrics.headline.agent
    speakers = Section(
        "speakers",
        "Speakers",
        f"Reply gaps and the usual figures, against {norms}.",
        gap_charts(highlights.gaps, metrics.norms.name),
        [speakers_table(groups, metrics.norms)],
        bullets=why_no_turn_surprise(highlights, metrics.n_clips),
        tiles=tiles if is_pooled else (),
    )
    corpus = manifest or metrics.manifest
    name = name_of(corpus) if corpus else explorer.rows[0].id
    return Page(
        f"Turn-taking in {name}",
        f"{counted} · model: {metrics.model_id} · human norms: {norms}"
        + (f" · {who_is_who(metrics.casts)}" if metrics.casts else ""),
        answer,
        () if is_pooled else tiles,
        sections,
        explorer,
        [speakers, *closing],
        [
            Problem(NOTE_LABELS[kind], note.id, note.text)
            for kind, notes in highlights.notes.items()
            for note in notes.rows
        ],
        sum(notes.n for notes in highlights.notes.values()),
    )


def _group_section(metrics: RecordingMetrics, groups: Sequence[GroupFigures]) -> Section:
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
        shown = side_by_side(shown_in("differences"), groups)
        charts = [chart(one) for one in shown if speakers and one in per_speaker]
    tables = [table, differences] if differences.rows else [table]
    if metrics.reference_group:
        charts.insert(0, figure_chart(DISTANCE, groups[1:], None))
        tables.insert(1, distances_table(metrics))
    intro = (
        f"Ranked by {ranked_by(metrics)}. Calls that failed or broke down count against a group."
    )
    return Section("groups", table.title, "" if metrics.unranked_reason else intro, charts, tables)


def _dialogue_section(metrics: RecordingMetrics) -> Section:
    groups, reference = metrics.groups or [metrics.headline], metrics.reference_group
    charts = [figure_chart(one, groups, reference) for one in DIALOGUE_RATES if metrics.groups]
    charts += offset_charts(metrics.fto_counts, reference)
    tables = [dialogue_table(groups), offsets_table(groups)]
    intro = "How much speech, silence and overlap there is. Neither more nor less is better."
    return Section("dialogue", tables[0].title, intro, charts, tables)


def _tiles(headline: GroupFigures) -> list[Tile]:
    view, prefix = (
        (shown_in("agent headline"), "Agent: ") if headline.agent else (shown_in("headline"), "")
    )
    figures = headline.agent or headline.figures
    return [
        Tile(prefix + one.label, Cell.of(one, figures.get(one.name)), one.explanation)
        for one in worth_showing(view, [figures])
    ]


def recordings_page(folder: str, manifest: str | None) -> Page:
    """Return the report of `score`."""
    metrics = RecordingMetrics.read(storage.join(folder, METRICS_FILE))
    highlights = Highlights.read(storage.join(folder, HIGHLIGHTS_FILE))
    explorer = recording_explorer(metrics, highlights)
    # The groups' own sentences answer for the column that they are grouped by.
    trends = [one for one in highlights.trends if one.column != metrics.group_by or one.points[2:]]
    trends = [] if metrics.pair_by else trends  # Unpaired, they could contradict those.
    return _page(
        manifest,
        metrics,
        highlights,
        format_count(metrics.num_segments, "recording"),
        [*recordings_answer(metrics, highlights), *chain(*map(trend_answer, trends))],
        metrics.groups or [metrics.headline],
        _tiles(metrics.headline),
        [
            *(counts_sections(metrics, explorer) if highlights.index else []),
            *([_group_section(metrics, metrics.groups)] if metrics.groups else []),
            *(trend_section(one, number) for number, one in enumerate(highlights.trends, 1)),
        ],
        explorer,
        [_dialogue_section(metrics)] if metrics.fto_counts else [],
    )


def _featured(overall: PairSummary) -> list[Score]:
    """Return the scores that get tiles and charts; the tables have their parts and checks too."""
    return [score for score in scores_in_pairs(overall) if "groups" in score.shown_in]


def _pair_section(
    section_id: str, column: str, summaries: Sequence[tuple[str, PairSummary]], overall: PairSummary
) -> Section:
    def chart(measure: Measure) -> Chart:
        series = defaultdict(list)
        for name, summary in summaries:
            for score in _featured(overall):
                series[score.label].append((name, summary.by_score()[score].estimate(measure)))
        return interval_chart(measure, series, ("chance", 0.5), most=1)

    intro = "How often each score finds the edited clip less natural than the original."
    tables = pairs_tables(column, summaries, overall)
    return Section(section_id, f"By {column}", intro, [*map(chart, PAIR_MEASURES)], tables)


def _pair_tiles(metrics: PairMetrics, highlights: Highlights) -> list[Tile]:
    if metrics.num_pairs == 1:
        return [
            Tile(
                f"{score.label}, {side}",
                Cell(format_value(score, clip.scores.get(score.name))),
                score.explanation,
            )
            for score in _featured(metrics.overall)
            for side, clip in zip(("natural", "edited"), highlights.pairs[0].clips, strict=True)
        ]
    each = metrics.overall.by_score()
    return [
        Tile(
            f"{score.label}: {one.label}", Cell.of(one, each[score].estimate(one)), one.explanation
        )
        for score in _featured(metrics.overall)
        for one in PAIR_MEASURES
    ]


def pairs_page(folder: str, manifest: str | None) -> Page:
    """Return the report of `evaluate` or `score-pair`."""
    metrics = PairMetrics.read(storage.join(folder, METRICS_FILE))
    highlights = Highlights.read(storage.join(folder, HIGHLIGHTS_FILE))
    sections, overall = [], metrics.overall
    if metrics.num_pairs > 1:
        sections.append(_pair_section("types", "type", by_type(metrics), overall))
    if metrics.group_by and metrics.by_group:
        groups = list(metrics.by_group.items())
        sections.append(_pair_section("groups", metrics.group_by, groups, overall))
    return _page(
        manifest,
        metrics,
        highlights,
        format_count(metrics.num_pairs, "pair"),
        pairs_answer(metrics, highlights),
        metrics.conditions,
        _pair_tiles(metrics, highlights),
        sections,
        pair_explorer(metrics, highlights.pairs),
    )
