"""The lists of a `score` run's recordings and moments, and the counts that lead to them."""

from collections import Counter
from collections.abc import Sequence
from urllib.parse import urlencode

from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.measure import MISSING, Measure, clock
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.highlights import (
    AGENT_COLUMNS,
    Highlights,
    ListedRecording,
    RunIndex,
    ScoredClip,
)
from turnnat_ray.report.page import Explorer, ExplorerRow, Section
from turnnat_ray.report.pages.scored import fault_cell, sortable, timeline_view, worth_showing
from turnnat_ray.report.picking import listed_recording
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.faults import ALL_KINDS
from turnnat_ray.scoring.moments import (
    SCORED_KINDS,
    Moment,
    MomentKind,
    across_kinds,
)
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.metrics import RecordingMetrics
from turnnat_ray.timing.floor.chances import KIND_NAMED, FaultLimits


def _heading(measure: Measure) -> str:
    return "Fault rate" if measure is ALL_KINDS.rate else measure.label


def _listed(
    index: RunIndex, clips: Sequence[ScoredClip]
) -> tuple[list[ListedRecording], list[Moment]]:
    """Join the index to the recordings that have timelines, which it may have left out."""
    rows, moments = {one.id: one for one in index.recordings}, set(index.moments)
    for clip in clips:
        scores, has_agent = clip.scores | {"segment_id": clip.id}, clip.n_faults is not None
        rows.setdefault(
            clip.id, listed_recording(scores, clip.group or "", has_agent, clip.moments)
        )
        moments.update(clip.moments)
    if index.by_channel:
        moments = {one._replace(speaker=CHANNEL_NAMES[one.channel]) for one in moments}
    return list(rows.values()), across_kinds(moments)


def recording_explorer(
    metrics: RecordingMetrics, highlights: Highlights, only: Sequence[ScoredClip] | None = None
) -> Explorer:
    """List a run's recordings, the worst first, and their faults and findings; or `only` some."""
    index, drawn = highlights.index, highlights.recordings
    recordings, moments = _listed(index, drawn)
    has_agent, group_by = bool(metrics.headline.agent), metrics.group_by
    had = worth_showing(shown_in("recordings"), (one.scores for one in recordings))
    measures, noun = (
        (AGENT_COLUMNS, "Faults") if has_agent else ({m.name: m for m in had}, "Findings")
    )
    if only is not None:
        recordings, moments = _listed(RunIndex(by_channel=index.by_channel), drawn := [*only])
    clips = {one.id: [timeline_view(one, one.id)] for one in drawn}

    def row(one: ListedRecording) -> ExplorerRow:
        # People's findings are no faults.
        n_counted = one.n_moments if one.has_agent == has_agent else None
        cells: list[tuple[str, float | str | None]] = [
            *((text, text) for text in ([one.id, one.group] if group_by else [one.id])),
            (clock(one.scores["duration_s"]), one.scores["duration_s"]),
            *(sortable(measure, one.scores.get(key)) for key, measure in measures.items()),
            (MISSING if n_counted is None else str(n_counted), n_counted),
            (one.worst, one.worst_severity),
        ]
        return ExplorerRow(
            one.id,
            one.group,
            cells,
            clips.get(one.id, ()),
            one.has_agent,
            one.n_moments,
            one.scores["duration_s"],
        )

    intro = "Beside the agent's faults, “Everything” has people's unusual moments." * has_agent
    header = ["Recording", *([group_by] if group_by else []), "Length"]
    return Explorer(
        "Look and listen",
        intro,
        [*header, *map(_heading, measures.values()), noun, "Worst moment"],
        [row(one) for one in recordings],
        metrics.num_segments,
        moments,
        SCORED_KINDS,
        index.counts,
        index.audio,
        has_agent,
        names_worst=True,
        group_noun=group_by or "",
        where_all_rows="segment_scores.csv",
        where_all_moments="faults.csv and events.csv" if has_agent else "events.csv",
    )


def _count_cell(kind: MomentKind, n: int, group: GroupFigures | None) -> Cell:
    counted = Cell(f"{n:,}" if n else "none")
    if not (kind.is_fault and group):
        return counted
    judged = fault_cell(KIND_NAMED[kind.name], group.agent or {})
    # Recordings that --pair-by leaves out are listed, but are in no rate.
    return judged if not n or judged.text == counted.text else counted


def _count_table(
    title: str, kinds: Sequence[MomentKind], metrics: RecordingMetrics, explorer: Explorer
) -> Table:
    """Give a column to all recordings, and one to each group or else to each speaker."""
    columns: list[tuple[str, dict[str, str], GroupFigures | None]] = [("All", {}, metrics.headline)]
    if metrics.groups:
        columns += [(one.name, {"group": one.name}, one) for one in metrics.groups]
    elif not metrics.headline.agent:
        speakers = dict.fromkeys(one.speaker for one in explorer.counts)
        columns += [(name, {"speaker": name}, None) for name in speakers]
    rows, links = [[Cell(kind.label, kind.meaning)] for kind in kinds], {}
    for column, (_, wanted, figures) in enumerate(columns, 1):
        totals: Counter[str] = Counter()
        for count in explorer.counts:
            totals[count.kind] += count.n * (wanted.items() <= count._asdict().items())
        for row, kind in enumerate(kinds):
            rows[row].append(_count_cell(kind, totals[kind.name], figures))
            if totals[kind.name]:
                links[row, column] = urlencode({"kind": kind.name, **wanted})
    header = [Cell("Kind"), *(Cell(name if columns[1:] else "Count") for name, _, _ in columns)]
    return Table(title, header, rows, links=links)


def _limits_in_words(limits: FaultLimits) -> str:
    return (
        f"A reply is slow after {limits.slow_reply_s:g} s, an answer is missing after "
        f"{limits.no_answer_s:g} s, a silence is dead air or a late greeting after "
        f"{limits.dead_air_s:g} s, and talking on is a talk-over after {limits.talk_over_s:g} s."
    )


def counts_sections(metrics: RecordingMetrics, explorer: Explorer) -> list[Section]:
    """Count an agent's faults or, without an agent, any findings."""
    if metrics.headline.agent:
        noun, kinds = "faults", [kind for kind in explorer.kinds if kind.is_fault]
    else:
        found = {count.kind for count in explorer.counts}
        noun, kinds = "findings", [kind for kind in explorer.kinds if kind.name in found]
    table = _count_table(f"{noun.title()} by kind", kinds, metrics, explorer)
    intro = _limits_in_words(metrics.limits) if metrics.limits and metrics.headline.agent else ""
    return [Section(noun, table.title, intro, tables=[table])] if kinds else []
