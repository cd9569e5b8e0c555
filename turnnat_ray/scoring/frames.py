"""Per-frame NLL of what really happened, under a model's predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.models.base import Batch, FvadModel
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.labels import NO_LABEL, frame_stride, native_targets, state_labels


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


class Targets:
    """A whole recording's labels, so that no window's edge loses its last two seconds."""

    def __init__(
        self, activity: Bools, n_frames: int, info: ModelInfo, settings: ScoreSettings
    ) -> None:
        self._reduce = torch.sum if settings.head_reduction == "sum" else torch.mean
        if info.scheme == "shared-binary":
            states = state_labels(activity, info.frame_hz, n_frames)
            self.values, self.valid = torch.from_numpy(states), states != NO_LABEL
        else:
            soft, self.valid = native_targets(activity, n_frames, settings.vad_downsample_threshold)
            self.values = torch.from_numpy(soft)

    def nll(self, logits: Tensor, start: int) -> Floats:
        """Return the NLL of consecutive frames from `start`, NaN where there is no label."""
        frames = slice(start, start + len(logits))
        logits, targets = logits.float().cpu(), self.values[frames]
        if targets.is_floating_point():
            losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
            losses = self._reduce(losses, dim=1)
        else:
            losses = functional.cross_entropy(
                logits, targets, ignore_index=NO_LABEL, reduction="none"
            )
        return np.where(self.valid[frames], losses.numpy(), np.float32("nan"))


@torch.inference_mode()
def frame_nll(model: FvadModel, activity: Bools, settings: ScoreSettings) -> Floats:
    """Return one NLL per model frame, in nats."""
    stride = frame_stride(model.info.frame_hz)
    n_frames = -(-activity.shape[1] // stride)
    targets = Targets(activity, n_frames, model.info, settings)
    nll = np.empty(n_frames, np.float32)
    for window in windows(n_frames, model.info):
        heard = torch.from_numpy(activity[None, :, window.start * stride : window.stop * stride])
        logits = model(Batch(heard))[0, window.first_kept - window.start :]
        nll[window.first_kept : window.stop] = targets.nll(logits, window.first_kept)
    return nll
