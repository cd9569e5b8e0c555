"""Utterances, and the stretches before their edges over which NLL is pooled.

Times are float64 seconds computed exactly as the published scorer computes them: its rounding
noise gives some units an extra frame, and scores must agree with it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.activity import runs


@dataclass(slots=True)
class Utterance:
    """One speaker's runs of speech, merged across short pauses."""

    speaker: int
    start_s: float
    end_s: float
    duration_s: float
    n_runs: int = 1
    internal_gap_s: float = 0.0


@dataclass(frozen=True, slots=True)
class Unit:
    """A stretch of time over which DialogNLL averages the frames' NLL."""

    unit_type: str
    start_s: float
    end_s: float
    utterance: Utterance | None = None
    """None for a fallback unit."""

    def frames(self, frame_hz: float) -> slice:
        return slice(math.floor(self.start_s * frame_hz), math.ceil(self.end_s * frame_hz))


def utterances(activity: Bools, rate_hz: float, settings: ScoreSettings) -> Iterator[Utterance]:
    """Yield each speaker's utterances in [2, frames] activity, the first speaker's first."""
    for speaker in (0, 1):
        merged: list[Utterance] = []
        for start, end in runs(activity[speaker]).tolist():
            start_s, end_s = start / rate_hz, end / rate_hz
            if merged and (gap_s := start_s - merged[-1].end_s) <= settings.utterance_merge_gap_s:
                last = merged[-1]
                partner = activity[1 - speaker, Unit("", last.end_s, start_s).frames(rate_hz)]
                share = np.count_nonzero(partner) / len(partner)
                if share <= settings.utterance_merge_other_max_ratio:
                    last.end_s, last.duration_s = end_s, end_s - last.start_s
                    last.n_runs += 1
                    last.internal_gap_s += gap_s
                    continue
            merged.append(Utterance(speaker, start_s, end_s, (end - start) / rate_hz))
        yield from (one for one in merged if one.duration_s >= settings.min_utterance_s)


def find_units(
    activity: Bools, rate_hz: float, duration_s: float, settings: ScoreSettings
) -> list[Unit]:
    """Return the units of [2, frames] activity, clamped to the clip and in time order."""
    units: dict[tuple[float, float, str, int], Unit] = {}
    for utterance in utterances(activity, rate_hz, settings):
        start_s, end_s = utterance.start_s, utterance.end_s
        covered = []
        if settings.unit_mode != "spans":
            covered += [("utterance_start", start_s, start_s), ("utterance_end", end_s, end_s)]
        if settings.unit_mode != "boundaries":
            covered.append(("utterance_span", start_s, end_s))
        for unit_type, first_s, last_s in covered:
            low_s = max(0.0, first_s - settings.unit_pre_s)
            high_s = min(duration_s, last_s + settings.unit_post_s)
            if high_s > low_s:
                key = (round(low_s, 2), round(high_s, 2), unit_type, utterance.speaker)
                units.setdefault(key, Unit(unit_type, low_s, high_s, utterance))
    order = sorted(units, key=lambda key: (units[key].start_s, units[key].end_s, *key[2:]))
    return [units[key] for key in order]
