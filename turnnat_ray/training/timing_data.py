"""Chunks of speech activity for the timing model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.timing import STRIDE
from turnnat_ray.models.timing_info import TIMING_INFO
from turnnat_ray.timing.activity import FRAME_HZ, runs, window_means
from turnnat_ray.timing.labels import HORIZON_FRAMES, state_labels
from turnnat_ray.training.curation import curate
from turnnat_ray.training.timing_recipe import TimingRecipe

SMOOTH_FRAMES = FRAME_HZ


class Chunks(NamedTuple):
    """A batch of activity, with each frame's target state and its weight in the loss."""

    activity: Tensor
    labels: Tensor
    weights: Tensor


def _smooth_shift_edges(activity: Bools) -> Ints:
    """Return the edges of silences across which the floor passes, with no overlap near."""
    silences = runs(~(activity[0] | activity[1]))
    near = (-SMOOTH_FRAMES, 0)
    before = window_means(activity, np.maximum(silences[:, 0], SMOOTH_FRAMES), near)[..., 0]
    after = window_means(activity, silences[:, 1] + SMOOTH_FRAMES, near)[..., 0]
    passes = (before >= 0.9) & (before[::-1] == 0) & (after == 0) & (after[::-1] >= 0.5)
    return silences[passes.any(axis=0)].ravel()


def _n_model_frames(recipe: TimingRecipe) -> int:
    return round(recipe.chunk_seconds * TIMING_INFO.frame_hz)


def require_a_chunk(recipe: TimingRecipe, longest_s: float) -> None:
    """Raise if even a split's longest recording is too short to learn from."""
    needed_s = (_n_model_frames(recipe) * STRIDE + HORIZON_FRAMES) / FRAME_HZ
    if longest_s < needed_s:
        raise InputError(
            f"no recording has the {needed_s:g} s that a chunk and its labels need; "
            "lower chunk_seconds"
        )


class ActivityCorpus:
    """A corpus's activity in memory, a bit a frame: 45 kB for an hour of talk."""

    def __init__(self, recordings: Iterable[tuple[str, Bools]], recipe: TimingRecipe) -> None:
        self._recipe = recipe
        self._n_model_frames = _n_model_frames(recipe)
        self._n_frames = self._n_model_frames * STRIDE + HORIZON_FRAMES
        self._packed, n_starts = [], []
        for recording_id, activity in recordings:
            if recipe.curation:
                rng = np.random.default_rng(storage.seed_from(recipe.seed, recording_id))
                activity = curate(activity, recipe.curation, rng)
            if activity.shape[1] >= self._n_frames:
                self._packed.append(np.packbits(activity, axis=1))
                n_starts.append(activity.shape[1] - self._n_frames + 1)
        if not n_starts:
            require_a_chunk(recipe, longest_s=0)
        self._first_starts = np.r_[0, np.cumsum(n_starts)]

    def _chunk(self, position: int, swap: bool) -> Bools:
        index = np.searchsorted(self._first_starts, position, side="right") - 1
        byte, bit = divmod(position - self._first_starts[index], 8)
        bits = np.unpackbits(self._packed[index][:, byte : byte + self._n_frames // 8 + 2], axis=1)
        return bits[:: -1 if swap else 1, bit : bit + self._n_frames].astype(bool)

    def batch(self, number: int) -> Chunks:
        """Draw a global batch from its number alone, whoever asks and whenever."""
        rng = np.random.default_rng(storage.seed_from(self._recipe.seed, number))
        size = self._recipe.batch_size
        positions, swaps = rng.integers(self._first_starts[-1], size=size), rng.random(size) < 0.5
        activity = np.stack([self._chunk(*draw) for draw in zip(positions, swaps, strict=True)])
        labels = [state_labels(one, TIMING_INFO.frame_hz, self._n_model_frames) for one in activity]
        return Chunks(
            torch.from_numpy(activity[:, :, :-HORIZON_FRAMES]),
            torch.from_numpy(np.stack(labels)),
            torch.from_numpy(np.stack([self._weights(one) for one in activity])),
        )

    def _weights(self, activity: Bools) -> Floats:
        now = STRIDE * np.arange(1, self._n_model_frames + 1)

        def ahead(events: Ints) -> Bools:
            return np.searchsorted(events, now + HORIZON_FRAMES) > np.searchsorted(events, now)

        weights = np.ones(len(now), np.float32)
        weights[ahead(np.flatnonzero(np.diff(activity).any(axis=0)) + 1)] = (
            self._recipe.event_weight_alpha
        )
        weights[ahead(_smooth_shift_edges(activity))] *= self._recipe.shift_weight
        return weights
