"""From frame NLL to MeanNLL, TailNLL and DialogNLL."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.scoring.units import Unit, find_units
from turnnat_ray.timing.activity import FRAME_HZ, downsample, fill
from turnnat_ray.timing.labels import frame_stride

FALLBACK_REACH_S = 2.0


class FrameNll(NamedTuple):
    """In nats per model frame; NaN where there is no label."""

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
