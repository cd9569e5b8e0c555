"""dGSLM's statistics of a dialogue, and the signed floor-transfer offset."""

from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail, Quantile, Rate, Sample, per_minute
from turnnat_ray.scoring.measures.latency import latencies_ms
from turnnat_ray.timing.segments import Segments

LENGTH_STEP = 1.05
"""Pooled lengths are rounded to powers of this, which keeps their histograms small."""


def _dialogue_s(analysis: Analysis) -> float:
    end_s = min(analysis.speech.duration_s, analysis.account.until_s)
    return max(0, end_s - analysis.conversation.score_from_s)


DIALOGUE_S = Detail("dialogue_s", pa.float64(), _dialogue_s)


class DialogueMeasures(NamedTuple):
    """The measures of one of dGSLM's four kinds of segment."""

    number: Rate
    seconds: Rate
    lengths: Sample


def _part(kind: str, label: str, meaning: str) -> DialogueMeasures:
    def segments(analysis: Analysis) -> Segments:
        found: Segments = getattr(analysis.dialogue, f"{kind}s")
        return found

    def rounded_ms(analysis: Analysis, channel: int) -> Ints:
        found = segments(analysis)
        steps = np.rint(np.log(found.lengths_ms[found.channels == channel]) / np.log(LENGTH_STEP))
        return np.rint(LENGTH_STEP**steps).astype(np.int64)

    def rate(name: str, label: str, meaning: str, unit: str, total: Detail) -> Rate:
        return Rate(
            name,
            label,
            meaning,
            unit=unit,
            digits=1,
            counts=(total, DIALOGUE_S),
            formula=per_minute,
            shown_in=("dialogue",),
            rests_on=("dialogue",),
        )

    count = Detail(f"num_dialogue_{kind}s", pa.int64(), lambda a: len(segments(a).channels))
    seconds = Detail(
        f"dialogue_{kind}_s", pa.float64(), lambda a: int(segments(a).lengths_ms.sum()) / 1000
    )
    return DialogueMeasures(
        rate(f"{kind}s_per_min", f"{label}s", meaning, "/min", count),
        rate(f"{kind}_s_per_min", f"{label} time", "Their seconds a minute.", " s/min", seconds),
        Sample(f"dialogue_{kind}_ms", rounded_ms),
    )


DIALOGUE_MEASURES = {
    kind: _part(kind, label, meaning)
    for kind, label, meaning in (
        ("ipu", "IPU", "Inter-pausal units: a channel's speech between silences of over 0.2 s."),
        ("pause", "Pause", "Silences of both, within one speaker's talk."),
        ("gap", "Gap", "Silences of both, between two speakers."),
        ("overlap", "Overlap", "Stretches in which both speak."),
    )
}
DIALOGUE_RATES = [
    *(one.number for one in DIALOGUE_MEASURES.values()),
    *(one.seconds for one in DIALOGUE_MEASURES.values()),
]

OFFSETS = Sample("fto_ms", latencies_ms)
OFFSET_QUANTILES = [
    Quantile(
        f"fto_p{percent}_s",
        f"FTO p{percent}",
        f"{percent}% of turns start sooner than this after the partner's end; negative in overlap.",
        unit=" s",
        sample=OFFSETS,
        share=percent / 100,
        shown_in=("dialogue",),
        rests_on=("dialogue", "latency"),
    )
    for percent in (10, 50, 90)
]

DIALOGUE_FIGURES: list[Rate | Quantile] = [*DIALOGUE_RATES, *OFFSET_QUANTILES]

DECLARED = (DIALOGUE_S, *chain(*DIALOGUE_MEASURES.values()), *OFFSET_QUANTILES)
