"""The scoring tables' columns, and a judged conversation's rows in each."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.corpus.speakers import role_of
from turnnat_ray.io.tables import Row
from turnnat_ray.measure import clock
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.dialog_nll import ScoredUnit
from turnnat_ray.scoring.judge import Judgement, pooled_alone
from turnnat_ray.scoring.measures.catalog import (
    PER_RECORDING_COLUMNS,
    PER_SPEAKER_COLUMNS,
    SAMPLES,
    SPEAKER_FIGURES,
)
from turnnat_ray.scoring.measures.dialogue import (
    DIALOGUE_FIGURES,
    DIALOGUE_S,
    OFFSETS,
)
from turnnat_ray.scoring.measures.kinds import Score
from turnnat_ray.scoring.moments import (
    Moment,
    describe_entry,
    event_quotes,
    fault_quote,
    moments_of,
    printable,
)
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.scoring.timeline import TIMELINE, timeline_row
from turnnat_ray.timing.events import KINDS, Category
from turnnat_ray.timing.floor.chances import Reply
from turnnat_ray.timing.floor.marks import FaultPlace
from turnnat_ray.timing.logged.stages import STAGES, UNEXPLAINED, Wait

_TEXT, _FLOAT, _INT = pa.string(), pa.float64(), pa.int64()
SEGMENT = pa.schema(
    {column.name: column.type for column in PER_RECORDING_COLUMNS}
    | {"unscored_reason": _TEXT, "warnings": _TEXT, "withheld": _TEXT}
)
_SPEAKER = pa.schema(
    {"segment_id": _TEXT, "speaker": _TEXT, "channel": _INT}
    | {one.name: _FLOAT for one in PER_SPEAKER_COLUMNS if isinstance(one, Score)}
    | {one.name: _FLOAT for one in SPEAKER_FIGURES}
    | {one.name: one.type for one in PER_SPEAKER_COLUMNS}
)
_EVENT = pa.schema(
    {
        "segment_id": _TEXT,
        "kind": _TEXT,
        "speaker": _TEXT,
        "start_time": _FLOAT,
        "end_time": _FLOAT,
        "percentile": _FLOAT,
        "surprise": _FLOAT,
        "channel": _INT,
        "category": _TEXT,
        "measure_s": _FLOAT,
        "severity": _FLOAT,
        "finding": _TEXT,
        "said_before": _TEXT,
        "said_after": _TEXT,
        "word_surprise": _FLOAT,
        "entry_surprise": _FLOAT,
        "word_finding": _TEXT,
    }
)
DIALOGUE_TABLE = "dialogue_stats"
DETAIL_TABLES = {
    "events": _EVENT,
    "speaker_scores": _SPEAKER,
    "floor": pa.schema(
        {"segment_id": _TEXT, "chance": _TEXT, "speaker": _TEXT}
        | dict.fromkeys(("start_time", "end_time"), _FLOAT)
        | dict.fromkeys(("outcome", "fault", "reason", "follows"), _TEXT)
        | {"latency_s": _FLOAT, "channel": _INT, "role": _TEXT}
    ),
    "turns": pa.schema(
        {"segment_id": _TEXT, "speaker": _TEXT}
        | dict.fromkeys(("prompt_end_s", "start_s", "end_s", "latency_s"), _FLOAT)
        | {"channel": _INT, "role": _TEXT}
        | {f"{one.name}_s": _FLOAT for one in STAGES}
        | {"logged_latency_s": _FLOAT, f"{UNEXPLAINED.name}_s": _FLOAT}
    ),
    "faults": pa.schema(
        {"segment_id": _TEXT, "fault": _TEXT}
        | dict.fromkeys(("start_time", "end_time", "measure_s", "severity"), _FLOAT)
        | dict.fromkeys(("sentence", "agent_said", "user_said", "speaker"), _TEXT)
        | {"channel": _INT, "longest_stage": _TEXT, "fault_id": _TEXT}
    ),
    DIALOGUE_TABLE: pa.schema(
        {"segment_id": _TEXT, DIALOGUE_S.name: _FLOAT}
        | {one.name: _FLOAT for one in DIALOGUE_FIGURES}
    ),
    "units": pa.schema(
        {
            "segment_id": _TEXT,
            "unit_id": _INT,
            "unit_type": _TEXT,
            "start_time": _FLOAT,
            "end_time": _FLOAT,
            "num_frames": _INT,
            "unit_nll": _FLOAT,
            "speaker": _INT,
            "partner": _INT,
            "detail": _TEXT,
        }
    ),
    "frame_scores": pa.schema(
        {
            "segment_id": _TEXT,
            "frame_idx": _INT,
            "time": _FLOAT,
            "nll": _FLOAT,
            "scoring_valid": pa.bool_(),
        }
    ),
}
SAMPLES_TABLE = "samples"
SAMPLES_ROW = pa.schema({one.name: one.type for one in SAMPLES})
"""For each row of `speaker_scores`, what quantiles over many recordings are taken from."""
_ITEM_TABLES = DETAIL_TABLES | {
    "segments": SEGMENT,
    "speaker_scores": pa.schema([*_SPEAKER, *SAMPLES_ROW]),
    "timelines": TIMELINE,
    "audio": pa.schema({"reference": _TEXT}),
    "marks": pa.schema({"is_matched": pa.bool_()}),
    "moments": pa.schema(
        {
            name: {str: _TEXT, int: _INT, float: _FLOAT}[kind]
            for name, kind in Moment.__annotations__.items()
        }
    ),
}
ITEM = pa.schema([(name, pa.list_(pa.struct(table))) for name, table in _ITEM_TABLES.items()])
"""An item is one recording or a pair, so each column lists the rows of one table."""


def _unit_row(scored: ScoredUnit, settings: ScoreSettings) -> Row:
    unit, utterance = scored.unit, scored.unit.utterance
    row: Row = {
        "unit_type": unit.unit_type,
        "start_time": unit.start_s,
        "end_time": unit.end_s,
        "num_frames": scored.n_frames,
        "unit_nll": scored.nll,
    }
    if utterance is None:
        return row | {"detail": "{}"}
    detail: dict[str, Any] = {
        "utterance_start_s": utterance.start_s,
        "utterance_end_s": utterance.end_s,
        "utterance_duration_s": utterance.duration_s,
        "merged_from_vad_islands": utterance.n_runs,
        "internal_gap_s": utterance.internal_gap_s,
        "utterance_merge_gap_s": settings.utterance_merge_gap_s,
        "utterance_merge_other_max_ratio": settings.utterance_merge_other_max_ratio,
        "boundary": unit.unit_type.removeprefix("utterance_"),
    }
    return row | {
        "speaker": utterance.speaker,
        "partner": 1 - utterance.speaker,
        "detail": json.dumps(detail),
    }


def _as_rows(columns: Mapping[str, NDArray[Any]]) -> list[Row]:
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def _or_none(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isnan(values), np.array(None), values)


def event_rows(segment_id: str, analysis: Analysis) -> list[Row]:
    """Return a call's rows of `events.csv`."""
    call, timing, events = analysis.conversation, analysis.timing, analysis.timing.events
    rows = _as_rows(
        {
            "segment_id": np.full(len(events), segment_id, object),
            "kind": np.array(KINDS)[events.category],
            "speaker": np.array(call.speakers)[events.channel],
            "start_time": events.start_ms / 1000,
            "end_time": events.end_ms / 1000,
            "percentile": timing.percentile.round(4),
            "surprise": timing.surprise.round(4),
            "channel": events.channel,
            "category": np.array([one.name.lower() for one in Category])[events.category],
            "measure_s": events.measure_ms / 1000,
            "severity": timing.severity.round(4),
            "word_surprise": _or_none(analysis.words.surprise.fit.round(4)),
            "entry_surprise": _or_none(analysis.words.surprise.entry.round(4)),
        }
    )
    findings = np.flatnonzero(timing.is_finding).tolist()
    for index in findings:
        action = timing.describe(index, call.speakers, analysis.rules.norms)
        rows[index]["finding"] = f"{clock(rows[index]['start_time'])} {action}"
    for index, last_words in analysis.words.findings.items():
        quote = printable(last_words) if call.quotable else None
        action = describe_entry(rows[index]["speaker"], quote)
        rows[index]["word_finding"] = f"{clock(events.onsets_ms[index] / 1000)} {action}"
    for index in {*findings, *analysis.words.findings}:
        rows[index]["said_before"], rows[index]["said_after"] = event_quotes(analysis, index)
    return rows


