"""What the five site finders share.

A finder walks a layout and yields, for each place it considers, either a `Site` or the reason
why the place will not do. A holds the floor; B is the partner.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from turnnat_ray.perturb.edit import Edit
from turnnat_ray.perturb.layout import Turn, TurnLayout
from turnnat_ray.timing.activity import FRAME_MS

Site = Callable[[np.random.Generator], Edit | str]
"""Draws the amounts of one edit at a place, or gives the reason why that draw fails."""

ALONE_MS = 1000
NOT_CLEAN = "the turns are under 1 s or not spoken alone"
NOT_QUIET = "a cut would fall on a sound"


def draw_ms(rng: np.random.Generator, low_ms: int, high_ms: int) -> int:
    """Draw uniformly from whole frames, so that what follows an edit is framed as before."""
    low, high = -(-low_ms // FRAME_MS), high_ms // FRAME_MS
    return FRAME_MS * int(rng.integers(low, high, endpoint=True)) if low <= high else low_ms


def successions(layout: TurnLayout, same_speaker: bool) -> Iterator[tuple[int, Turn, Turn]]:
    """Yield (index of the second, first, second) where one turn takes over from another.

    Turns that lie wholly inside the partner's, such as backchannels, take nothing over.
    """
    floor: list[tuple[int, Turn]] = []
    for index, turn in enumerate(layout.turns):
        if not floor or turn.end_ms > floor[-1][1].end_ms:
            floor.append((index, turn))
    for (_, first), (index, second) in pairwise(floor):
        if (first.channel == second.channel) == same_speaker:
            yield index, first, second


def is_clean(layout: TurnLayout, first: Turn, second: Turn) -> bool:
    """Tell whether each speaks alone for a second on its side of the transition.

    An overlap between the two turns themselves is for the caller to judge.
    """
    closing_ms, opening_ms = sorted((first.end_ms, second.start_ms))
    return (
        min(first.length_ms, second.length_ms) >= ALONE_MS
        and layout.is_silent(1 - first.channel, first.end_ms - ALONE_MS, closing_ms)
        and layout.is_silent(1 - second.channel, opening_ms, second.start_ms + ALONE_MS)
    )


def next_substantive(layout: TurnLayout, after_index: int, channel: int) -> Turn | None:
    """Return a channel's first substantive turn after `layout.turns[after_index]`, if any."""
    later = (layout.turns[index] for index in range(after_index + 1, len(layout.turns)))
    return next((turn for turn in later if turn.channel == channel and turn.is_substantive), None)


def quiet_middle_ms(layout: TurnLayout, start_ms: int, end_ms: int) -> int | None:
    """Return the point nearest a gap's middle at which both channels can be cut."""
    points = layout.quiet_points_ms([0, 1], start_ms, end_ms)
    return int(points[np.abs(2 * points - start_ms - end_ms).argmin()]) if points.size else None


def edges(name: str, turn: Turn, shift_ms: int = 0) -> dict[str, int]:
    """Return a turn's start and end, moved by `shift_ms`, as entries of `Edit.times_ms`."""
    return {f"{name}_start_ms": turn.start_ms + shift_ms, f"{name}_end_ms": turn.end_ms + shift_ms}


def roles(speaker: Turn, responder: Turn) -> dict[str, str]:
    """Return both turns' channels and words, as entries of `Edit.details`."""
    return {
        "speaker_channel": "ab"[speaker.channel],
        "responder_channel": "ab"[responder.channel],
        "speaker_text": speaker.text,
        "responder_text": responder.text,
    }
