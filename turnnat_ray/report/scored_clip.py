"""One recording's rows, cut down to what is shown of it."""

from collections.abc import Sequence

from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import (
    AudioReference,
    Recording,
)
from turnnat_ray.io.tables import Row
from turnnat_ray.report.highlights import (
    Finding,
    ScoredClip,
    Timeline,
)
from turnnat_ray.report.index import event_quotes, fault_quotes
from turnnat_ray.scoring.quotes import Quote
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.timeline import CURVE_STEP_NATS, NO_VALUE

SHOWN_FINDINGS = 40


def _spoken(quotes: Sequence[Quote]) -> list[tuple[int, str]]:
    return [(channel, words) for channel, words in quotes if words]


def _finding(row: Row) -> Finding:
    return Finding(**row, quotes=_spoken(event_quotes(row)))


def _word_findings(events: Sequence[Row], clip_id: str, timeline: Timeline) -> list[Finding]:
    shown = [
        row | {"finding": row["word_finding"]}
        for row in events
        if row["word_finding"] and row["segment_id"] == clip_id
        if timeline.start_s <= row["start_time"] <= timeline.end_s
    ]
    return [*map(_finding, sorted(shown, key=lambda row: -row["entry_surprise"])[:SHOWN_FINDINGS])]


def _fault(row: Row) -> Finding:
    quotes = _spoken(fault_quotes(row))
    return Finding(**row, kind=row["fault"], finding=row["sentence"], quotes=quotes)


def scored_clip(recording: Recording, index: int, item: Row, with_audio: bool) -> ScoredClip:
    """Return what is shown of one of an item's clips."""
    row = item["timelines"][index]
    curve = {"curve": list(row["curve"]), "curve_step": CURVE_STEP_NATS, "no_value": NO_VALUE}
    timeline = Timeline.model_validate(row | curve)
    speakers = item["speaker_scores"][2 * index : 2 * index + 2]
    has_agent = any(row["role"] == AGENT for row in speakers)
    listed = (
        item["faults"] if has_agent else [event for event in item["events"] if event["finding"]]
    )
    listed = [row for row in listed if row["segment_id"] == recording.id]
    shown = [row for row in listed if timeline.start_s <= row["start_time"] <= timeline.end_s]
    shown = sorted(shown, key=lambda row: (-row["severity"], -row["measure_s"]))[:SHOWN_FINDINGS]
    source = recording.source
    return ScoredClip(
        id=recording.id,
        scores=item["segments"][index],
        speakers=[row["speaker"] for row in speakers],
        timeline=timeline,
        findings=[*map(_fault if has_agent else _finding, shown)],
        word_findings=_word_findings(item["events"], recording.id, timeline),
        n_faults=len(listed) if has_agent else None,
        audio=AudioReference.of(source) if with_audio and isinstance(source, AudioSource) else None,
    )
