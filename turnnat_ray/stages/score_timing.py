"""From one recording's activity to its events, its timing score and its speakers' figures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.engine.work import Row
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import KINDS, Category
from turnnat_ray.timing.figures import COUNTS, QUANTILES, RATES, SAMPLES, count_speaker
from turnnat_ray.timing.findings import FINDING_SEVERITY, describe, severity
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.stretch import Stretch
from turnnat_ray.timing.surprise import count_windows, pool

WORST_MOMENTS = 3
MIN_SCORED_S = 5
_TEXT, _FLOAT, _INT = pa.string(), pa.float64(), pa.int64()
TIMING_COLUMNS = {
    "timing_surprise": _FLOAT,
    "human_percentile": _FLOAT,
    "worst_window_surprise": _FLOAT,
    "worst_window_start_s": _FLOAT,
    "worst_window_end_s": _FLOAT,
    "judged_s": _FLOAT,
    "num_events": _INT,
    "num_findings": _INT,
    "worst_moment": _TEXT,
    "breakdown": _TEXT,
}
EVENTS = pa.schema(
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
    }
)
SPEAKER_SCORES = pa.schema(
    {"segment_id": _TEXT, "speaker": _TEXT, "channel": _INT}
    | dict.fromkeys(("nll", "timing_surprise", *QUANTILES, *RATES), _FLOAT)
    | {name: _INT if name.startswith("num_") else _FLOAT for name in ("num_findings", *COUNTS)}
)
SPEAKER_ROWS = pa.schema([*SPEAKER_SCORES, *((name, pa.list_(pa.int16())) for name in SAMPLES)])
"""With the samples from which the reducer takes quantiles over many recordings."""


class TimingRows(NamedTuple):
    segment: Row
    events: list[Row]
    speakers: list[Row]
    worst_moments: list[str]
    """The worst few events in words, even where they are too ordinary to be findings."""


def timing_rows(
    segment_id: str, stretch: Stretch, names: Sequence[str], norms: Norms
) -> TimingRows:
    events, first, stop = stretch.events, stretch.first, stretch.stop
    shares = norms.share_as_extreme(events)
    surprise, percentile = np.log(1 / shares), 100 * (1 - shares)
    severities = severity(events, surprise)
    is_finding = severities >= FINDING_SEVERITY
    findings = np.full(len(events), None, object)
    findings[is_finding] = describe(events[is_finding], percentile[is_finding], names, norms)
    worst_first = np.lexsort((-events.measure, -severities))
    worst_few = worst_first[percentile[worst_first] > 50][:WORST_MOMENTS]
    moments = describe(events[worst_few], percentile[worst_few], names, norms)

    segment: Row = {
        "worst_moment": moments[0] if moments else None,
        "judged_s": (stop - first) / FRAME_HZ,
        "num_events": len(events),
        "num_findings": int(is_finding.sum()),
        "breakdown": stretch.breakdown(names),
    }
    windows = pool(events, surprise, first, stop)
    if (score := windows.score()) is not None and stop >= MIN_SCORED_S * FRAME_HZ:
        worst = windows.surprise.argmax()
        segment |= {
            "timing_surprise": score,
            "human_percentile": norms.percentile_of(score, count_windows(first, stop)),
            "worst_window_surprise": windows.surprise[worst],
            "worst_window_start_s": round(windows.start_s[worst], 2),
            "worst_window_end_s": round(windows.end_s[worst], 2),
        }

    speakers = []
    for channel, name in enumerate(names):
        own, counted = events.channel == channel, count_speaker(stretch, channel)
        speakers.append(
            {
                "segment_id": segment_id,
                "speaker": name,
                "channel": channel,
                "timing_surprise": pool(events[own], surprise[own], first, stop).score(),
                "num_findings": int(is_finding[own].sum()),
                **counted.figures(),
                **counted.counts,
                **{sample: frames.tolist() for sample, frames in counted.samples.items()},
            }
        )

    columns = (
        np.full(len(events), segment_id, object),
        np.array(KINDS)[events.category],
        np.array(names)[events.channel],
        events.start / FRAME_HZ,
        events.end / FRAME_HZ,
        percentile.round(4),
        surprise.round(4),
        events.channel,
        np.array([category.name.lower() for category in Category])[events.category],
        events.measure / FRAME_HZ,
        severities.round(4),
        findings,
    )
    cells = zip(*(column.tolist() for column in columns), strict=True)
    event_rows = [dict(zip(EVENTS.names, row, strict=True)) for row in cells]
    return TimingRows(segment, event_rows, speakers, moments)
