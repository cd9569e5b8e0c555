"""Per-frame NLL of what really happened, under a model's predictions."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.timing import TimingModel
from turnnat_ray.scoring.dialog_nll import FrameNll
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.timing.labels import (
    NO_LABEL,
    frame_stride,
    native_targets,
    state_bits,
    state_labels,
)

# An LSTM's step costs little more for several windows than for one: its weights are read once.
BATCH_WINDOWS = 8

Owner = TypeVar("Owner")


class Window(NamedTuple):
    """Model frames [start, stop) are computed together; those from `first_kept` on count."""

    start: int
    first_kept: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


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
    """Over the states of [..., states, frames]."""
    highest = values.max(axis=-2, keepdims=True)
    shifted = values - highest
    return np.log(np.exp(shifted, out=shifted).sum(axis=-2)) + highest[..., 0, :]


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
            grid, total = logits.reshape(-1, 16, 16), _log_sum_exp(logits.T)
            index, (high, low) = np.arange(len(grid)), np.divmod(np.maximum(targets, 0), 16)
            joint = total - grid[index, high, low]
            given_own = np.array([grid[index, :, low].T, grid[index, high].T])
            by_speaker = total - _log_sum_exp(given_own)
        valid, unlabelled = self._valid[frames], np.float32("nan")
        return FrameNll(
            np.where(valid, joint, unlabelled),
            np.where(valid, by_speaker, unlabelled),
            self._frame_hz,
        )


def batches_by_length(
    pieces: Iterable[tuple[Owner, Window]], bucket_of: Callable[[int], float], size: int
) -> Iterator[list[tuple[Owner, Window]]]:
    """Batch the windows whose lengths share a bucket, which bounds the work spent on padding."""
    waiting: dict[float, list[tuple[Owner, Window]]] = defaultdict(list)
    for owner, window in pieces:
        waiting[bucket := bucket_of(window.length)].append((owner, window))
        if len(waiting[bucket]) == size:
            yield waiting.pop(bucket)
    yield from waiting.values()


def frame_nlls(
    model: TimingModel, activities: Sequence[Bools], settings: ScoreSettings
) -> list[FrameNll]:
    """Run the timing model over some recordings; `audio_inference` runs the others."""
    info, stride = model.info, frame_stride(model.info.frame_hz)
    lengths = [-(-activity.shape[1] // stride) for activity in activities]
    targets = [Targets(*one, info, settings) for one in zip(activities, lengths, strict=True)]
    pieces = [(n, window) for n, length in enumerate(lengths) for window in windows(length, info)]
    parts: list[dict[Window, FrameNll]] = [{} for _ in activities]
    for batch in batches_by_length(pieces, int.bit_length, BATCH_WINDOWS):
        heard = [activities[n][:, w.start * stride : w.stop * stride] for n, w in batch]
        for (n, window), logits in zip(batch, model.logits(heard), strict=True):
            kept = logits[window.first_kept - window.start :]
            parts[n][window] = targets[n].nll(kept, window.first_kept)
    return [FrameNll.joined([own[w] for w in sorted(own)], info.frame_hz) for own in parts]
