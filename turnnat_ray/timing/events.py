"""The moments where timing shows: gaps, pauses, overlaps and backchannels.

They are found on the 50 Hz frames of the activity, and returned in milliseconds.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, fill, join_close, runs

FULL_TURN_FRAMES = FRAME_HZ
"""Speech this long is a turn; anything up to it may be a backchannel."""
TURN_JOIN_FRAMES = round(0.2 * FRAME_HZ)
TURN_OPENING_FRAMES = 2 * FRAME_HZ
BACKCHANNEL_ISOLATION_FRAMES = round(0.3 * FRAME_HZ)
BACKCHANNEL_REACH_FRAMES = round(0.5 * FRAME_HZ)
LISTENER_SILENCE_FRAMES = FRAME_HZ
MAX_MEASURE_FRAMES = 30 * FRAME_HZ


class Category(IntEnum):
    """Events are compared with human ones of the same category."""

    REPLY = 0
    """A gap before a full turn."""
    SHORT_REPLY = 1
    PAUSE = 2
    """Between two full turns of one speaker, with the partner silent: a chance to speak."""
    HESITATION = 3
    """Any other pause."""
    OVERLAP = 4
    BACKCHANNEL = 5


KINDS = ("gap", "gap", "pause", "pause", "overlap", "backchannel")
"""Each category's `kind` in events.csv."""
_IS_OF_KIND = {kind: np.array(KINDS) == kind for kind in KINDS}


@dataclass(frozen=True)
class Events:
    """Parallel arrays with one entry per event."""

    category: Ints
    channel: Ints
    """Who replied, paused, came in or gave the backchannel."""
    start_ms: Ints
    end_ms: Ints
    measure_ms: Ints
    """The silence, the time that both speak, or the time since the previous backchannel."""
    partner_end_ms: Ints
    """For an overlap, where the turn that it broke into ends."""

    def __len__(self) -> int:
        return len(self.start_ms)

    def __getitem__(self, chosen: Bools | Ints) -> Self:
        return type(self)(*(column[chosen] for column in vars(self).values()))

    def are(self, kind: str) -> Bools:
        return _IS_OF_KIND[kind][self.category]

    @property
    def are_silences(self) -> Bools:
        return self.are("gap") | self.are("pause")

    @property
    def are_replies(self) -> Bools:
        return self.are("gap") | self.are("overlap")

    @property
    def onsets_ms(self) -> Ints:
        """Where the speech of each event's channel sets in."""
        return np.where(self.are_silences, self.end_ms, self.start_ms)


class _FrameCounter:
    """Counts a channel's active frames between any bounds."""

    def __init__(self, active: Bools) -> None:
        self._totals = np.concatenate(([0], active)).cumsum()

    def __call__(self, starts: Ints, ends: Ints) -> Ints:
        return self._totals.take(ends, mode="clip") - self._totals.take(starts, mode="clip")


def _latest(edges: Ints, times: Ints) -> Ints:
    """Return the last of the sorted `edges` at or before each time, or -1."""
    return np.concatenate(([-1], edges))[edges.searchsorted(times, "right")]


class _Speaker:
    """One channel's speech, split into backchannels and talk that holds the floor."""

    def __init__(self, own: Bools, partner: Bools) -> None:
        spans, partner_speech = runs(own), _FrameCounter(partner)
        starts, ends = spans.T
        short = ends - starts <= FULL_TURN_FRAMES
        long_speech = _FrameCounter(fill(spans[~short], len(own)))
        margin = BACKCHANNEL_ISOLATION_FRAMES + 1
        is_backchannel = (
            short
            & (long_speech(starts - margin, ends + margin) == 0)
            & (partner_speech(starts - BACKCHANNEL_REACH_FRAMES, starts) > 0)
            & (partner_speech(starts, ends + BACKCHANNEL_REACH_FRAMES) > 0)
        )
        self.speech = _FrameCounter(own)
        self.sound_ends = ends
        self.backchannels = spans[is_backchannel]
        self.talk = spans[~is_backchannel]
        self.turns = join_close(self.talk, TURN_JOIN_FRAMES)

    def turn_at(self, times: Ints) -> Ints:
        """Return the last turn that starts at or before each time, or an empty one."""
        index = self.turns[:, 0].searchsorted(times, "right")
        return np.concatenate(([[0, 0]], self.turns))[index]


