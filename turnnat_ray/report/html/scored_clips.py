"""The timelines of scored recordings and pairs, and the lists that lead to them."""

from collections.abc import Sequence

from turnnat_ray.measure import Measure
from turnnat_ray.report.formats import MISSING, format_value
from turnnat_ray.report.highlights import ScoredClip, ScoredPair
from turnnat_ray.report.html.excerpts import ExcerptRequest, SpanS
from turnnat_ray.report.html.page import Clip, Explorer, ExplorerRow
from turnnat_ray.report.score_views import worth_showing
from turnnat_ray.scoring.measures.catalog import HEADLINE, PAIRED_SCORES, shown_in
from turnnat_ray.scoring.measures.timing_surprise import FINDINGS, JUDGED_S
from turnnat_ray.scoring.quotes import quoted
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.findings import clock

NLL_AXIS_NATS = 16
_SCORES = [score for score in PAIRED_SCORES if score.shown_in]


def _n_moments(scored: ScoredClip) -> int:
    if scored.n_faults is not None:
        return scored.n_faults
    return scored.scores[FINDINGS.name] or len(scored.findings)


def _is_untrusted(scored: ScoredClip) -> bool:
    return scored.scores[JUDGED_S.name] is None


def _why_no_moments(scored: ScoredClip) -> str:
    if _is_untrusted(scored):
        return "Nothing was judged here."
    shown = " that mono audio can show" if scored.scores.get("withheld") else ""
    if scored.n_faults is None:
        return f"Nothing here{shown} stands out from human talk."
    return f"The agent made no fault here{shown}."


def _clip(scored: ScoredClip, title: str, edit: SpanS | None = None, **extra: float) -> Clip:
    timeline, scores, names = scored.timeline, scored.scores, scored.speakers
    start_s, end_s = timeline.start_s, timeline.end_s
    band = None
    if edit:
        band = {"name": "the edit", "span": edit, "is_edit": True}
    elif (prompt_s := min(timeline.judged_from_s, end_s)) > start_s:
        band = {"name": "prompt, not judged", "span": (start_s, prompt_s), "is_edit": False}
    measures, moments = worth_showing(_SCORES, [scores]), scored.findings + scored.word_findings
    notes = [f"{one.label} {format_value(one, scores.get(one.name))}" for one in measures]
    n_hidden, has_agent = _n_moments(scored) - len(scored.findings), scored.n_faults is not None
    where = "faults are in faults.csv" if has_agent else "findings are in events.csv"
    notes += [scores["unscored_reason"] if _is_untrusted(scored) else scores.get("withheld", "")]
    notes += [scores["breakdown"], f"{n_hidden:,} more {where}" if n_hidden else ""]
    agents_moments = "fault or finding" if scored.word_findings else "fault"
    drawing = {
        "title": title,
        "note": " · ".join(filter(None, notes)),
        "start": start_s,
        "end": end_s,
        "lanes": [
            {"name": name, "frames": frames, "hz": FRAME_HZ}
            for name, frames in zip(names, timeline.speech_frames, strict=True)
        ],
        "curve_label": "NLL",
        "curve_most": NLL_AXIS_NATS,
        "curves": [
            {
                "name": "the model's NLL of the next 2 s",
                "values": timeline.curve,
                "hz": timeline.curve_hz,
                "step": timeline.curve_step,
                "no_value": timeline.no_value,
            }
        ],
        "thresholds": [],
        "points": [],
        "band": band,
        "moments_name": agents_moments if has_agent else "finding",
        "moments": [
            {
                "start": finding.start_time,
                "end": finding.end_time,
                "text": finding.finding,
                "quote": quoted(finding.quotes, names),
            }
            for finding in moments
        ],
        "no_moments": _why_no_moments(scored),
        **extra,
    }
    spans = [*([edit] if edit else []), *((f.start_time, f.end_time) for f in moments)]
    return Clip(drawing, ExcerptRequest(scored.audio, (start_s, end_s), spans))


def _number(
    measure: Measure, value: float | None, signed: bool = False
) -> tuple[str, float | None]:
    return format_value(measure, value, signed), value


def recording_explorer(
    recordings: Sequence[ScoredClip], n_all: int, group_by: str | None
) -> Explorer:
    """List the worst few of `n_all` recordings."""
    has_agent = any(recording.n_faults is not None for recording in recordings)
    had = worth_showing(shown_in("recordings"), (recording.scores for recording in recordings))
    measures, entries = [] if has_agent else had, []
    order = (
        "turn surprise or, without words, timing surprise" if HEADLINE in had else "timing surprise"
    )
    moments, order = ("faults", "their faults") if has_agent else ("findings", order)
    for recording in recordings:
        scores, n_moments = recording.scores, _n_moments(recording)
        labels = [recording.id, *([recording.group or ""] if group_by else [])]
        worst = recording.timeline.worst_event or scores["worst_moment"] or ""
        cells = [
            *((text, text) for text in labels),
            (clock(scores["duration_s"]), scores["duration_s"]),
            *(_number(measure, scores.get(measure.name)) for measure in measures),
            (MISSING, None) if _is_untrusted(recording) else (str(n_moments), n_moments),
            (worst, worst),
        ]
        entries.append(ExplorerRow(cells, [_clip(recording, recording.id)]))
    header = ["Recording", *([group_by] if group_by else []), "Length"]
    header += [*(measure.label for measure in measures), moments.title(), "Worst moment"]
    if n_all == 1:
        return Explorer(
            "Timeline", f"Who speaks when, and the {moments}, worst first.", header, entries
        )
    shown = f"The worst {len(entries)} of {n_all:,}" if len(entries) < n_all else f"All {n_all}"
    intro = f"{shown}, by {order}. Click a row to see it, or a heading to sort."
    return Explorer("Worst recordings", intro, header, entries)


def pair_explorer(pairs: Sequence[ScoredPair]) -> Explorer:
    """List pairs, each with both its clips."""
    measures = worth_showing(_SCORES, (clip.scores for pair in pairs for clip in pair.clips))
    entries = []
    for pair in pairs:
        natural, edited = pair.clips
        cells: list[tuple[str, float | str | None]] = [
            (text, text) for text in (pair.id, pair.edit_type, pair.role)
        ]
        for score in measures:
            before, after = natural.scores.get(score.name), edited.scores.get(score.name)
            change = None if before is None or after is None else after - before
            cells.append(_number(score, change, signed=True))
        # One scale for both clips lines them up as far as the edit.
        shown_s = max(clip.timeline.end_s - clip.timeline.start_s for clip in pair.clips)
        clips = [
            _clip(natural, "Natural", shown_s=shown_s),
            _clip(edited, f"Edited: {pair.edit_type}", pair.edit_span_s, shown_s=shown_s),
        ]
        entries.append(ExplorerRow(cells, clips))
    intro = "Each type's clearest and least clear pair by DialogNLL. Click a row to see both clips."
    header = ["Pair", "Type", "Case", *(f"{score.label}: change" for score in measures)]
    return Explorer("Pairs", intro if len(pairs) > 1 else "", header, entries)
