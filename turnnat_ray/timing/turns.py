"""Each speaker's utterances, and which of them take the floor. Times are in milliseconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import FRAME_MS, join_close
from turnnat_ray.timing.segments import Segment

# A longer break in a speaker's speech, between its true edges, ends an utterance.
UTTERANCE_BREAK_MS = 280
UTTERANCE_BREAK_FRAMES = UTTERANCE_BREAK_MS // FRAME_MS
BRIEF_MS = 1000
"""Anything up to this may be a backchannel."""
SENTENCE_PAUSE_MS = 800
"""A speaker who goes on within this has kept the floor. Synthetic voices pause longer than we."""
USUAL_OVERLAP_MS = 500
"""Replies often start this far ahead of a turn's end; an earlier one is an interruption."""
EAGER_MS, VERY_EAGER_MS = 250, 600
"""How long before a question's end a brief answer may end; more if its speaker says no more."""


class Utterances:
    """One channel's utterances: its speech, joined across short breaks."""

    def __init__(self, edges_ms: Ints, channel: int) -> None:
        joined = join_close(edges_ms, UTTERANCE_BREAK_MS).tolist()
        self.utterances = [Segment(start, end, channel) for start, end in joined]
        self._starts_ms = [start for start, _ in joined]
        self._edges_ms, self._channel = edges_ms, channel

    @cached_property
    def passages(self) -> list[Segment]:
        """Its utterances, joined across the pauses between sentences."""
        joined = join_close(self._edges_ms, SENTENCE_PAUSE_MS).tolist()
        return [Segment(start, end, self._channel) for start, end in joined]

    def passage_of(self, said: Segment) -> Segment:
        """Return the passage that a sound is in. One that is no utterance stands alone."""
        index = bisect_left(self.passages, (said.start_ms + 1,)) - 1
        is_inside = index >= 0 and said.end_ms <= self.passages[index].end_ms
        return self.passages[index] if is_inside else said

    def latest(self, time_ms: int) -> Segment | None:
        """Return the last utterance that starts before a time."""
        index = bisect_left(self._starts_ms, time_ms)
        return self.utterances[index - 1] if index else None

    def following(self, time_ms: int) -> Segment | None:
        """Return the first utterance that starts after a time."""
        index = bisect_right(self._starts_ms, time_ms)
        return self.utterances[index] if index < len(self.utterances) else None


class Turn(NamedTuple):
    """One speaker's utterances, from taking the floor to losing it."""

    channel: int
    utterances: Sequence[Segment]

    @property
    def start_ms(self) -> int:
        return self.utterances[0].start_ms

    @property
    def end_ms(self) -> int:
        return self.utterances[-1].end_ms


def _takes_floor(own: Segment, speaker: Utterances, partner: Utterances) -> bool:
    if (before := partner.latest(own.start_ms)) is None:
        return True
    if own.length_ms > BRIEF_MS:
        return own.end_ms > before.end_ms
    after = partner.following(before.start_ms)
    if after and after.start_ms - before.end_ms <= SENTENCE_PAUSE_MS:
        return False
    more = speaker.following(own.start_ms)
    is_all = after is not None and (more is None or more.start_ms > after.start_ms)
    return before.end_ms - own.end_ms <= (VERY_EAGER_MS if is_all else EAGER_MS)


@dataclass(frozen=True)
class Floor:
    """A conversation's utterances, with what their timing alone says about its turns.

    >>> import numpy as np
    >>> floor = Floor.of([np.array([[0, 3000], [5800, 9000]]), np.array([[2900, 3300]])])
    >>> [(turn.channel, turn.start_ms) for turn in floor.turns]
    [(0, 0), (1, 2900), (0, 5800)]
    """

    speakers: tuple[Utterances, Utterances]
    agent_channel: int | None = None

    @classmethod
    def of(cls, edges_ms: Sequence[Ints], agent_channel: int | None = None) -> "Floor":
        """Take each channel's [start, end) spans of speech."""
        return cls((Utterances(edges_ms[0], 0), Utterances(edges_ms[1], 1)), agent_channel)

    @property
    def utterances(self) -> list[Segment]:
        return [*self.speakers[0].utterances, *self.speakers[1].utterances]

    @cached_property
    def holding(self) -> frozenset[Segment]:
        """The utterances that take or keep the floor, unlike a backchannel or a failed bid."""
        return frozenset(
            utterance
            for own, partner in (self.speakers, self.speakers[::-1])
            for utterance in own.utterances
            if _takes_floor(utterance, own, partner)
        )

    @property
    def turns(self) -> list[Turn]:
        """The utterances that hold the floor, in order and by turn."""
        by_speaker = groupby(sorted(self.holding), lambda said: said.channel)
        return [Turn(channel, list(own)) for channel, own in by_speaker]
