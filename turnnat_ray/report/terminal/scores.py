"""What the scoring commands print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest

from turnnat_ray.report.agent_views import faults_table, who_is_who
from turnnat_ray.report.answers.pairs import pairs_answer
from turnnat_ray.report.answers.recordings import has_figures, real_moments, recordings_answer
from turnnat_ray.report.dialogue_views import dialogue_table, distances_table
from turnnat_ray.report.formats import MISSING, format_number, format_value, norms_label
from turnnat_ray.report.highlights import NOTE_LABELS, Highlights, ScoredClip
from turnnat_ray.report.score_views import (
    by_type,
    caught_table,
    differences_table,
    groups_table,
    pair_cell,
    scores_in_pairs,
    speakers_table,
    why_no_turn_surprise,
    why_not_subtracted,
    worth_showing,
)
from turnnat_ray.report.views import Cell, Printed, Table
from turnnat_ray.scoring.distance import DISTANCE
from turnnat_ray.scoring.measures.catalog import RECORDING_SCORES, SPEAKER_SCORES, shown_in
from turnnat_ray.scoring.measures.latency import SLOW_GAP, USUAL_GAP
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.metrics_file import PairMetrics, RecordingMetrics, RunMetrics
from turnnat_ray.scoring.pair_metrics import C_INDEX

SHOWN_ROWS = 5
SHOWN_MOMENTS = 3
SHOWN_DIFFERENCES = 10
_JARGON = list(
    dict.fromkeys(
        [DISTANCE, COST_PER_TURN, *RECORDING_SCORES, *SPEAKER_SCORES, USUAL_GAP, SLOW_GAP]
    )
)


def _explained(table: Table) -> Printed:
    """Say below a table what those of its measures are whose names do not tell."""
    labels = {cell.text for cell in (*table.header, *(row[0] for row in table.rows))}
    return table.as_text(one for one in _JARGON if one.label in labels)


def _scores(
    metrics: RunMetrics, clips: Sequence[tuple[str, ScoredClip]], n_all: int
) -> Iterator[Printed]:
    shown = clips[:SHOWN_ROWS]
    measures = worth_showing(shown_in("recordings"), (clip.scores for _, clip in shown))
    if all(clip.scores[one.name] is None for _, clip in shown for one in measures):
        return
    yield _explained(
        Table(
            f"{len(shown)} worst of {n_all:,}" if len(shown) < n_all else "Scores",
            [Cell("Recording"), *map(Cell.heading, measures)],
            [
                [Cell(name), *(Cell(format_value(one, clip.scores[one.name])) for one in measures)]
                for name, clip in shown
            ],
            caption=f"Lower is more natural. Model: {metrics.model_id}.",
        )
    )


def _moment(text: str, quote: str) -> Iterator[str]:
    yield f"  {text}"
    if quote:
        yield f"    {quote}"


def _worst_moments(clips: Sequence[tuple[str, ScoredClip]], is_alone: bool) -> Iterator[str]:
    """Yield one recording's worst findings, or the worst of each of a few."""
    moments = []
    for name, clip in clips:
        own = zip_longest(real := real_moments(clip), clip.timeline.worst_quotes, fillvalue="")
        for text, quote in islice(own, len(real) if is_alone else min(1, len(real))):
            moments.append((text if is_alone else f"{name}: {text}", quote))
    if moments:
        yield from ("", "Worst moments (all events are in events.csv):")
        yield from (line for moment in moments[:SHOWN_MOMENTS] for line in _moment(*moment))


def _by_words(highlights: Highlights, is_alone: bool) -> Iterator[str]:
    if highlights.word_findings:
        yield from ("", "By the words (word_finding in events.csv has all):")
    for note in highlights.word_findings:
        yield f"  {note.text}" if is_alone else f"  {note.id}: {note.text}"


def _norms(metrics: RunMetrics) -> str:
    norms = norms_label(metrics.norms.name, metrics.norms.description)
    return f"Human norms: {norms}; --norms takes your own."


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


