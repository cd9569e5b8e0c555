"""The timelines of scored recordings and pairs, and the lists that lead to them."""

from collections.abc import Iterator, Sequence

from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.measure import Measure
from turnnat_ray.report.examples import CLEAREST
from turnnat_ray.report.formats import MISSING, format_count, format_value
from turnnat_ray.report.highlights import Highlights, ScoredClip, ScoredPair
from turnnat_ray.report.html.page import Clip, Explorer, ExplorerRow
from turnnat_ray.report.index import ListedRecording, listed_recording
from turnnat_ray.report.moments import BY_WORDS, SCORED_KINDS, Moment, SpanS, across_kinds
from turnnat_ray.report.score_views import worth_showing
from turnnat_ray.scoring.measures.catalog import PAIRED_SCORES, shown_in
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.metrics_file import PairMetrics, RecordingMetrics
from turnnat_ray.scoring.quotes import quoted
from turnnat_ray.timing.findings import clock

NLL_AXIS_NATS = 16
_SCORES = [score for score in PAIRED_SCORES if score.shown_in]


def _why_no_moments(scored: ScoredClip) -> str:
    if scored.scores[JUDGED_S.name] is None:
        return "Nothing was judged here."
    shown = " that mono audio can show" if scored.scores.get("withheld") else ""
    if scored.n_faults is None:
        return f"Nothing here{shown} stands out from human talk."
    return f"The agent made no fault here{shown}."


def _clip(scored: ScoredClip, title: str, edit_s: SpanS | None = None) -> Clip:
    timeline, scores = scored.timeline, scored.scores
    measures = worth_showing(_SCORES, [scores]) if scored.n_faults is None else []
    notes = [f"{one.label} {format_value(one, scores.get(one.name))}" for one in measures]
    notes += [scores["unscored_reason" if scores[JUDGED_S.name] is None else "breakdown"]]
    notes += [scores.get("withheld", "")]
    if timeline.end_s - timeline.start_s < scores["duration_s"] - 1:
        notes += [f"only {clock(timeline.start_s)} to {clock(timeline.end_s)} is drawn"]
    curve = {
        "name": "how surprised the model is by the next 2 s (NLL)",
        "values": timeline.curve,
        "hz": timeline.curve_hz,
        "step": timeline.curve_step,
        "no_value": timeline.no_value,
    }
    return Clip(
        title,
        " · ".join(filter(None, notes)),
        (timeline.start_s, timeline.end_s),
        scored.audio,
        list(zip(scored.speakers, timeline.speech_frames, strict=True)),
        timeline.phrases,
        {"label": "surprise", "most": NLL_AXIS_NATS, "curves": [curve], "marks": [], "points": []},
        _why_no_moments(scored),
        edit_s,
        timeline.judged_from_s,
    )


def _moments(scored: ScoredClip, row_id: str, group: str, side: int = 0) -> Iterator[Moment]:
    """Yield those of a clip that was stored without them."""
    by_words = [one.model_copy(update={"kind": BY_WORDS.name}) for one in scored.word_findings]
    for one in [*scored.findings, *by_words]:
        who = row_id, group, one.kind, scored.speakers[one.channel], one.channel
        what = one.start_time, one.end_time, one.severity, one.finding
        yield Moment(*who, *what, quoted(one.quotes, scored.speakers), side)


def _number(
    measure: Measure, value: float | None, signed: bool = False
) -> tuple[str, float | None]:
    return format_value(measure, value, signed), value


def _listed(highlights: Highlights) -> tuple[list[ListedRecording], list[Moment]]:
    """Join the index to the recordings that have timelines, which it may have left out."""
    index = highlights.index
    rows = {one.id: one for one in index.recordings} if index else {}
    moments = set(index.moments if index else ())
    for clip in highlights.recordings:
        group = clip.group or ""
        own = list(_moments(clip, clip.id, group)) if clip.moments is None else clip.moments
        scores, has_agent = clip.scores | {"segment_id": clip.id}, clip.n_faults is not None
        rows.setdefault(clip.id, listed_recording(scores, group, has_agent, own))
        moments.update(own)
    if index and index.by_channel:
        moments = {one._replace(speaker=CHANNEL_NAMES[one.channel]) for one in moments}
    return list(rows.values()), across_kinds(moments)


