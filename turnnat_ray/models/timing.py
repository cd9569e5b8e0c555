"""The built-in model: a small LSTM that sees only who is speaking."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import safetensors.numpy

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.lstm import Lstm
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.timing.labels import N_STATES, frame_stride

TIMING_FORMAT = "turnnat-timing-v1"
BUILT_IN_WEIGHTS = str(storage.ASSETS / "timing.safetensors")
TIMING_INFO = ModelInfo("timing", "timing", 12.5, "shared-binary", window_s=300, context_s=24)


def _about(checkpoint: str) -> dict[str, Any]:
    with storage.open_read(storage.absolute(checkpoint)) as stream:
        n_header_bytes = int.from_bytes(stream.read(8), "little")
        try:
            header = json.loads(stream.read(min(n_header_bytes, 1 << 20)))
            return json.loads(header["__metadata__"]["turnnat"])
        except (ValueError, KeyError, TypeError):
            return {}


def is_timing_file(checkpoint: str) -> bool:
    """Tell whether a checkpoint holds a timing model."""
    return storage.suffix(checkpoint) == ".safetensors" and bool(_about(checkpoint))


def describe_timing(checkpoint: str | None) -> ModelInfo:
    """Describe a trained file, or the built-in weights."""
    if checkpoint is None:
        return replace(
            TIMING_INFO, name="timing (built in)", sha256=storage.sha256(BUILT_IN_WEIGHTS)
        )
    about = _about(checkpoint)
    if about.get("format") != TIMING_FORMAT:
        raise InputError(f"{checkpoint} is not a timing model in the format {TIMING_FORMAT}")
    return replace(
        TIMING_INFO,
        name=f"timing ({storage.stem(checkpoint)})",
        checkpoint=storage.absolute(checkpoint),
        sha256=storage.sha256(checkpoint),
        global_step=about["global_step"],
    )


STRIDE = frame_stride(TIMING_INFO.frame_hz)
N_FEATURES = 2 * (STRIDE + 1)
# Training chunks hold no longer run, so the model must never be shown one.
MAX_RUN_FRAMES = 1000


def features(activity: Bools) -> Floats:
    """Map [clips, 2, T] activity to [clips, ceil(T/4), 10].

    Per channel: the frame's four activity values, and the log of the current run's length.
    """
    n_clips, _, n_frames = activity.shape
    padded = np.zeros((n_clips, 2, n_frames + -n_frames % STRIDE), bool)
    padded[..., :n_frames] = activity
    index = np.arange(padded.shape[2], dtype=np.int32)
    run_starts = np.maximum.accumulate(index * (padded != np.roll(padded, 1, axis=2)), axis=2)
    run_frames = np.minimum((index - run_starts)[..., STRIDE - 1 :: STRIDE] + 1, MAX_RUN_FRAMES)
    found = np.empty((n_clips, run_frames.shape[2], 2, STRIDE + 1), np.float32)
    by_channel = found.swapaxes(1, 2)
    by_channel[..., :STRIDE] = 2 * padded.reshape(n_clips, 2, -1, STRIDE).view(np.int8) - 1
    by_channel[..., STRIDE] = np.log(run_frames, dtype=np.float32) / 3 - 1
    return found.reshape(n_clips, -1, N_FEATURES)


def _weight_shapes(hidden_size: int) -> dict[str, tuple[int, ...]]:
    return {
        "lstm.weight_ih_l0": (4 * hidden_size, N_FEATURES),
        "lstm.weight_hh_l0": (4 * hidden_size, hidden_size),
        "lstm.bias_ih_l0": (4 * hidden_size,),
        "lstm.bias_hh_l0": (4 * hidden_size,),
        "head.weight": (N_STATES, hidden_size),
        "head.bias": (N_STATES,),
    }


def _read_weights(location: str) -> dict[str, Floats]:
    try:
        weights = safetensors.numpy.load(storage.read_bytes(location))
        expected = _weight_shapes(weights["head.weight"].shape[-1])
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{location} is not a whole timing model: {error}") from None
    shapes = {name: weight.shape for name, weight in weights.items()}
    if unfit := shapes.items() ^ expected.items():
        raise InputError(f"{location} is not a whole timing model: {min(unfit)[0]} does not fit")
    return weights


class TimingModel:
    """Predicts future voice activity from past activity alone."""

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        weights = _read_weights(info.checkpoint or BUILT_IN_WEIGHTS)
        self._lstm = Lstm(weights, "lstm.{}_l0")
        self._head = weights["head.weight"], weights["head.bias"][:, None]

    def logits(self, clips: Sequence[Bools]) -> Iterator[Floats]:
        """Map each [2, T] activity to [ceil(T/4), 256], whatever the others are."""
        padded = np.zeros((len(clips), 2, max(clip.shape[1] for clip in clips)), bool)
        for row, clip in zip(padded, clips, strict=True):
            row[:, : clip.shape[1]] = clip
        hidden, _ = self._lstm(features(padded).swapaxes(0, 1))
        weight, bias = self._head
        for number, clip in enumerate(clips):
            # By state, since sums over the states are then sums of long rows.
            by_state = weight @ hidden[: -(-clip.shape[1] // STRIDE), number].T
            by_state += bias
            yield by_state.T


@lru_cache(maxsize=1)
def load_timing_model(info: ModelInfo) -> TimingModel:
    """Return the model, which callers share."""
    return TimingModel(info)
