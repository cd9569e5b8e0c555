"""Whether speech was chopped off or came to its natural end, by its levels around that end.

A small network slides over the levels and scores each frame as the place of a cut. An end takes
its best score, so it need not be placed exactly. tools/train_endings.py makes the weights.
"""

from functools import cache

import numpy as np
import safetensors.numpy
from numpy.lib.stride_tricks import sliding_window_view

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.io import storage
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.edges import SILENCE_DBFS, over_noise_dbfs

WEIGHTS_PATH = storage.ASSETS / "endings.safetensors"
FRAMES_BEFORE, FRAMES_AFTER = 24, 10
KERNEL_FRAMES = 14
USUAL_PERCENTILE = 75
MAX_DEPTH_DB = 45
"""What lies further under the usual level tells about the line, and not about the speaker."""
UNIT_DB = 20


def usual_speech_dbfs(dbfs: Doubles, active: Bools) -> float:
    """Return the level at which a channel's speaker usually speaks, or 0 if they never do."""
    spoken = dbfs[: len(active)][active]
    return float(np.percentile(spoken, USUAL_PERCENTILE)) if len(spoken) else 0


def end_windows(dbfs: Doubles, active: Bools, ends_ms: Ints) -> Floats:
    """Return the levels around each end, relative to the usual speech, as [ends, 3, frames].

    The rows are the level, the highest level from each frame on, and the noise, under which
    neither falls. After the recording's end its last level goes on, since no fall was heard.
    """
    usual = usual_speech_dbfs(dbfs, active)
    noise = max(over_noise_dbfs(active, dbfs), usual - MAX_DEPTH_DB)
    frames = ends_ms[:, None] // FRAME_MS + np.arange(-FRAMES_BEFORE, FRAMES_AFTER)
    near = np.where(frames < 0, SILENCE_DBFS, dbfs[frames.clip(0, len(active) - 1)])
    near = np.maximum(near, noise)
    later = np.maximum.accumulate(near[:, ::-1], axis=1)[:, ::-1]
    rows = np.stack([near, later, np.full_like(near, noise)], axis=1)
    return ((rows - usual) / UNIT_DB + 1).astype(np.float32)


def patches(windows: Floats) -> Floats:
    """Return what the network sees at each place in each window, as [ends, places, inputs]."""
    slid = sliding_window_view(windows, KERNEL_FRAMES, axis=2)
    return np.concatenate([slid[:, 0], slid[:, 1], slid[:, 2, :, :1]], axis=2)


@cache
def _weights() -> dict[str, Floats]:
    return safetensors.numpy.load(WEIGHTS_PATH.read_bytes())


def chopped_probabilities(dbfs: Doubles, active: Bools, ends_ms: Ints) -> Doubles:
    """Return the probability that speech was chopped off at each end, at even prior odds.

    `dbfs` and `active` are one channel's levels and activity at 50 Hz. A cut between two words
    sounds like a natural end, and is judged as one. In a channel without speech nothing is chopped.
    """
    if not (len(ends_ms) and active.any()):
        return np.zeros(len(ends_ms))
    weights, values = _weights(), patches(end_windows(dbfs, active, ends_ms))
    for layer in ("first", "second"):
        values = np.maximum(values @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"], 0)
    logits = (values @ weights["last.weight"][0] + weights["places"]).max(axis=1)
    return (1 + np.tanh(logits.astype(np.float64) / 2)) / 2
