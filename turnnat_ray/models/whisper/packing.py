"""Cutting speech out of a recording, and laying it out in Whisper's windows of 30 s."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.timing.activity import FRAME_MS, fill, runs
from turnnat_ray.timing.turns import Span

WINDOW_MS = 30_000
# Chosen on real calls; docs/validation.md has the method.
MARGIN_MS = 100
"""Heard on each side of a piece, as the activity may miss a word's faint edge."""
GAP_MS = 200
"""The silence between two pieces."""
CONTEXT_MS = 5000
"""Heard beyond a stretch that is wanted, as Whisper often skips a run that opens mid-sentence."""
MAX_PIECE_MS = 28_000
MIN_CUT_PIECE_MS = 15_000
QUIET_FRAMES = 5
"""A run that is too long is cut in its quietest stretch of this length."""


class Piece(NamedTuple):
    """A run of one speaker's speech, or a part of one. Times are the recording's."""

    channel: int
    start_ms: int
    end_ms: int
    heard_from_ms: int
    heard_to_ms: int
    """With the margins."""

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms


class Slot(NamedTuple):
    """A piece at its place in a window."""

    piece: Piece
    shift_ms: int
    """What turns a time of the recording into one of the window."""

    @property
    def heard_to_ms(self) -> int:
        return self.piece.heard_to_ms + self.shift_ms


Window = list[Slot]


def _cut(start: int, end: int, levels: Floats) -> Iterator[tuple[int, int]]:
    """Yield a run's frames in parts that each fit a window."""
    while FRAME_MS * (end - start) > MAX_PIECE_MS:
        first = start + MIN_CUT_PIECE_MS // FRAME_MS
        stop = min(start + MAX_PIECE_MS // FRAME_MS, end - 1000 // FRAME_MS)
        sums = np.convolve(levels[first:stop], np.ones(QUIET_FRAMES), "valid")
        cut = first + int(sums.argmin()) + QUIET_FRAMES // 2
        yield start, cut
        start = cut
    yield start, end


def speech_around(activity: Bools, stretches: Sequence[Span]) -> Bools:
    """Return the runs that reach into some stretches, without what lies far from those."""
    kept = np.zeros_like(activity)
    for channel, own in enumerate(activity):
        spans_ms = np.array([one[:2] for one in stretches if one.channel == channel], np.int64)
        inside, near = (
            fill((spans_ms.reshape(-1, 2) + np.array([-by_ms, by_ms])) // FRAME_MS, len(own))
            for by_ms in (0, CONTEXT_MS)
        )
        for start, end in runs(own & near).tolist():
            kept[channel, start:end] = inside[start:end].any()
    return kept


def pieces_of(activity: Bools, levels: Floats, mixed: Bools | None = None) -> list[Piece]:
    """Return the speech of `activity`, by channel and then by time. No sound is in two pieces.

    For mono audio, `mixed` is all that both say. What they say at once is left out, as its words
    could be either's.
    """
    others = np.zeros_like(activity) if mixed is None else mixed[::-1]
    pieces = []
    for channel, own in enumerate(activity & ~others):
        parts = [part for a, b in runs(own).tolist() for part in _cut(a, b, levels[channel])]
        spans_ms = FRAME_MS * np.array(parts, np.int64).reshape(-1, 2)
        others_ms = FRAME_MS * runs(others[channel])
        starts, ends = np.sort(np.r_[spans_ms, others_ms], axis=0).T
        for start_ms, end_ms in spans_ms.tolist():
            earlier = ends[: np.searchsorted(ends, start_ms, side="right")]
            later = starts[np.searchsorted(starts, end_ms) :]
            before_ms = (start_ms - earlier[-1]) // 2 if len(earlier) else start_ms
            after_ms = (later[0] - end_ms) // 2 if len(later) else MARGIN_MS
            from_ms, to_ms = start_ms - min(MARGIN_MS, before_ms), end_ms + min(MARGIN_MS, after_ms)
            pieces.append(Piece(channel, start_ms, end_ms, int(from_ms), int(to_ms)))
    return pieces


def pack(pieces: Iterable[Piece], gap_ms: int = GAP_MS) -> list[Window]:
    """Fill windows with the pieces, in their order."""
    windows: list[Window] = []
    for piece in pieces:
        at_ms = windows[-1][-1].heard_to_ms + gap_ms if windows else WINDOW_MS
        if at_ms + piece.heard_to_ms - piece.heard_from_ms > WINDOW_MS:
            windows.append([])
            at_ms = 0
        windows[-1].append(Slot(piece, at_ms - piece.heard_from_ms))
    return windows