def worst_faults(highlights: Highlights, is_alone: bool) -> Iterator[str]:
    """Yield the agent's worst fault of each kind."""
    if highlights.worst_faults:
        yield from ("", "The worst of each kind (all are in faults.csv):")
    for fault in highlights.worst_faults:
        yield from _moment(fault.text if is_alone else f"{fault.id}: {fault.text}", fault.quote)


def _clear_differences(metrics: RecordingMetrics) -> Iterator[str]:
    table, lines = differences_table(metrics, None, by_speaker=False), []
    for name, *cells in table.rows:
        each = zip(table.header[1:], cells, strict=True)
        if clear := [f"{label.text} {cell.text}" for label, cell in each if cell.strong]:
            lines.append(f"  {name.text}: {', '.join(clear)}")
    if not table.rows:
        return
    paired = f", paired on {metrics.pair_by}" if metrics.pair_by else ""
    if lines:
        yield f"Differences beyond chance{paired} (differences.csv has all):"
    else:
        yield f"No difference is surely beyond chance{paired} (differences.csv has all)."
    yield from (*lines[:SHOWN_DIFFERENCES], *why_not_subtracted(metrics))


def _groups(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[Printed]:
    groups = metrics.groups or ()
    yield _explained(groups_table(metrics))
    yield from _clear_differences(metrics)
    if highlights.worst_faults:
        table = faults_table(groups)
        yield (table.transposed() if len(groups) > SHOWN_ROWS else table).as_text()
    if metrics.reference_group:
        yield from (distances_table(metrics).as_text(), dialogue_table(groups).as_text())


def _speakers(metrics: RecordingMetrics) -> Iterator[Printed]:
    """Yield the speakers' plain figures beside people's, without those that none of them has."""
    table = speakers_table([metrics.headline], metrics.norms).transposed()
    scores = {one.label for one in SPEAKER_SCORES}
    rows = [
        row
        for row in table.rows
        if row[0].text not in scores and any(cell.text != MISSING for cell in row[1:-1])
    ]
    has_intervals = any(cell.note for row in rows for cell in row)
    if rows:
        yield _explained(replace(table, rows=rows, caption="With 95% intervals." * has_intervals))


def recordings_display(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[Printed]:
    """Yield the output of `score`."""
    yield from recordings_answer(metrics, highlights)
    if not has_figures(metrics):
        yield from ("", *_notes(metrics, highlights))
        return
    clips = [(clip.id, clip) for clip in highlights.recordings]
    agent, is_alone = metrics.headline.agent, metrics.headline.n == 1
    if metrics.groups:
        yield from _groups(metrics, highlights)
    yield from worst_faults(highlights, is_alone) if agent else _worst_moments(clips, is_alone)
    yield from _by_words(highlights, is_alone)
    if not metrics.groups:
        yield from _speakers(metrics)
        yield from () if agent else _scores(metrics, clips, metrics.num_segments)
    yield from ("", _norms(metrics), *_notes(metrics, highlights))


def _over_pairs(metrics: PairMetrics) -> Iterator[Printed]:
    overall = metrics.overall
    yield caught_table("type", by_type(metrics), overall).as_text(scores_in_pairs(overall))
    if metrics.group_by and metrics.by_group:
        yield caught_table(metrics.group_by, list(metrics.by_group.items()), overall).as_text()
    if overall.n:
        yield (
            f"With the model {metrics.model_id}, DialogNLL has a C-index of "
            f"{pair_cell(overall, C_INDEX)} and a DeltaNLL of "
            f"{format_number(overall.delta_nll.mean)}; metrics.csv has each type's."
        )


def pairs_display(metrics: PairMetrics, highlights: Highlights) -> Iterator[Printed]:
    """Yield the output of `evaluate` or `score-pair`."""
    yield from pairs_answer(metrics, highlights)
    if not metrics.manifest:
        clips = list(zip(("natural", "edited"), highlights.pairs[0].clips, strict=True))
        yield from _worst_moments(clips, is_alone=False)
        yield from _by_words(highlights, is_alone=False)
        yield from _scores(metrics, clips, len(clips))
    elif metrics.num_pairs:
        yield from _over_pairs(metrics)
    yield from ("", _norms(metrics), *_notes(metrics, highlights))
