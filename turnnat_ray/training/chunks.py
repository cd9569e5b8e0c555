"""Chunks of audio and their labels. Activity is held in memory; audio is read as needed."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.source import AudioSource, read_excerpt
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.dialog_nll import find_units
from turnnat_ray.scoring.frames import count_frames
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.labels import (
    CONTEXT_FRAMES,
    Signals,
    frame_stride,
    native_targets,
    signal_labels,
    state_bits,
    state_labels,
)
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.caches import read_features, read_signals

LOOK_AHEAD_FRAMES = 128

Chunk = dict[str, NDArray[Any]]
"""`activity`, `waveform` or `features`, a target per task, and per model frame: `real` (not
padding) and `weight` (in the FVAD loss; 0 without a label)."""


class TrainingRecording(NamedTuple):
    """A recording's audio and its [2, frames] activity, from which chunks are cut."""

    id: str
    source: AudioSource
    activity: Bools
    duration_s: float


class _Held(NamedTuple):
    id: str
    source: AudioSource
    bits: NDArray[np.uint8]
    n_activity_frames: int
    n_frames: int

    def activity(self, start: int, stop: int) -> Bools:
        """Return 50 Hz frames [start, stop), fewer where the recording ends first."""
        stop = min(stop, self.n_activity_frames)
        bits = np.unpackbits(self.bits[:, start // 8 : stop // 8 + 1], axis=1)
        return bits[:, start % 8 :][:, : max(0, stop - start)].astype(bool)


def _padded(values: NDArray[Any], n_rows: int) -> NDArray[Any]:
    return np.pad(values, [(0, n_rows - len(values)), *[(0, 0)] * (values.ndim - 1)])


class Chunking(NamedTuple):
    """How recordings are cut. Training chunks overlap by half, and a last chunk is padded."""

    size_frames: int
    hop_frames: int

    @classmethod
    def of(cls, recipe: AudioRecipe, frame_hz: float, for_training: bool) -> "Chunking":
        chunk_s = (not for_training and recipe.eval_chunk_seconds) or recipe.chunk_seconds
        size = round(chunk_s * frame_hz)
        return cls(size, size // 2 if for_training else size)

    def n_chunks(self, n_frames: int) -> int:
        return 1 + max(0, -(-(n_frames - self.size_frames) // self.hop_frames))


class ChunkCorpus:
    """A split's chunks, by number."""

    def __init__(
        self,
        conversations: Iterable[TrainingRecording],
        recipe: AudioRecipe,
        info: ModelInfo,
        for_training: bool,
    ) -> None:
        self._recipe, self._info, self._units = recipe, info, recipe.event_units()
        self._stride = frame_stride(info.frame_hz)
        self._size, self._hop = chunking = Chunking.of(recipe, info.frame_hz, for_training)
        self._held = [
            _Held(
                one.id,
                one.source,
                np.packbits(one.activity, axis=1),
                one.activity.shape[1],
                count_frames(info, one.activity, one.duration_s),
            )
            for one in conversations
        ]
        counts = [chunking.n_chunks(one.n_frames) for one in self._held]
        self._first_chunks = np.r_[0, np.cumsum(counts)]

    def __len__(self) -> int:
        return int(self._first_chunks[-1])

    def _signals(self, held: _Held, start: int) -> Signals:
        if folder := self._recipe.signal_label_cache_dir:
            signals, first = read_signals(folder, held.id), 0
        else:
            first, last = max(0, start - CONTEXT_FRAMES), start + self._size + CONTEXT_FRAMES
            signals = signal_labels(held.activity(first * self._stride, last * self._stride))
        return {
            name: _padded(values[start - first :][: self._size], self._size).astype(np.float32)
            for name, values in signals.items()
        }

    def _fvad_targets(self, activity: Bools) -> NDArray[Any]:
        if self._info.scheme == "native-soft":
            return native_targets(activity, activity.shape[1] // self._stride)[0][: self._size]
        states = state_labels(activity, self._info.frame_hz, self._size, self._info.state_threshold)
        return state_bits(states) if self._info.scheme == "shared-bits" else states

    def _weights(self, activity: Bools, n_real: int) -> Floats:
        frame_hz, weights = self._info.frame_hz, np.ones(self._size, np.float32)
        if self._recipe.event_weight_alpha != 1:
            for unit in find_units(activity, FRAME_HZ, n_real / frame_hz, self._units):
                weights[unit.frames(frame_hz)] = self._recipe.event_weight_alpha
        weights[: math.ceil(self._recipe.context_seconds * frame_hz)] = weights[n_real:] = 0
        return weights

    def _heard(self, held: _Held, start: int) -> Chunk:
        stop, info = start + self._size, self._info
        if info.mimi and (folder := self._recipe.mimi_feature_root):
            return {"features": read_features(folder, held.id, start, stop)}
        samples = (frame * info.samples_per_frame for frame in (start, stop))
        return {"waveform": read_excerpt(held.source, info.sample_rate or 0, *samples)}

    def __getitem__(self, number: int) -> Chunk:
        index = int(np.searchsorted(self._first_chunks, number, side="right")) - 1
        held, start = self._held[index], int(number - self._first_chunks[index]) * self._hop
        n_real, n_heard = min(self._size, held.n_frames - start), self._size * self._stride
        n_read, first = n_heard + LOOK_AHEAD_FRAMES, start * self._stride
        activity = _padded(held.activity(first, first + n_read).T, n_read).T
        chunk = self._heard(held, start) | {
            "activity": activity[:, :n_heard],
            "real": np.arange(self._size) < n_real,
            "weight": self._weights(activity, n_real),
            "fvad": self._fvad_targets(activity),
        }
        if self._recipe.dualturn_losses == "all":
            signals = self._signals(held, start)
            fvad, labelled = signals.pop("fvad"), signals.pop("fvad_mask")
            chunk |= signals
            if self._info.scheme == "native-soft":
                chunk |= {"fvad": fvad, "weight": chunk["weight"] * labelled}
        elif "vad" in self._recipe.loss_weights:
            chunk["vad"] = chunk["activity"].T.astype(np.float32)
        return chunk
