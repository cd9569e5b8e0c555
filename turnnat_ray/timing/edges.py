"""Where each run of speech activity truly starts and ends, without a detector's padding."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, join_close, runs
from turnnat_ray.timing.segments import Segments

# Chosen on spliced calls; docs/validation.md has the method.
UNDER_PEAK_DB = 38
NOISE_SPREADS = 3
OVER_NOISE_DB = 1.5, 10
EDGE_REACH_FRAMES = 12
"""How far a sound may go on outside its activity."""
CLOSURE_FRAMES = 6
"""The silence before the last consonant of a word such as "eight"."""
HIDES_END_FROM_DB, HIDDEN_END_MS_PER_DB = 30, 3
"""Speech fades out, so noise that comes this close to its peak hides more and more of its end."""
EDGE_STEP_MS = 10
SILENCE_DBFS = -100


def level_dbfs(levels: Floats) -> Doubles:
    """Return RMS levels in decibels."""
    return 20 * np.log10(np.maximum(levels.astype(np.float64), 10 ** (SILENCE_DBFS / 20)))


def unpadded(dbfs: Doubles, counted: Bools) -> Doubles:
    """Return the levels of the `counted` frames, without digital silence at the channel's ends.

    Silence that pads a track would pass for a very quiet line. It is kept only if less than a
    second would be left without it.
    """
    is_sound = dbfs > SILENCE_DBFS
    is_inside = np.logical_or.accumulate(is_sound) & np.logical_or.accumulate(is_sound[::-1])[::-1]
    return dbfs[counted & is_inside if (counted & is_inside).sum() >= FRAME_HZ else counted]


def over_noise_dbfs(active: Bools, dbfs: Doubles) -> float:
    """Return the level that a channel's noise, between its speech, rarely exceeds."""
    if not len(between := unpadded(dbfs[: len(active)], ~active)):
        return SILENCE_DBFS
    # The spread is taken below the median, where breaths and clicks do not widen it.
    low, median = np.percentile(between, [16, 50])
    return float(median + np.clip(NOISE_SPREADS * (median - low), *OVER_NOISE_DB))


def heard_edges_ms(active: Bools, levels: Floats) -> Ints:
    """Return [start, end) for each run of one channel's activity, by its 20 ms levels."""
    spans, dbfs = runs(active), level_dbfs(levels)
    over_noise, found = over_noise_dbfs(active, dbfs), []
    bounds = np.r_[0, (spans[:-1, 1] + spans[1:, 0]) // 2, len(active)].tolist()
    for number, (start, end) in enumerate(spans.tolist()):
        first, stop = max(start - EDGE_REACH_FRAMES, bounds[number]), bounds[number + 1]
        near, peak = dbfs[first : min(end + EDGE_REACH_FRAMES, stop)], dbfs[start:end].max()
        is_sound = near >= min(max(peak - UNDER_PEAK_DB, over_noise), peak)
        sounds = first + join_close(runs(is_sound), CLOSURE_FRAMES)
        sounds = sounds[(sounds[:, 0] < end) & (sounds[:, 1] > start)]
        hidden_ms = HIDDEN_END_MS_PER_DB * max(0, HIDES_END_FROM_DB - max(0, peak - over_noise))
        end_ms = min(FRAME_MS * sounds[-1, 1] + hidden_ms, FRAME_MS * stop)
        found.append((FRAME_MS * sounds[0, 0], end_ms))
    # Whole steps keep the distinct latencies of a large corpus few.
    return EDGE_STEP_MS * np.rint(np.reshape(found, (-1, 2)) / EDGE_STEP_MS).astype(np.int64)


def annotated_edges_ms(active: Bools, annotation: Segments, channel: int) -> Ints:
    """Return [start, end) for each run of one channel's activity, as its annotation states them."""
    spans, stated = FRAME_MS * runs(active), annotation.spans_of(channel)
    owner = np.searchsorted(spans[:, 0], stated[:, 0], side="right") - 1
    # Cleaning has erased the shortest spans, and those belong to no run.
    is_kept = stated[:, 0] < np.append(spans[:, 1], 0)[owner]
    edges = spans[:, ::-1].copy()
    np.minimum.at(edges[:, 0], owner[is_kept], stated[is_kept, 0])
    np.maximum.at(edges[:, 1], owner[is_kept], stated[is_kept, 1])
    return np.sort(edges, axis=1)
