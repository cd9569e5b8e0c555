"""Training the timing model on chunks of speech activity.

Transcripts leave out laughter and noise, so long silences look common, and real talk has its
own interruptions and runs of backchannels. A model trained on it as it is finds none of them
surprising. Curation only shortens and removes; the model never sees a perturbed clip.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.timing import N_FEATURES, STRIDE, TIMING_FORMAT, TIMING_INFO, features
from turnnat_ray.timing.activity import FRAME_HZ, fill, runs, window_means
from turnnat_ray.timing.labels import HORIZON_FRAMES, N_STATES, state_labels
from turnnat_ray.training.loop import DistributedContext, SteppedTask
from turnnat_ray.training.recipe import Curation, TimingRecipe

MAX_BACKCHANNEL_FRAMES = FRAME_HZ


def _thin_backchannels(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    """Drop backchannels that closely follow the listener's last sound, and some others."""
    thinned = activity.copy()
    for listener in (0, 1):
        starts, ends = runs(activity[listener]).T
        partner = np.r_[0, np.cumsum(activity[1 - listener])]
        under_partner = 2 * (partner[ends] - partner[starts]) >= ends - starts
        is_backchannel = under_partner & (ends - starts <= MAX_BACKCHANNEL_FRAMES)
        silence_before = starts - np.r_[-np.inf, ends[:-1]][: len(starts)]
        crowded = silence_before < curation.min_backchannel_spacing_s * FRAME_HZ
        dropped = is_backchannel & (
            crowded | (rng.random(len(starts)) < curation.backchannel_dropout)
        )
        thinned[listener] &= ~fill(np.stack([starts, ends], axis=1)[dropped], activity.shape[1])
    return thinned


def _shorten_silences(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    starts, ends = runs(~(activity[0] | activity[1])).T
    inner = (starts > 0) & (ends < activity.shape[1])
    starts, ends = starts[inner], ends[inner]
    is_pause = (activity[:, starts - 1] & activity[:, ends]).any(axis=0)
    limits = FRAME_HZ * np.where(is_pause, curation.max_pause_s, curation.max_gap_s)
    kept = rng.uniform(np.minimum(limits, curation.min_shortened_s * FRAME_HZ), limits).astype(int)
    cuts = np.stack([starts + kept, ends], axis=1)[ends - starts > limits]
    return activity[:, ~fill(cuts, activity.shape[1])]


def curate(activity: Bools, curation: Curation, rng: np.random.Generator) -> Bools:
    """Return [2, frames] activity with backchannels thinned and long silences shortened."""
    return _shorten_silences(_thin_backchannels(activity, curation, rng), curation, rng)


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


class TimingNetwork(nn.Module):
    """The timing model's weights while they learn. `TimingModel` runs the file that it writes."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(N_FEATURES, hidden_size, batch_first=True)
        self.head = nn.Linear(hidden_size, N_STATES)

    def forward(self, activity: Tensor) -> Tensor:
        """Map [clips, 2, T] activity to [clips, ceil(T/4), 256] logits."""
        hidden, _ = self.lstm(
            torch.from_numpy(features(activity.cpu().numpy())).to(activity.device)
        )
        return self.head(hidden)

    def to_safetensors(self, global_step: int) -> bytes:
        # One key, because safetensors writes several in random order and hashes would differ.
        about = json.dumps({"format": TIMING_FORMAT, "global_step": global_step})
        return safetensors.torch.save(self.state_dict(), {"turnnat": about})


class _Objective(nn.Module):
    def __init__(self, model: TimingNetwork, own_rows: slice) -> None:
        super().__init__()
        self.model, self._own_rows = model, own_rows

    def forward(self, chunks: Chunks) -> Tensor:
        activity, labels, weights = (part[self._own_rows] for part in chunks)
        logits = self.model(activity).flatten(0, 1)
        nll = nn.functional.cross_entropy(logits, labels.flatten(), reduction="none")
        n_right = (logits.argmax(dim=1) == labels.flatten()).sum()
        n_frames = chunks.labels.numel()
        loss = (nll * weights.flatten()).sum() / chunks.weights.sum()
        return torch.stack([loss, nll.sum() / n_frames, n_right / n_frames])


class TimingTask(SteppedTask):
    """Learns the next two seconds of activity from chunks of it."""

    weights_file = "checkpoints/timing.safetensors"
    metrics = ("loss", "fvad_nll", "acc")

    def __init__(
        self, recipe: TimingRecipe, corpora: dict[str, ActivityCorpus], context: DistributedContext
    ) -> None:
        torch.manual_seed(recipe.seed)
        self._timing = TimingNetwork(recipe.hidden_size)
        objective = _Objective(self._timing, slice(context.rank, None, context.world_size))
        super().__init__(recipe, corpora, context, self._timing, objective)

    def weights_bytes(self, step: int) -> bytes:
        return self._timing.to_safetensors(step)
