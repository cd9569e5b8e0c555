"""What an FVAD model is asked to predict: both speakers' next two seconds."""

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, downsample, window_means

N_STATES = 256
NO_LABEL = -100
STATE_BIN_EDGES = (0, 10, 30, 60, 100)
HORIZON_FRAMES = STATE_BIN_EDGES[-1]
NATIVE_HZ = 12.5
NATIVE_BIN_EDGES = (0, 3, 6, 12, 25)


def frame_stride(frame_hz: float) -> int:
    """Return how many 50 Hz activity frames make one model frame."""
    return round(FRAME_HZ / frame_hz)


def state_labels(activity: Bools, frame_hz: float, n_frames: int, min_share: float = 0.5) -> Ints:
    """Return each model frame's state, `NO_LABEL` where under 2 s of activity remain.

    Bit `4·channel + bin` is on if the speaker is active in at least `min_share` of the bin.
    """
    starts = frame_stride(frame_hz) * np.arange(1, n_frames + 1)
    on = window_means(activity, starts, STATE_BIN_EDGES) >= min_share
    labels = (on * (1 << np.arange(8)).reshape(2, 1, 4)).sum(axis=(0, 2))
    return np.where(starts + HORIZON_FRAMES <= activity.shape[1], labels, NO_LABEL)


def state_bits(states: Ints) -> Floats:
    """Return [frames, 8]: each state's bits, channel 0's four first."""
    return ((states[:, None] >> np.arange(8)) & 1).astype(np.float32)


def bits_of_every_state() -> Floats:
    """Return the [256, 8] bits of all states, in order."""
    return state_bits(np.arange(N_STATES))


def native_targets(activity: Bools, n_frames: int, min_share: float = 0.5) -> tuple[Floats, Bools]:
    """Return DualTurn's soft targets [n_frames, 8] at 12.5 Hz, and which frames have one."""
    pooled = downsample(activity, frame_stride(NATIVE_HZ), min_share)
    starts = np.arange(1, n_frames + 1)
    valid = starts + NATIVE_BIN_EDGES[-1] <= n_frames
    means = window_means(pooled, starts, NATIVE_BIN_EDGES).transpose(1, 0, 2).reshape(n_frames, 8)
    return (means * valid[:, None]).astype(np.float32), valid
