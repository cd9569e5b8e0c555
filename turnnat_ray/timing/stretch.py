"""The stretch of a recording that is judged, and whether a conversation took place in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, fill, lengths, runs
from turnnat_ray.timing.events import FULL_TURN, Events, find_events
from turnnat_ray.timing.findings import clock
from turnnat_ray.timing.prompt import Prompt

MAX_MONOLOGUE_S = 30
"""A listener may well stay silent through a clip this short; in a longer one they are absent."""
UNANSWERED = 3 * FRAME_HZ
NONSTOP_SHARE = 0.95
NONSTOP_MIN_S = 10
TALKED_OVER_SHARE = 0.8
TALKED_OVER_MIN_S = 2


class BreakdownKind(StrEnum):
    """The ways in which a recording is no whole conversation."""

    MUTE = "mute"
    DEAD_LINE = "dead_line"
    NO_TURN = "no_turn"
    NONSTOP = "nonstop"


class Breakdown(NamedTuple):
    """Why a recording is no whole conversation, for programs and in words."""

    kind: BreakdownKind
    text: str


def first_death_s(dead_from_s: Sequence[float | None]) -> float:
    """Return when a channel that had spoken first went dead; infinity if none did."""
    return min(filter(None, dead_from_s), default=math.inf)


def has_mute_channel(dead_from_s: Sequence[float | None]) -> bool:
    """Tell whether a channel never speaks, which counts as dead from 0 s."""
    return 0 in dead_from_s


@dataclass(frozen=True)
class Stretch:
    """Frames [first, stop) of a recording, with the events in them."""

    activity: Bools
    """From the recording's start up to `stop`."""
    prompt: Prompt
    events: Events
    dead_from_s: Sequence[float | None]

    @property
    def first(self) -> int:
        return min(round(self.prompt.end_ms / FRAME_MS), self.stop)

    @property
    def stop(self) -> int:
        return self.activity.shape[1]

    @property
    def judged(self) -> Bools:
        return self.activity[:, self.first :]

    def _never_stops(self, channel: int) -> bool:
        judged = self.judged[channel]
        if len(judged) >= NONSTOP_MIN_S * FRAME_HZ and judged.mean() >= NONSTOP_SHARE:
            return True
        partner_turns = self._turn_frames(1 - channel)
        if self.prompt.is_dialogue:
            partner_turns[: self.first] = False
        return bool(
            partner_turns.sum() >= TALKED_OVER_MIN_S * FRAME_HZ
            and self.activity[channel, partner_turns].mean() >= TALKED_OVER_SHARE
        )

    def leaves_hanging(self, channel: int) -> bool:
        """Tell whether the partner speaks last, and then waits in vain."""
        own_end, partner_end = (
            self.activity[c].nonzero()[0].max(initial=-1) for c in (channel, 1 - channel)
        )
        return bool(own_end < partner_end < self.stop - UNANSWERED)

    def _turn_frames(self, channel: int) -> Bools:
        spans = runs(self.activity[channel])
        return fill(spans[lengths(spans) > FULL_TURN], self.stop)

    def _takes_a_turn(self, channel: int) -> bool:
        """The prompt's last speaker may have asked a question, and needs to say no more."""
        is_anothers = self.prompt.last_speaker not in (channel, None)
        return bool(self._turn_frames(channel)[self.first if is_anothers else 0 :].any())

    def breakdown(self, names: Sequence[str]) -> Breakdown | None:
        """Say why this is no whole conversation, whatever its events score."""
        for name, dead_s in zip(names, self.dead_from_s, strict=True):
            if dead_s == 0:
                return Breakdown(BreakdownKind.MUTE, f"{name} never speaks")
            if dead_s is not None:
                return Breakdown(BreakdownKind.DEAD_LINE, f"{name} is dead from {clock(dead_s)}")
        for channel, name in enumerate(names):
            if self.leaves_hanging(channel) and not self._takes_a_turn(channel):
                return Breakdown(BreakdownKind.NO_TURN, f"{name} never takes a turn")
        if nonstop := [name for channel, name in enumerate(names) if self._never_stops(channel)]:
            return Breakdown(BreakdownKind.NONSTOP, f"{' and '.join(nonstop)}: nonstop speech")
        return None


def _after(prompt: Prompt, events: Events, activity: Bools, edges_ms: Sequence[Ints]) -> Events:
    """Return the events that are not the prompt's."""
    from_frames = []
    for own, edges, from_ms in zip(activity, edges_ms, prompt.speech_from_ms, strict=True):
        # Padding may move the start of the first speech that counts back into the prompt.
        later = runs(own)[np.searchsorted(edges[:, 0], from_ms) :, 0]
        from_frames.append(later.min(initial=-(-from_ms // FRAME_MS)))
    first, is_pause = prompt.end_ms // FRAME_MS, events.are("pause")
    is_later = events.onsets >= np.where(is_pause, first + 1, np.array(from_frames)[events.channel])
    # A silence counts from the prompt's end, or a model that stalls there would go unjudged.
    is_cut = is_pause | (events.are("gap") & (FRAME_MS * events.start < prompt.waits_from_ms))
    starts: Ints = np.where(is_cut, np.clip(first, events.start, events.end), events.start)
    return replace(events, start=starts, measure=events.measure - (starts - events.start))[is_later]


def judged_stretch(
    activity: Bools, edges_ms: Sequence[Ints], prompt: Prompt, dead_from_s: Sequence[float | None]
) -> Stretch:
    """Leave out the prompt, and all that follows a channel's death."""
    is_clip = activity.shape[1] <= MAX_MONOLOGUE_S * FRAME_HZ
    end_s = 0 if has_mute_channel(dead_from_s) and not is_clip else first_death_s(dead_from_s)
    if end_s < math.inf:
        activity = activity[:, : round(end_s * FRAME_HZ)]
    events = _after(prompt, find_events(activity), activity, edges_ms)
    return Stretch(activity, prompt, events, dead_from_s)
