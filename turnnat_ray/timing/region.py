"""The region of a recording that is scored: after any prompt, and before its end or a dead line."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.measure import clock
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, fill, lengths, runs
from turnnat_ray.timing.events import FULL_TURN_FRAMES, Events, find_events
from turnnat_ray.timing.floor.chances import Chance, ChanceKind
from turnnat_ray.timing.turns import Floor

ABOUT_MS = 500
"""A turn that ends within this of the prompt's stated end is what the prompt ends with."""
EAGER_MS = 1000
"""How long before that end the answer to a question may have got the floor to itself."""


class Prompt(NamedTuple):
    """The start of a recording that is only context. The defaults are those of having none.

    It may be a dialogue that a model continues, and then nothing begun in it is the model's. Or
    it is one speaker's question, whose answer is the model's however early or late it comes.
    """

    end_ms: int = 0
    speech_from_ms: tuple[int, int] = (0, 0)
    """By channel, the earliest start of speech that counts."""
    waits_from_ms: int = 0
    """A wait for a reply that began before this counts only from the prompt's end."""
    last_speaker: int | None = None
    is_dialogue: bool = False

    @classmethod
    def of(cls, floor: Floor, end_ms: int) -> "Prompt":
        """Work out what kind of prompt the turns that start before `end_ms` make."""
        turns = [turn for turn in floor.turns if turn.start_ms < end_ms]
        if turns and turns[0].channel == floor.agent_channel:
            del turns[0]  # Its greeting.
        last_speaker = turns[-1].channel if turns else None
        prompt = cls(end_ms, (end_ms, end_ms), end_ms - ABOUT_MS, last_speaker, len(turns) > 1)
        if not turns:
            return prompt
        question, *later = turns
        answerer, answer_ms = 1 - question.channel, later[0].start_ms if later else end_ms
        was_heard = floor.speakers[answerer].latest(answer_ms) is not None
        is_outsider = answerer == floor.agent_channel or not was_heard
        is_eager = (
            len(later) == 1
            and max(question.end_ms, answer_ms) + EAGER_MS >= end_ms
            and later[0].end_ms > end_ms + ABOUT_MS
        )
        if not is_outsider or (later and not is_eager):
            return prompt
        speech_from_ms = (end_ms, answer_ms) if answerer else (answer_ms, end_ms)
        return cls(end_ms, speech_from_ms, 0, question.channel)

    def wait_from_ms(self, start_ms: int) -> int:
        """Return from when a silence that starts at this time counts."""
        return start_ms if start_ms >= self.waits_from_ms else self.end_ms

    def later(self, chances: Iterable[Chance]) -> Iterator[Chance]:
        """Yield the chances that are taken after the prompt, without any replies begun in it."""
        for chance in chances:
            is_wait = chance.is_silence and chance.kind is not ChanceKind.BACKCHANNEL
            taken_ms = chance.end_ms if is_wait else chance.start_ms
            if taken_ms >= self.speech_from_ms[chance.owner]:
                reply = chance.reply
                is_early = reply and reply.start_ms < self.speech_from_ms[reply.channel]
                yield replace(chance, reply=None) if is_early else chance


MAX_MONOLOGUE_S = 30
"""A listener may well stay silent through a clip this short; in a longer one they are absent."""
UNANSWERED_MS = 3000
"""A turn that is followed by this much silence has gone unanswered."""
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
class ScoredRegion:
    """The part of a recording whose events are scored, with those events."""

    activity: Bools
    """From the recording's start up to `end_ms`."""
    prompt: Prompt
    events: Events
    dead_from_s: Sequence[float | None]

    @property
    def start_ms(self) -> int:
        return min(FRAME_MS * round(self.prompt.end_ms / FRAME_MS), self.end_ms)

    @property
    def end_ms(self) -> int:
        return FRAME_MS * self.activity.shape[1]

    @property
    def _first_frame(self) -> int:
        return self.start_ms // FRAME_MS

    @property
    def judged(self) -> Bools:
        return self.activity[:, self._first_frame :]

    def _never_stops(self, channel: int) -> bool:
        judged = self.judged[channel]
        if len(judged) >= NONSTOP_MIN_S * FRAME_HZ and judged.mean() >= NONSTOP_SHARE:
            return True
        partner_turns = self._turn_frames(1 - channel)
        if self.prompt.is_dialogue:
            partner_turns[: self._first_frame] = False
        return bool(
            partner_turns.sum() >= TALKED_OVER_MIN_S * FRAME_HZ
            and self.activity[channel, partner_turns].mean() >= TALKED_OVER_SHARE
        )

    def leaves_hanging(self, channel: int) -> bool:
        """Tell whether a channel's partner speaks last, and then waits in vain."""
        own_end, partner_end = (
            self.activity[c].nonzero()[0].max(initial=-1) for c in (channel, 1 - channel)
        )
        return bool(own_end < partner_end < (self.end_ms - UNANSWERED_MS) // FRAME_MS)

    def _turn_frames(self, channel: int) -> Bools:
        spans = runs(self.activity[channel])
        return fill(spans[lengths(spans) > FULL_TURN_FRAMES], self.activity.shape[1])

    def _takes_a_turn(self, channel: int) -> bool:
        """Tell whether a channel speaks a full turn. For the prompt's last speaker, one in the
        prompt counts.
        """
        is_anothers = self.prompt.last_speaker not in (channel, None)
        return bool(self._turn_frames(channel)[self._first_frame if is_anothers else 0 :].any())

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
    counted_from_ms = []
    for own, edges, from_ms in zip(activity, edges_ms, prompt.speech_from_ms, strict=True):
        # Padding may move the start of the first speech that counts back into the prompt.
        later_ms = FRAME_MS * runs(own)[np.searchsorted(edges[:, 0], from_ms) :, 0]
        counted_from_ms.append(later_ms.min(initial=from_ms))
    end_ms, is_pause = prompt.end_ms - prompt.end_ms % FRAME_MS, events.are("pause")
    earliest_ms = np.where(is_pause, end_ms + 1, np.array(counted_from_ms)[events.channel])

    # A silence counts from the prompt's end, or a model that stalls there would go unjudged.
    is_cut = is_pause | (events.are("gap") & (events.start_ms < prompt.waits_from_ms))
    starts_ms: Ints = np.where(
        is_cut, np.clip(end_ms, events.start_ms, events.end_ms), events.start_ms
    )
    measures_ms = events.measure_ms - (starts_ms - events.start_ms)
    cut = replace(events, start_ms=starts_ms, measure_ms=measures_ms)
    return cut[events.onsets_ms >= earliest_ms]


def scored_region(
    activity: Bools,
    edges_ms: Sequence[Ints],
    prompt: Prompt,
    dead_from_s: Sequence[float | None],
    until_s: float = math.inf,
) -> ScoredRegion:
    """Leave out the prompt, and all that follows a channel's death or `until_s`."""
    # A line that dies once the scoring has ended, as after a transfer, does no harm.
    dead_from_s = [None if dead_s and dead_s >= until_s else dead_s for dead_s in dead_from_s]
    is_clip = activity.shape[1] <= MAX_MONOLOGUE_S * FRAME_HZ
    end_s = 0 if has_mute_channel(dead_from_s) and not is_clip else first_death_s(dead_from_s)
    if (end_s := min(end_s, until_s)) < math.inf:
        activity = activity[:, : round(end_s * FRAME_HZ)]
    events = _after(prompt, find_events(activity), activity, edges_ms)
    return ScoredRegion(activity, prompt, events, dead_from_s)