def _latency_s(reply: Reply) -> float | None:
    return reply.latency_ms / 1000 if reply.is_timed else None


def _floor_rows(segment_id: str, analysis: Analysis) -> list[Row]:
    call = analysis.conversation
    return [
        {
            "segment_id": segment_id,
            "chance": chance.kind.value,
            "speaker": call.speakers[chance.owner],
            "start_time": chance.start_ms / 1000,
            "end_time": chance.end_ms / 1000,
            "outcome": chance.verdict.outcome.value,
            "fault": chance.fault and chance.fault.name,
            "reason": chance.verdict.reason,
            "follows": chance.follows or None,
            "latency_s": chance.reply and _latency_s(chance.reply),
            "channel": chance.owner,
            "role": role_of(chance.owner, call.agent),
        }
        for chance in analysis.account.chances
    ]


def _stage_cells(wait: Wait | None) -> Row:
    if wait is None:
        return {}
    lengths_ms = {stage.name: ms for stage, ms in wait.parts_ms.items()}
    lengths_ms |= {} if wait.logged_ms is None else {"logged_latency": wait.logged_ms}
    return {f"{name}_s": ms / 1000 for name, ms in lengths_ms.items()}


def _turn_rows(segment_id: str, analysis: Analysis) -> list[Row]:
    return [
        {
            "segment_id": segment_id,
            "speaker": analysis.conversation.speakers[reply.channel],
            "prompt_end_s": reply.prompt_end_ms / 1000,
            "start_s": reply.start_ms / 1000,
            "end_s": reply.end_ms / 1000,
            "latency_s": _latency_s(reply),
            "channel": reply.channel,
            "role": role_of(reply.channel, analysis.conversation.agent),
            **_stage_cells(analysis.account.waits.get(reply)),
        }
        for reply in analysis.account.replies
    ]


