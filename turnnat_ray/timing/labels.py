"""What models are trained to predict: both speakers' next two seconds, and DualTurn's signals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, downsample, fill, lengths, runs, window_means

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


EVENT_TASKS = ("eot", "hold", "bot", "bc")
TASKS = ("fvad", "vad", *EVENT_TASKS)
LONG_FRAMES = 12
REACH_FRAMES = 50
# A frame's labels depend on nothing further away than this.
CONTEXT_FRAMES = REACH_FRAMES + 2 * LONG_FRAMES + 1

Signals = dict[str, NDArray[Any]]


def _first(active: Bools) -> float:
    return int(active.argmax()) if active.any() else np.inf


def _events(own: Bools, partner: Bools) -> dict[str, Bools]:
    n_frames, partner_runs = len(own), runs(partner)
    long_partner = fill(partner_runs[lengths(partner_runs) >= LONG_FRAMES], n_frames)
    events = {task: np.zeros(n_frames, bool) for task in EVENT_TASKS}
    for start, end in runs(own).tolist():
        before, after = slice(max(0, start - REACH_FRAMES), start), slice(end, end + REACH_FRAMES)
        stands_alone = (
            LONG_FRAMES <= start <= end <= n_frames - LONG_FRAMES
            and own[start - LONG_FRAMES : end + LONG_FRAMES].sum() == end - start <= LONG_FRAMES
        )
        if stands_alone and long_partner[before.start : after.stop].any():
            events["bc"][start:end] = True
            continue
        if end < n_frames:
            wait = _first(partner[after])
            yields = wait < _first(own[after]) and long_partner[end + int(wait)]
            events["eot" if yields else "hold"][end - 1] = True
        since = _first(partner[before][::-1])
        if end - start >= LONG_FRAMES and since < _first(own[before][::-1]):
            heard = partner[: start - int(since)][-LONG_FRAMES:]
            events["bot"][start] = heard.sum() == LONG_FRAMES
    return events


def signal_labels(activity: Bools) -> Signals:
    """Return vad and the events as [frames, 2], `fvad` [frames, 8] and `fvad_mask` [frames]."""
    stride = frame_stride(NATIVE_HZ)
    n_frames = activity.shape[1] // stride
    vad = downsample(activity, stride)[:, :n_frames]
    first, second = _events(vad[0], vad[1]), _events(vad[1], vad[0])
    fvad, mask = native_targets(activity, n_frames)
    flags = {task: np.stack([first[task], second[task]], axis=1) for task in EVENT_TASKS}
    flags |= {"vad": vad.T, "fvad_mask": mask}
    return {name: values.astype(np.uint8) for name, values in flags.items()} | {"fvad": fvad}
