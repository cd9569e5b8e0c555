"""What the scoring commands print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from turnnat_ray.report.agent_views import fault_verdict, faults_table, who_is_who
from turnnat_ray.report.dialogue_views import dialogue_table, distances_table
from turnnat_ray.report.formats import format_number, format_value, norms_label
from turnnat_ray.report.highlights import NOTE_LABELS, Highlights, ScoredClip
from turnnat_ray.report.score_views import (
    by_type,
    differences_table,
    groups_table,
    pairs_tables,
    speakers_table,
    why_no_turn_surprise,
    worth_showing,
)
from turnnat_ray.report.views import Printed, TextTable
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.latency import REPLIES
from turnnat_ray.scoring.metrics_file import PairMetrics, RecordingMetrics, RunMetrics

SHOWN_ROWS = 5
SHOWN_DIFFERENCES = 10


def _scores(metrics: RunMetrics, clips: Sequence[ScoredClip], n_all: int) -> Iterator[Printed]:
    shown = clips[:SHOWN_ROWS]
    measures = worth_showing(shown_in("recordings"), (clip.scores for clip in shown))
    if all(clip.scores[one.name] is None for clip in shown for one in measures):
        return
    title = f"{len(shown)} worst of {n_all:,}" if len(shown) < n_all else "Scores"
    yield TextTable(
        f"{title} (model: {metrics.model_id}); lower is more natural",
        ["Recording", "Seconds", *(measure.label for measure in measures), "MeanNLL", "TailNLL"],
        [
            [clip.id, format_number(clip.scores["duration_s"], 0)]
            + [format_value(measure, clip.scores[measure.name]) for measure in measures]
            + [format_value(DIALOG_NLL, clip.scores[part]) for part in ("mean_nll", "tail_nll")]
            for clip in shown
        ],
    )


def _moment(text: str, quote: str) -> Iterator[str]:
    yield f"  {text}"
    if quote:
        yield f"    {quote}"


def _worst_moments(clip: ScoredClip) -> list[tuple[str, str]]:
    return list(zip_longest(clip.timeline.worst_moments, clip.timeline.worst_quotes, fillvalue=""))


def _by_words(highlights: Highlights, is_alone: bool) -> Iterator[str]:
    if highlights.word_findings:
        yield "By the words (word_finding in events.csv has all):"
    for note in highlights.word_findings:
        yield f"  {note.text}" if is_alone else f"  {note.id}: {note.text}"


def _closing(
    metrics: RunMetrics, highlights: Highlights, clips: Sequence[ScoredClip]
) -> Iterator[str]:
    """Yield one recording's worst moments or the worst of each of a few, the norms, and notes."""
    if len(clips) == 1:
        moments = _worst_moments(clips[0])
    else:
        worst = ((clip.id, _worst_moments(clip)) for clip in clips[:SHOWN_ROWS])
        moments = [(f"{name}: {own[0][0]}", own[0][1]) for name, own in worst if own]
    if moments:
        yield "Worst moments (all events are in events.csv):"
        yield from (line for moment in moments for line in _moment(*moment))
    yield from _by_words(highlights, len(clips) == 1) if clips else ()
    norms = norms_label(metrics.norms.name, metrics.norms.description)
    yield f"Human norms: {norms}; --norms takes your own."
    yield from _notes(metrics, highlights)


def _notes(metrics: RunMetrics, highlights: Highlights) -> Iterator[str]:
    if metrics.casts:
        yield who_is_who(metrics.casts)
    yield from why_no_turn_surprise(highlights, metrics.n_clips)
    for column, notes in highlights.notes.items():
        ids_by_text = defaultdict(list)
        for note in notes.rows[:SHOWN_ROWS]:
            ids_by_text[note.text].append(note.id)
        for text, ids in ids_by_text.items():
            yield f"{NOTE_LABELS[column]}: {', '.join(ids)}: {text}"
        if notes.n > SHOWN_ROWS:
            yield f"...and {notes.n - SHOWN_ROWS:,} more in segment_scores.csv"


def _faults(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[Printed]:
    yield fault_verdict(metrics.headline.agent or {})
    if not highlights.worst_faults:
        return
    groups = metrics.groups or [metrics.headline]
    table = faults_table(groups)
    yield (table.transposed() if len(groups) > SHOWN_ROWS else table).as_text()
    yield "The worst of each kind:"
    for fault in highlights.worst_faults:
        text = f"{fault.id}: {fault.text}" if metrics.num_segments > 1 else fault.text
        yield from _moment(text, fault.quote)


def _has_figures(metrics: RecordingMetrics) -> bool:
    replies = (own[REPLIES.name].value for own in metrics.headline.speakers.values())
    return bool(metrics.overall.n) or any(count is not None for count in replies)


def recordings_display(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[Printed]:
    """Yield the output of `score`."""
    clips, agent = highlights.recordings, metrics.headline.agent
    if not _has_figures(metrics):
        yield from _notes(metrics, highlights)
        return
    if agent:
        yield from _faults(metrics, highlights)
        yield from _by_words(highlights, metrics.num_segments == 1)
    else:
        yield from _scores(metrics, clips, metrics.num_segments)
    if metrics.groups:
        yield groups_table(metrics).as_text()
        if (differences := differences_table(metrics, SHOWN_DIFFERENCES, by_speaker=False)).rows:
            yield differences.as_text()
        if metrics.reference_group:
            yield distances_table(metrics).as_text()
        if metrics.reference_group or not agent:
            table = dialogue_table(metrics.groups)
            yield (table if len(table.rows) > SHOWN_ROWS else table.transposed()).as_text()
    elif clips:
        yield speakers_table([metrics.headline], metrics.norms).transposed().as_text()
    yield from _notes(metrics, highlights) if agent else _closing(metrics, highlights, clips)


def pairs_display(metrics: PairMetrics, highlights: Highlights) -> Iterator[Printed]:
    """Yield the output of `evaluate` or `score-pair`."""
    clips = () if metrics.manifest else highlights.pairs[0].clips
    yield from _scores(metrics, clips, len(clips))
    *with_words, table = pairs_tables("type", by_type(metrics), metrics.overall)
    yield from (one.as_text() for one in with_words)
    yield replace(table, title=f"{table.title} (model: {metrics.model_id})").as_text()
    if metrics.group_by and metrics.by_group:
        tables = pairs_tables(metrics.group_by, list(metrics.by_group.items()), metrics.overall)
        yield from (one.as_text() for one in tables)
    yield from _closing(metrics, highlights, clips)
