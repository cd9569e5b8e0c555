"""Fitting a transcript that has only starts to the speech that is heard."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.segments import Segments

MAX_MISS_MS = 1200
"""How far from its line's start speech may begin. Many such files round to whole seconds."""
TURN_GAP_MS = 1500
"""A line ends at a silence this long in which the partner starts one."""
UNHEARD_MS = 300
"""The length of a line that has no speech near it, as it was too brief or faint to be heard."""
LEAST_FITTING_SHARE = 0.75
"""In dense talk, two thirds of random times fit."""
NEVER_MS = 2**62


class MisfitError(InputError):
    """A transcript that can be read, but whose times are not those of the recording's speech."""


def _fits(stated_ms: Ints, opens_turn: Bools, speech_ms: Ints) -> Bools:
    """Tell which starts lie near an onset, or in the speech of a turn that has already begun."""
    times_ms, (onsets_ms, ends_ms) = stated_ms[:, None], speech_ms.T
    is_near = (np.abs(times_ms - onsets_ms) <= MAX_MISS_MS).sum(axis=1) > 0
    return is_near | (
        ~opens_turn & (((onsets_ms <= times_ms) & (times_ms < ends_ms)).sum(axis=1) > 0)
    )


def _heard_start_ms(stated_ms: int, next_ms: int, speech_ms: Ints, after_ms: int) -> int | None:
    """Return where a line is heard to start, after the last line and before the next is stated."""
    onsets_ms = speech_ms[speech_ms[:, 0] > after_ms, 0]
    misses_ms = np.abs(onsets_ms - stated_ms)
    if len(onsets_ms) and misses_ms.min() <= MAX_MISS_MS:
        return int(onsets_ms[misses_ms.argmin()])
    if ((speech_ms[:, 0] <= stated_ms) & (stated_ms < speech_ms[:, 1])).any():
        return max(stated_ms, after_ms)
    # A recogniser may start a line anywhere in the silence before it.
    later_ms = onsets_ms[(onsets_ms > stated_ms) & (onsets_ms < next_ms - MAX_MISS_MS)]
    return int(later_ms[0]) if len(later_ms) else None


def _end_ms(start_ms: int, next_ms: int, speech_ms: Ints, partners_ms: Ints) -> int:
    own = speech_ms[(speech_ms[:, 1] > start_ms) & (speech_ms[:, 0] < next_ms)]
    stops_ms, resumes_ms = own[:-1, 1], own[1:, 0]
    has_reply = partners_ms.searchsorted(resumes_ms) > partners_ms.searchsorted(
        stops_ms - MAX_MISS_MS
    )
    ends_ms = [*stops_ms[has_reply & (resumes_ms - stops_ms >= TURN_GAP_MS)], *own[-1:, 1]]
    return int(min([next_ms, *ends_ms[:1]])) if ends_ms else start_ms


def _spans_ms(
    stated_ms: Ints, speech_ms: Ints, partners_ms: Ints
) -> Iterator[tuple[int, int] | None]:
    """Yield where each of one speaker's lines is heard, or None for one that is not."""
    starts_ms: list[int | None] = []
    latest_ms = -1
    for time_ms, next_ms in pairwise([*stated_ms.tolist(), NEVER_MS]):
        starts_ms.append(start_ms := _heard_start_ms(time_ms, next_ms, speech_ms, latest_ms))
        latest_ms = latest_ms if start_ms is None else start_ms
    later_ms = iter([*[one for one in starts_ms if one is not None][1:], NEVER_MS])
    for start_ms in starts_ms:
        if start_ms is None:
            yield None
        else:
            yield start_ms, _end_ms(start_ms, next(later_ms), speech_ms, partners_ms)


def with_heard_ends(lines: Segments, activity: Bools) -> Segments:
    """Let each line cover its speaker's speech from its start on. Raise if the starts misfit."""
    rows, n_heard, opens_turn = [], 0, np.diff(lines.channels, prepend=-1) != 0
    for channel in (0, 1):
        stated_ms, partners_ms = (lines.spans_of(c)[:, 0] for c in (channel, 1 - channel))
        speech_ms = FRAME_MS * runs(activity[channel])
        n_heard += int(_fits(stated_ms, opens_turn[lines.channels == channel], speech_ms).sum())
        heard = _spans_ms(stated_ms, speech_ms, partners_ms)
        texts = lines.where(lines.channels == channel).texts
        for time_ms, span_ms, text in zip(stated_ms.tolist(), heard, texts, strict=True):
            start_ms, end_ms = span_ms or (time_ms, time_ms + UNHEARD_MS)
            rows.append((channel, start_ms / 1000, end_ms / 1000, text))
    if n_heard < LEAST_FITTING_SHARE * len(rows):
        raise MisfitError(
            f"only {n_heard} of the {len(rows)} lines of its transcript start where their speaker "
            "is heard; each time must be a line's start, in seconds from the recording's"
        )
    fitted = Segments.of(rows)
    return replace(lines, channels=fitted.channels, spans_ms=fitted.spans_ms, texts=fitted.texts)
