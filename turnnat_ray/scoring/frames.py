"""Per-frame NLL of what really happened, under a model's predictions."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.timing import TimingModel
from turnnat_ray.scoring.dialog import FrameNll
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.labels import (
    NO_LABEL,
    frame_stride,
    native_targets,
    state_bits,
    state_labels,
)


class Window(NamedTuple):
    """Model frames [start, stop) are computed together; those from `first_kept` on count."""

    start: int
    first_kept: int
    stop: int


def windows(n_frames: int, info: ModelInfo) -> Iterator[Window]:
    """Cover a recording so that each frame counts once and has heard what came before it."""
    size, context = round(info.window_s * info.frame_hz), round(info.context_s * info.frame_hz)
    first_kept = 0
    while first_kept < n_frames:
        start = max(0, first_kept - context)
        stop = min(n_frames, start + size)
        yield Window(start, first_kept, stop)
        first_kept = stop


def count_frames(info: ModelInfo, activity: Bools, duration_s: float) -> int:
    """Return how many frames the model gives a recording."""
    n_covering = -(-activity.shape[1] // frame_stride(info.frame_hz))
    if info.sample_rate is None:
        return n_covering
    return max(n_covering, math.ceil(round(duration_s * info.frame_hz, 6)))


def _log_sum_exp(values: Floats) -> Floats:
    """Over the last axis."""
    highest = values.max(axis=-1, keepdims=True)
    shifted = values - highest
    return np.log(np.einsum("...s->...", np.exp(shifted, out=shifted))) + highest[..., 0]


class Targets:
    """A whole recording's labels, so that no window's edge loses its last two seconds."""

    def __init__(
        self, activity: Bools, n_frames: int, info: ModelInfo, settings: ScoreSettings
    ) -> None:
        self._frame_hz = info.frame_hz
        self._reduce = np.sum if settings.head_reduction == "sum" else np.mean
        self._values: Floats | Ints
        if info.scheme == "native-soft":
            threshold = settings.vad_downsample_threshold
            self._values, self._valid = native_targets(activity, n_frames, threshold)
        else:
            states = state_labels(activity, info.frame_hz, n_frames, info.state_threshold)
            self._valid = states != NO_LABEL
            self._values = state_bits(states) if info.scheme == "shared-bits" else states

    def nll(self, logits: Floats, start: int) -> FrameNll:
        """Return the NLL of consecutive frames from `start`."""
        frames = slice(start, start + len(logits))
        targets = self._values[frames]
        if targets.ndim > 1:
            losses = np.logaddexp(0, logits) - logits * targets
            joint = self._reduce(losses, axis=1)
            by_speaker = self._reduce(losses.reshape(-1, 2, 4), axis=2).T
        else:
            # Channel 0 has the low four bits, so the axes are [frame, channel 1, channel 0].
            grid, total = logits.reshape(-1, 16, 16), _log_sum_exp(logits)
            index, (high, low) = np.arange(len(grid)), np.divmod(np.maximum(targets, 0), 16)
            joint = total - grid[index, high, low]
            by_speaker = total - _log_sum_exp(np.stack([grid[index, :, low], grid[index, high]]))
        valid, unlabelled = self._valid[frames], np.float32("nan")
        return FrameNll(
            np.where(valid, joint, unlabelled),
            np.where(valid, by_speaker, unlabelled),
            self._frame_hz,
        )


def frame_nll(model: TimingModel, activity: Bools, settings: ScoreSettings) -> FrameNll:
    """Run the timing model over one recording; `audio_inference` runs the others."""
    stride = frame_stride(model.info.frame_hz)
    n_frames = -(-activity.shape[1] // stride)
    targets = Targets(activity, n_frames, model.info, settings)
    parts = []
    for window in windows(n_frames, model.info):
        logits = model.logits(activity[:, window.start * stride : window.stop * stride])
        parts.append(targets.nll(logits[window.first_kept - window.start :], window.first_kept))
    return FrameNll.joined(parts, model.info.frame_hz)