def _columns(*values: Ints | int) -> Ints:
    columns = np.empty((len(values), np.broadcast(*values).size), np.int64)
    for row, value in enumerate(values):
        columns[row] = value
    return columns


def _silences(channel: int, own: _Speaker, partner: _Speaker) -> Ints:
    """Find the mutual silences that this speaker's talk ends."""
    ends = own.talk[:, 0]
    starts = np.maximum(_latest(own.sound_ends, ends), _latest(partner.sound_ends, ends))
    own_last, partner_last = _latest(own.talk[:, 1], ends), _latest(partner.talk[:, 1], ends)
    is_silence = (np.maximum(own_last, partner_last) >= 0) & (partner.speech(starts, ends) == 0)
    # A reply that starts on the partner's last frame is a gap of zero; a pause needs a length.
    is_pause = own_last > partner_last
    is_silence &= ~is_pause | (ends > starts)

    opens_a_turn = own.speech(ends, ends + TURN_OPENING_FRAMES) >= FULL_TURN_FRAMES
    is_chance = (
        (own_last - own.turn_at(own_last)[:, 0] >= FULL_TURN_FRAMES)
        & (own.turn_at(ends)[:, 1] - ends >= FULL_TURN_FRAMES)
        & (partner.speech(starts - LISTENER_SILENCE_FRAMES, starts) == 0)
    )
    category = np.where(
        is_pause,
        np.where(is_chance, Category.PAUSE, Category.HESITATION),
        np.where(opens_a_turn, Category.REPLY, Category.SHORT_REPLY),
    )
    return _columns(category, channel, starts, ends, ends - starts, 0)[:, is_silence]


def _overlaps(channel: int, own: _Speaker, partner: _Speaker, both_speak: _FrameCounter) -> Ints:
    """Find this speaker's full turns that start inside one of the partner's."""
    starts, own_ends = own.turns.T
    partner_ends = partner.turn_at(starts - 1)[:, 1]
    ends = np.minimum(own_ends, partner_ends)
    together = both_speak(starts, ends)
    found = _columns(Category.OVERLAP, channel, starts, ends, together, partner_ends)
    return found[:, (together > 0) & (own_ends - starts >= FULL_TURN_FRAMES)]


def _backchannels(channel: int, own: _Speaker) -> Ints:
    starts, ends = own.backchannels.T
    since_previous = np.minimum(np.diff(starts, prepend=-MAX_MEASURE_FRAMES), MAX_MEASURE_FRAMES)
    return _columns(Category.BACKCHANNEL, channel, starts, ends, since_previous, 0)


def find_events(activity: Bools) -> Events:
    """Return the events of cleaned [2, frames] activity, in order of start."""
    speakers = [_Speaker(activity[channel], activity[1 - channel]) for channel in (0, 1)]
    both_speak = _FrameCounter(activity[0] & activity[1])
    found = []
    for channel, (own, partner) in enumerate((speakers, speakers[::-1])):
        found += [
            _silences(channel, own, partner),
            _overlaps(channel, own, partner, both_speak),
            _backchannels(channel, own),
        ]
    category, channel, *frames = np.concatenate(found, axis=1)
    events = Events(category, channel, *(FRAME_MS * column for column in frames))
    return events[np.argsort(events.start_ms, kind="stable")]


class EventBoundaries(NamedTuple):
    """For each event, where one speaker's words break off and where the next words begin."""

    earlier: Ints
    """The channel of the words before."""
    before_ms: Ints
    later: Ints
    after_ms: Ints

    @classmethod
    def of(cls, events: Events) -> "EventBoundaries":
        earlier = np.where(events.are("pause"), events.channel, 1 - events.channel)
        return cls(earlier, events.start_ms, events.channel, events.onsets_ms)