def _fault_rows(segment_id: str, analysis: Analysis) -> list[Row]:
    call = analysis.conversation
    if (agent := call.agent) is None:
        return []
    return [
        {
            "segment_id": segment_id,
            "fault": fault.kind.name,
            "start_time": fault.start_ms / 1000,
            "end_time": fault.end_ms / 1000,
            "measure_s": fault.measure_s,
            "severity": round(fault.severity, 4),
            "sentence": f"{clock(fault.start_ms / 1000)} {fault.describe(*call.agent_and_user)}",
            "agent_said": fault_quote(call.quotable, fault, agent),
            "user_said": fault_quote(call.quotable, fault, 1 - agent),
            "speaker": call.speakers[agent],
            "channel": agent,
            "longest_stage": fault.cause and fault.cause.longest.name,
            "fault_id": FaultPlace(fault.kind.name, fault.start_ms, fault.end_ms).id_in(segment_id),
        }
        for fault in analysis.faults
    ]


def _dialogue_row(segment_id: str, judged: Judgement) -> Row:
    offsets_ms = np.concatenate([speaker.samples[OFFSETS.name] for speaker in judged.speakers])
    figures = pooled_alone(DIALOGUE_FIGURES, judged.scores, {OFFSETS.name: offsets_ms})
    return {"segment_id": segment_id, DIALOGUE_S.name: judged.scores[DIALOGUE_S.name], **figures}


def _frame_rows(segment_id: str, analysis: Analysis) -> list[Row]:
    nll = analysis.nll.joint
    return _as_rows(
        {
            "segment_id": np.full(len(nll), segment_id, object),
            "frame_idx": np.arange(len(nll)),
            "time": np.arange(len(nll)) / analysis.nll.frame_hz,
            "nll": _or_none(nll),
            "scoring_valid": analysis.is_scored_frame,
        }
    )


def item_rows(
    segment_id: str, judged: Judgement, with_frames: bool, audio: AudioReference | None = None
) -> dict[str, list[Row]]:
    """Return a conversation's rows, by column of `ITEM`. `audio` lets a report play it."""
    analysis = judged.analysis
    notes = {
        "unscored_reason": judged.unscored_reason,
        "warnings": "; ".join(judged.warnings),
        "withheld": judged.withheld_reason,
    }
    return {
        "segments": [{**judged.scores, **notes}],
        "units": [
            {"segment_id": segment_id, "unit_id": number} | _unit_row(unit, analysis.rules.settings)
            for number, unit in enumerate(analysis.dialog.units if analysis.dialog else ())
        ],
        "events": event_rows(segment_id, analysis),
        "floor": _floor_rows(segment_id, analysis),
        "turns": _turn_rows(segment_id, analysis),
        "faults": _fault_rows(segment_id, analysis),
        DIALOGUE_TABLE: [_dialogue_row(segment_id, judged)],
        "speaker_scores": [
            {"segment_id": segment_id, "speaker": speaker.name, "channel": channel}
            | {**speaker.scores, **{name: own.tolist() for name, own in speaker.samples.items()}}
            for channel, speaker in enumerate(judged.speakers)
        ],
        "timelines": [timeline_row(analysis)],
        "audio": [{"reference": audio and json.dumps(audio.to_json())}],
        "marks": [
            {"is_matched": mark in analysis.account.matched_marks}
            for mark in analysis.conversation.marks
        ],
        "moments": [moment._asdict() for moment in moments_of(segment_id, analysis)],
        "frame_scores": _frame_rows(segment_id, analysis) if with_frames else [],
    }
