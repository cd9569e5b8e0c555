"""Per-frame NLL of what really happened, under a model's predictions."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from turnnat_ray.arrays import Bools
from turnnat_ray.models.base import Batch, FvadModel
from turnnat_ray.models.info import ModelInfo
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


class Targets:
    """A whole recording's labels, so that no window's edge loses its last two seconds."""

    def __init__(
        self, activity: Bools, n_frames: int, info: ModelInfo, settings: ScoreSettings
    ) -> None:
        self._frame_hz = info.frame_hz
        self._reduce = torch.sum if settings.head_reduction == "sum" else torch.mean
        if info.scheme == "native-soft":
            soft, self.valid = native_targets(activity, n_frames, settings.vad_downsample_threshold)
            self.values = torch.from_numpy(soft)
        else:
            states = state_labels(activity, info.frame_hz, n_frames, info.state_threshold)
            self.valid = states != NO_LABEL
            as_bits = info.scheme == "shared-bits"
            self.values = torch.from_numpy(state_bits(states) if as_bits else states)

    def nll(self, logits: Tensor, start: int) -> FrameNll:
        """Return the NLL of consecutive frames from `start`."""
        frames = slice(start, start + len(logits))
        logits, targets = logits.float().cpu(), self.values[frames]
        if targets.is_floating_point():
            losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            joint = self._reduce(losses, dim=1)
            by_speaker = self._reduce(losses.view(-1, 2, 4), dim=2).T
        else:
            # Channel 0 has the low four bits, so the axes are [frame, channel 1, channel 0].
            grid = logits.log_softmax(dim=1).view(-1, 16, 16)
            index, states = torch.arange(len(grid)), targets.clamp(min=0)
            high, low = states // 16, states % 16
            joint = -grid[index, high, low]
            by_speaker = -torch.stack([grid[index, :, low], grid[index, high]]).logsumexp(dim=2)
        valid, unlabelled = self.valid[frames], np.float32("nan")
        return FrameNll(
            np.where(valid, joint.numpy(), unlabelled),
            np.where(valid, by_speaker.numpy(), unlabelled),
            self._frame_hz,
        )


@contextmanager
def _one_thread() -> Iterator[None]:
    """A small model gains nothing from more, and they spin while another program has a core."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


@_one_thread()
def frame_nll(model: FvadModel, activity: Bools, settings: ScoreSettings) -> FrameNll:
    """Run a model that needs no audio over one recording; `audio_inference` runs the others."""
    stride = frame_stride(model.info.frame_hz)
    n_frames = -(-activity.shape[1] // stride)
    targets = Targets(activity, n_frames, model.info, settings)
    parts = []
    for window in windows(n_frames, model.info):
        heard = torch.from_numpy(activity[None, :, window.start * stride : window.stop * stride])
        logits = model.predict(Batch(heard))[0, window.first_kept - window.start :]
        parts.append(targets.nll(logits, window.first_kept))
    return FrameNll.joined(parts, model.info.frame_hz)
