"""A judged conversation, shrunk to what a report's timeline draws."""

import numpy as np
import pyarrow as pa

from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.quotes import worst_quotes
from turnnat_ray.timing.activity import FRAME_HZ, runs

MAX_TIMELINE_S = 2 * 3600
MAX_CURVE_POINTS = 12_000
CURVE_HZ = 12.5
CURVE_STEP_NATS = 0.1
NO_VALUE = 255

TIMELINE = pa.schema(
    {
        "start_s": pa.float64(),
        "end_s": pa.float64(),
        "judged_from_s": pa.float64(),
        "speech_frames": pa.list_(pa.list_(pa.int32())),
        "curve_hz": pa.float64(),
        "curve": pa.binary(),
        "worst_moments": pa.list_(pa.string()),
        "worst_quotes": pa.list_(pa.string()),
        "worst_event": pa.string(),
        "breakdown_kind": pa.string(),
    }
)


def timeline_row(analysis: Analysis) -> Row:
    """Return a row of `TIMELINE`; of a very long recording, the part near its worst window."""
    activity, timing, frame_hz = analysis.speech.activity, analysis.timing, analysis.nll.frame_hz
    duration_s = activity.shape[1] / FRAME_HZ
    centre_s = timing.worst_window.start_s if timing.worst_window else 0
    if analysis.faults:
        centre_s = max(analysis.faults, key=lambda fault: fault.severity).start_ms / 1000
    has_agent = analysis.conversation.agent is not None
    start_s = int(max(0, min(centre_s - MAX_TIMELINE_S / 2, duration_s - MAX_TIMELINE_S)))
    end_s = min(duration_s, start_s + MAX_TIMELINE_S)
    first = start_s * FRAME_HZ
    shown = analysis.nll.joint[round(start_s * frame_hz) : round(end_s * frame_hz)]
    stride = max(1, round(frame_hz / CURVE_HZ), -(-len(shown) // MAX_CURVE_POINTS))
    means = shown[: len(shown) // stride * stride].reshape(-1, stride).mean(axis=1)
    steps = np.nan_to_num(np.minimum(means / CURVE_STEP_NATS, NO_VALUE - 1), nan=NO_VALUE)
    return {
        "start_s": start_s,
        "end_s": end_s,
        "judged_from_s": analysis.conversation.score_from_s,
        "speech_frames": [
            (first + runs(channel[first : round(end_s * FRAME_HZ)])).ravel().tolist()
            for channel in activity
        ],
        "curve_hz": frame_hz / stride,
        "curve": np.rint(steps).astype(np.uint8).tobytes(),
        "worst_moments": analysis.worst_moments,
        "worst_quotes": worst_quotes(analysis),
        "worst_event": (
            timing.worst_moments[0].event if timing.worst_moments and not has_agent else None
        ),
        "breakdown_kind": timing.breakdown and timing.breakdown.kind.value,
    }
