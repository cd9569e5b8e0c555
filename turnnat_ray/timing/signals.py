"""DualTurn's six training signals, derived by rule from speech activity at 12.5 Hz."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools
from turnnat_ray.timing.activity import downsample, fill, lengths, runs
from turnnat_ray.timing.labels import NATIVE_HZ, frame_stride, native_targets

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
