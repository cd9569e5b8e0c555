"""A judged conversation, shrunk to what a report's timeline draws."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.moments import printable
from turnnat_ray.timing.activity import FRAME_HZ, runs
from turnnat_ray.timing.segments import Segments

MAX_TIMELINE_S = 2 * 3600
MAX_CURVE_POINTS = 12_000
CURVE_HZ = 12.5
CURVE_STEP_NATS = 0.1
NO_VALUE = 255
CAPTION_GAP_MS, CAPTION_MS = 400, 4000


class Caption(NamedTuple):
    """Words that one speaker says in one go."""

    channel: int
    start_s: float
    end_s: float
    text: str


_CAPTION = pa.struct(
    {"channel": pa.int8(), "start_s": pa.float64(), "end_s": pa.float64(), "text": pa.string()}
)


class StageMark(NamedTuple):
    """A stage's part of a wait."""

    stage: str
    start_s: float
    end_s: float


_STAGE_MARK = pa.struct({"stage": pa.string(), "start_s": pa.float64(), "end_s": pa.float64()})
TIMELINE = pa.schema(
    {
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "judged_from_s": pa.float64(),
        "speech_frames": pa.list_(pa.list_(pa.int32())),
        "phrases": pa.list_(_CAPTION),
        "stages": pa.list_(_STAGE_MARK),
        "curve_hz": pa.float64(),
        "curve": pa.binary(),
        "breakdown_kind": pa.string(),
    }
)


def speech_frames(activity: Bools, start_s: int, end_s: float) -> list[list[int]]:
    """Return, per channel, the start and the end of each run of speech, in turn."""
    first, last = start_s * FRAME_HZ, round(end_s * FRAME_HZ)
    return [(first + runs(channel[first:last])).ravel().tolist() for channel in activity]


def captions(words: Segments | None, start_s: float, end_s: float) -> list[Caption]:
    """Join a stretch's words into lines that can be read, in order of start."""
    if words is None:
        return []
    joined: list[tuple[int, list[int], list[str]]] = []
    latest: dict[int, tuple[list[int], list[str]]] = {}
    spans = zip(words.channels.tolist(), words.spans_ms.tolist(), words.texts, strict=True)
    for channel, (from_ms, to_ms), text in spans:
        if not text or to_ms < 1000 * start_s or from_ms > 1000 * end_s:
            continue
        span_ms, said = latest.get(channel, ([], []))
        if not said or from_ms - span_ms[1] > CAPTION_GAP_MS or from_ms - span_ms[0] > CAPTION_MS:
            span_ms, said = latest[channel] = [from_ms, to_ms], []
            joined.append((channel, span_ms, said))
        span_ms[1] = max(span_ms[1], to_ms)
        said.append(text)
    return [
        Caption(channel, from_ms / 1000, to_ms / 1000, printable(" ".join(said)) or "")
        for channel, (from_ms, to_ms), said in joined
    ]


def _stage_marks(analysis: Analysis) -> list[StageMark]:
    """Return the stages of the waits for replies, and of the other waits that are faults."""
    waits = analysis.account.waits
    others = (
        fault.cause
        for fault in analysis.faults
        if fault.cause and not any(r.prompt_end_ms <= fault.start_ms < r.start_ms for r in waits)
    )
    spans = sorted(span for wait in (*waits.values(), *others) for span in wait.spans)
    return [StageMark(stage.name, first / 1000, last / 1000) for first, last, stage in spans]


def timeline_row(analysis: Analysis) -> Row:
    """Return a row of `TIMELINE`; of a very long recording, the part near its worst window."""
    activity, timing, frame_hz = analysis.speech.activity, analysis.timing, analysis.nll.frame_hz
    duration_s = activity.shape[1] / FRAME_HZ
    centre_s = timing.worst_window.start_s if timing.worst_window else 0
    if analysis.faults:
        centre_s = max(analysis.faults, key=lambda fault: fault.severity).start_ms / 1000
    start_s = int(max(0, min(centre_s - MAX_TIMELINE_S / 2, duration_s - MAX_TIMELINE_S)))
    end_s = min(duration_s, start_s + MAX_TIMELINE_S)
    shown = analysis.nll.joint[round(start_s * frame_hz) : round(end_s * frame_hz)]
    stride = max(1, round(frame_hz / CURVE_HZ), -(-len(shown) // MAX_CURVE_POINTS))
    means = shown[: len(shown) // stride * stride].reshape(-1, stride).mean(axis=1)
    steps = np.nan_to_num(np.minimum(means / CURVE_STEP_NATS, NO_VALUE - 1), nan=NO_VALUE)
    return {
        "start_s": start_s,
        "end_s": end_s,
        "judged_from_s": analysis.conversation.score_from_s,
        "speech_frames": speech_frames(activity, start_s, end_s),
        "phrases": [
            one._asdict() for one in captions(analysis.conversation.quotable, start_s, end_s)
        ],
        "stages": [
            one._asdict() for one in _stage_marks(analysis) if start_s <= one.start_s < end_s
        ],
        "curve_hz": frame_hz / stride,
        "curve": np.rint(steps).astype(np.uint8).tobytes(),
        "breakdown_kind": analysis.breakdown and analysis.breakdown.kind.value,
    }