def recording_explorer(metrics: RecordingMetrics, highlights: Highlights) -> Explorer:
    """List a run's recordings, the worst first, and their faults and findings."""
    (recordings, moments), index = _listed(highlights), highlights.index
    has_agent, group_by = bool(metrics.headline.agent), metrics.group_by
    had = worth_showing(shown_in("recordings"), (one.scores for one in recordings))
    measures, noun = ([], "Faults") if has_agent else (had, "Findings")
    clips = {one.id: [_clip(one, one.id)] for one in highlights.recordings}

    def row(one: ListedRecording) -> ExplorerRow:
        # People's findings are no faults.
        n_counted = one.n_moments if one.has_agent == has_agent else None
        cells: list[tuple[str, float | str | None]] = [
            *((text, text) for text in [one.id, *[one.group] * bool(group_by)]),
            (clock(one.scores["duration_s"]), one.scores["duration_s"]),
            *(_number(measure, one.scores.get(measure.name)) for measure in measures),
            (MISSING if n_counted is None else str(n_counted), n_counted),
            (one.worst, one.worst_severity),
        ]
        return ExplorerRow(
            one.id, one.group, cells, clips.get(one.id, ()), one.has_agent, one.n_moments
        )

    intro = "" if index else "This run was stored with its worst recordings only. "
    if metrics.num_segments > 1:
        intro += "The worst of each kind come first."
    if has_agent:
        intro += " Beside the agent's faults, “Everything” has people's unusual moments."
    if len(clips) < metrics.num_segments:
        intro += f" Timelines are kept of {len(clips)} of the {metrics.num_segments:,} recordings."
    header = ["Recording", *([group_by] if group_by else []), "Length"]
    return Explorer(
        "Look and listen",
        intro,
        [*header, *(measure.label for measure in measures), noun, "Worst moment"],
        [row(one) for one in recordings],
        metrics.num_segments,
        moments,
        SCORED_KINDS,
        index.counts if index else (),
        index.audio if index else {},
        has_agent,
        names_worst=True,
        group_noun=group_by or "",
        where_all_rows="segment_scores.csv",
        where_all_moments="faults.csv and events.csv" if has_agent else "events.csv",
    )


def _edits(pair: ScoredPair) -> list[SpanS | None]:
    """Return the edit's place in each clip. Where it took time out, the natural one's is longer."""
    if not (span_s := pair.edit_span_s):
        return [None, None]
    natural_s, edited_s = (clip.scores["duration_s"] for clip in pair.clips)
    return [(span_s[0], span_s[1] + max(0, natural_s - edited_s)), span_s]


def pair_explorer(metrics: PairMetrics, pairs: Sequence[ScoredPair]) -> Explorer:
    """List a few of a run's pairs, each with both its clips."""
    measures = worth_showing(_SCORES, (clip.scores for pair in pairs for clip in pair.clips))
    rows, moments, n_all = [], list[Moment](), metrics.num_pairs
    for pair in pairs:
        natural, edited = pair.clips
        role = (
            "the only one"
            if metrics.by_type[pair.edit_type].n == 1 and pair.role == CLEAREST
            else pair.role
        )
        cells: list[tuple[str, float | str | None]] = [
            (text, text) for text in (pair.id, pair.edit_type, role)
        ]
        for score in measures:
            before, after = natural.scores.get(score.name), edited.scores.get(score.name)
            change = None if before is None or after is None else after - before
            cells.append(_number(score, change, signed=True))
        titles = "Natural", f"Edited: {pair.edit_type}"
        clips = [_clip(*each) for each in zip(pair.clips, titles, _edits(pair), strict=True)]
        unknown = "" if pair.edit_span_s else "the manifest does not say where the edit is"
        clips = [
            clip._replace(note=" · ".join(filter(None, (note, clip.note))))
            for clip, note in zip(clips, (pair.id, unknown), strict=True)
        ]
        rows.append(ExplorerRow(pair.id, pair.edit_type, cells, clips))
        for side, clip in enumerate(pair.clips):
            moments += _moments(clip, pair.id, pair.edit_type, side)
    intro = (
        f"Of {format_count(n_all, 'pair')}, each type's clearest and least clear one by DialogNLL. "
        "A positive change means that the edit was caught."
    )
    return Explorer(
        "Look and listen",
        intro if n_all > 1 else "",
        ["Pair", "Type", "Case", *(f"{score.label}: change" for score in measures)],
        rows,
        n_all,
        across_kinds(moments),
        SCORED_KINDS,
        row_noun="pair",
        group_noun="type",
        where_all_rows="pair_scores.csv",
    )
