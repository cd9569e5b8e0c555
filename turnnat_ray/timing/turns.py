"""Who holds the floor, and how soon each speaker takes it. Times are true ones, in milliseconds."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import join_close
from turnnat_ray.timing.segments import Segment

UTTERANCE_BREAK_MS = 280
BRIEF_MS = 1000
"""Anything up to this may be a backchannel."""
SENTENCE_PAUSE_MS = 800
"""A speaker who goes on within this has kept the floor. Synthetic voices pause longer than we."""
EAGER_MS, VERY_EAGER_MS = 250, 600
"""How long before a question's end a brief answer may end; more if its speaker says no more."""
FILLER_MS, PAUSE_AFTER_FILLER_MS = 600, 1500
"""An agent's "um" with such a pause after it is no reply, or it would hide the wait for one."""


class Utterances:
    """One channel's utterances: its speech, joined across short breaks."""

    def __init__(self, edges_ms: Ints, channel: int) -> None:
        joined = join_close(edges_ms, UTTERANCE_BREAK_MS).tolist()
        self.utterances = [Segment(start, end, channel) for start, end in joined]
        self._starts_ms = [start for start, _ in joined]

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


class Reply(NamedTuple):
    """A turn that follows one of the partner's."""

    channel: int
    prompt_end_ms: int
    start_ms: int
    end_ms: int

    @property
    def latency_ms(self) -> int:
        """Negative if it starts before the prompt has ended."""
        return self.start_ms - self.prompt_end_ms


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


def _start_after_fillers_ms(turn: Turn) -> int:
    for said, following in pairwise(turn.utterances):
        if said.length_ms > FILLER_MS or following.start_ms - said.end_ms <= PAUSE_AFTER_FILLER_MS:
            return said.start_ms
    return turn.utterances[-1].start_ms


@dataclass(frozen=True)
class Floor:
    """A conversation's turns.

    >>> import numpy as np
    >>> floor = Floor.of([np.array([[0, 3000], [5800, 9000]]), np.array([[2900, 3300]])])
    >>> [(reply.channel, reply.latency_ms) for reply in floor.replies]
    [(1, -100), (0, 2500)]
    """

    speakers: tuple[Utterances, Utterances]
    agent_channel: int | None = None

    @classmethod
    def of(cls, edges_ms: Sequence[Ints], agent_channel: int | None = None) -> "Floor":
        """Take each channel's [start, end) spans of speech."""
        return cls((Utterances(edges_ms[0], 0), Utterances(edges_ms[1], 1)), agent_channel)

    @cached_property
    def turns(self) -> list[Turn]:
        """The turns in order. Backchannels and failed interruptions belong to none."""
        holding = sorted(
            utterance
            for own, partner in (self.speakers, self.speakers[::-1])
            for utterance in own.utterances
            if _takes_floor(utterance, own, partner)
        )
        return [Turn(c, list(own)) for c, own in groupby(holding, lambda span: span.channel)]

    @cached_property
    def replies(self) -> list[Reply]:
        """The replies in order of start."""
        replies = []
        for prompt, turn in pairwise(self.turns):
            is_agents = turn.channel == self.agent_channel
            start_ms = _start_after_fillers_ms(turn) if is_agents else turn.start_ms
            replies.append(Reply(turn.channel, prompt.end_ms, start_ms, turn.end_ms))
        return replies
