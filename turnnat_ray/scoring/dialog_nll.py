"""TurnNat's DialogNLL: from each frame's NLL, through units around utterances, to one score.

Times are float64 seconds computed exactly as the published scorer computes them: its rounding
noise gives some units an extra frame, and scores must agree with it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.activity import FRAME_HZ, downsample, fill, runs
from turnnat_ray.timing.labels import frame_stride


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


FALLBACK_REACH_S = 2.0


class FrameNll(NamedTuple):
    """The negative log-likelihood of each model frame, in nats; NaN where there is no label."""

    joint: Floats
    """[frames]: of both speakers' futures."""
    by_speaker: Floats
    """[2, frames]: of each speaker's own future, whatever the partner does."""
    frame_hz: float

    @classmethod
    def joined(cls, parts: Sequence["FrameNll"], frame_hz: float) -> "FrameNll":
        """Put consecutive parts, of which there may be none, end to end."""
        joint = [np.empty(0, np.float32), *(part.joint for part in parts)]
        by_speaker = [np.empty((2, 0), np.float32), *(part.by_speaker for part in parts)]
        return cls(np.concatenate(joint), np.concatenate(by_speaker, axis=1), frame_hz)


class ScoredUnit(NamedTuple):
    """A unit with the mean NLL of its scored frames."""

    unit: Unit
    n_frames: int
    nll: float


@dataclass(frozen=True)
class DialogScore:
    """DialogNLL and its parts. `tail_k` is how many of the worst units make the tail."""

    units: list[ScoredUnit]
    mean_nll: float
    tail_nll: float
    dialog_nll: float
    tail_k: int


def _fallback(
    nll: Floats, usable: Bools, activity: Bools, frame_hz: float, duration_s: float,
    settings: ScoreSettings,
) -> list[ScoredUnit]:  # fmt: skip
    changes = np.flatnonzero((activity[:, 1:] != activity[:, :-1]).any(axis=0)) + 1
    reach = round(FALLBACK_REACH_S * frame_hz)
    windows = np.stack([changes - reach, changes + reach + 1], axis=1)
    near = usable & fill(windows, len(nll))
    start_s = math.ceil(settings.context_s * frame_hz) / frame_hz
    if settings.boundary_fallback and near.sum() >= settings.min_unit_frames:
        frames = near
        covered = np.flatnonzero(fill(windows, len(nll))) / frame_hz
        unit = Unit("fallback_vad_boundaries", max(start_s, covered[0]), covered[-1] + 1 / frame_hz)
    elif usable.any():
        frames, unit = usable, Unit("fallback_all_valid", start_s, duration_s)
    else:
        return []
    return [ScoredUnit(unit, int(frames.sum()), float(nll[frames].mean()))]


def score_dialog(
    nll: Floats, frame_hz: float, activity: Bools, duration_s: float, settings: ScoreSettings
) -> DialogScore | None:
    """Pool per-frame NLL, NaN where a frame has no label; None if no frame can be scored."""
    usable = ~np.isnan(nll)
    usable[: math.ceil(settings.context_s * frame_hz)] = False
    at_model_rate = downsample(activity, frame_stride(frame_hz), settings.vad_downsample_threshold)
    if settings.unit_vad_rate == "model":
        whole_frames = at_model_rate[:, : activity.shape[1] // frame_stride(frame_hz)]
        units = find_units(whole_frames, frame_hz, duration_s, settings)
    else:
        units = find_units(activity, FRAME_HZ, duration_s, settings)

    scored = []
    for unit in units:
        frames = unit.frames(frame_hz)
        values = nll[frames][usable[frames]]
        if len(values) >= settings.min_unit_frames:
            scored.append(ScoredUnit(unit, len(values), float(values.sum() / len(values))))
    scored = scored or _fallback(nll, usable, at_model_rate, frame_hz, duration_s, settings)
    if not scored:
        return None

    worst_first = np.sort([unit.nll for unit in scored])[::-1]
    tail_k = max(1, math.ceil(settings.tail_gamma * len(scored)))
    mean_nll, tail_nll = float(worst_first.mean()), float(worst_first[:tail_k].mean())
    dialog_nll = settings.lambda_mean * mean_nll + (1 - settings.lambda_mean) * tail_nll
    return DialogScore(scored, mean_nll, tail_nll, dialog_nll, tail_k)
