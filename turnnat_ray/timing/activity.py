"""Speech activity: a boolean [2, frames] array at 50 Hz, one row per speaker."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints

FRAME_HZ = 50
FRAME_MS = 1000 // FRAME_HZ


def runs(active: Bools) -> Ints:
    """Return the [start, end) index pairs of the true runs of one channel, as [n, 2]."""
    padded = np.concatenate(([False], active, [False]))
    return (padded[1:] != padded[:-1]).nonzero()[0].reshape(-1, 2)


def lengths(spans: Ints) -> Ints:
    """Return the length of each [start, end) span."""
    return spans[:, 1] - spans[:, 0]


def fill(spans: Ints, n_frames: int) -> Bools:
    """Return one channel that is true in [start, end) of each span; spans may overlap."""
    filled = np.zeros(n_frames, bool)
    for start, end in np.maximum(spans, 0).tolist():
        filled[start:end] = True
    return filled


def widened(frames: Bools, n_before: int, n_after: int) -> Bools:
    """Return the frames with some more before and after each run."""
    return fill(runs(frames) + np.array([-n_before, n_after]), len(frames))


def counts(frames: Bools, spans: Ints) -> Ints:
    """Return how many of the frames lie in each [start, end) span."""
    totals = np.r_[0, np.cumsum(frames)]
    return lengths(totals.take(spans, mode="clip"))


def speaks_alone(activity: Bools) -> Bools:
    """Return each speaker's activity without the frames in which both speak."""
    return activity & ~activity[::-1]


def join_close(spans: Ints, max_gap: int) -> Ints:
    """Join spans that overlap or lie at most `max_gap` apart."""
    if not len(spans):
        return spans
    starts, ends = spans[spans[:, 0].argsort(kind="stable")].T
    ends = np.maximum.accumulate(ends)
    is_apart = np.concatenate(([True], starts[1:] - ends[:-1] > max_gap, [True]))
    return np.column_stack([starts[is_apart[:-1]], ends[is_apart[1:]]])


def split(spans: Ints, max_length: int) -> Ints:
    """Cut each span into as few equal pieces as keep within a length."""
    n_pieces = -(-lengths(spans) // max_length)
    owner = np.repeat(np.arange(len(spans)), n_pieces)
    number = np.arange(len(owner)) - (np.cumsum(n_pieces) - n_pieces)[owner]
    offsets = np.c_[number, number + 1] * lengths(spans)[owner, None] // n_pieces[owner, None]
    return spans[owner, :1] + offsets


def clean(activity: Bools, min_speech_ms: float = 150, min_silence_ms: float = 150) -> Bools:
    """Erase short speech, then fill short silences. A run that touches the end is kept."""
    n_frames = activity.shape[1]

    def short_runs(active: Bools, min_ms: float) -> Bools:
        spans = runs(active)
        short = (lengths(spans) < int(min_ms // FRAME_MS)) & (spans[:, 1] < n_frames)
        return fill(spans[short], n_frames)

    speech = [channel & ~short_runs(channel, min_speech_ms) for channel in activity]
    return np.array([channel | short_runs(~channel, min_silence_ms) for channel in speech])


def downsample(activity: Bools, factor: int, min_share: float = 0.5) -> Bools:
    """Pool groups of `factor` frames; a partial last group is judged on what it has."""
    n_frames = activity.shape[1]
    if factor == 1 or not n_frames:
        return activity
    starts = np.arange(0, n_frames, factor)
    counts = np.add.reduceat(activity, starts, axis=1, dtype=np.int64)
    pooled: Bools = counts >= min_share * np.minimum(factor, n_frames - starts)
    return pooled


def window_means(activity: Bools, starts: Ints, edges: tuple[int, ...]) -> Doubles:
    """Return [2, len(starts), bins]: mean activity between offsets `edges` from each start.

    Frames past the end count as silence.
    """
    totals = np.zeros((2, activity.shape[1] + 1), np.int32)
    activity.cumsum(axis=1, out=totals[:, 1:])
    offsets = np.array(edges)[:, None]
    reached = totals.take(starts + offsets, axis=1, mode="clip")
    means: Doubles = (reached[:, 1:] - reached[:, :-1]) / (offsets[1:] - offsets[:-1])
    return means.swapaxes(1, 2)
