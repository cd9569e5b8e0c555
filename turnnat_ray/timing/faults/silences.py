"""Faults in which the agent keeps the user waiting."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from turnnat_ray.timing.faults import endings, phrases
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.kinds import DEAD_AIR, NO_ANSWER, SLOW_REPLY, Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.faults.utterances import is_left_unfinished
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS, Span, Turn

MAX_FAREWELL_MS = 1800
"""Without words, a last turn up to this is taken for a goodbye."""
MAX_HOLDING_MS = 1700
"""Without words, anything longer than "one moment" may have been a question."""


class _Silence(NamedTuple):
    turn: Turn
    before: Span
    after: Span | None
    """The same speaker's next words; None if the partner's come next, or the call ends."""
    end_ms: int

    @property
    def start_ms(self) -> int:
        return self.before.end_ms


def passages_of(utterances: Sequence[Span]) -> list[Span]:
    """Join one speaker's utterances across the pauses between sentences."""
    joined = list(utterances[:1])
    for said in utterances[1:]:
        if said.start_ms - joined[-1].end_ms <= SENTENCE_PAUSE_MS:
            joined[-1] = joined[-1]._replace(end_ms=said.end_ms)
        else:
            joined.append(said)
    return joined


def _long_silences(call: Evidence, channel: int, limits: FaultLimits) -> Iterator[_Silence]:
    """Yield those that follow a speaker who holds the floor."""
    for turn, reply in zip_longest(call.floor.turns, call.floor.turns[1:]):
        passages = passages_of(turn.utterances) if turn.channel == channel else []
        for before, after in zip(passages, [*passages[1:], None], strict=False):
            if reply and reply.start_ms < before.end_ms:
                continue  # The partner has come in already.
            end_ms = call.next_speech_ms(before.end_ms)
            if end_ms - before.end_ms >= 1000 * limits.dead_air_s:
                yield _Silence(turn, before, after, end_ms)


def _is_goodbye(call: Evidence, said: Span, turn_start_ms: int, silence_end_ms: int) -> bool:
    if phrases.is_farewell(text := call.text(said)):
        return True
    if silence_end_ms < call.end_ms or phrases.wants_an_answer(text):
        return False
    agents = call.agent.latest(turn_start_ms)
    if agents and phrases.is_farewell(call.text(agents)):
        return True
    return agents is not None and said.end_ms - turn_start_ms <= MAX_FAREWELL_MS


def awaits_answer(call: Evidence, said: Span, turn_start_ms: int, silence_end_ms: int) -> bool:
    """Tell whether the user waits for the agent in the silence after `said`.

    They do not if they have asked for time, are in mid-sentence, or have said goodbye.
    """
    saying = call.saying(said)
    is_own_pause = phrases.asks_for_time(saying.text) or endings.may_go_on(saying.ending)
    return not is_own_pause and not _is_goodbye(call, said, turn_start_ms, silence_end_ms)


def no_answers(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the user finishes, hears nothing, and speaks again or hangs up."""
    for silence in _long_silences(call, 1 - call.agent_channel, limits):
        if silence.after is None and silence.end_ms < call.end_ms:
            continue  # The agent does answer in the end.
        if awaits_answer(call, silence.before, silence.turn.start_ms, silence.end_ms):
            yield Fault(NO_ANSWER, silence.start_ms, silence.end_ms)


def _owes_the_next_words(call: Evidence, silence: _Silence) -> bool:
    before, after = silence.before, silence.after
    if phrases.asks_for_time(text := call.text(before)):
        return True
    if after is None or phrases.wants_an_answer(text) or phrases.prompts_again(call.text(after)):
        return False
    if (users := call.user.latest(before.start_ms)) and phrases.asks_for_time(call.text(users)):
        return False
    # Before the user has said anything, and after a nudge, the agent is the one who waits.
    if silence.turn is call.floor.turns[0] or before.start_ms > silence.turn.start_ms:
        return False
    return before.length_ms <= MAX_HOLDING_MS


def dead_airs(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find where the agent speaks, and goes on only after a long silence."""
    for silence in _long_silences(call, call.agent_channel, limits):
        if _owes_the_next_words(call, silence):
            yield Fault(DEAD_AIR, silence.start_ms, silence.end_ms)
    # The user's "okay" to "one moment" leaves the next words with the agent.
    for silence in _long_silences(call, 1 - call.agent_channel, limits):
        agents = call.agent.latest(silence.before.start_ms)
        is_held = agents is not None and phrases.asks_for_time(call.text(agents))
        if is_held and call.is_assent(silence.before):
            yield Fault(DEAD_AIR, silence.start_ms, silence.end_ms)


def slow_replies(call: Evidence, limits: FaultLimits) -> Iterator[Fault]:
    """Find the agent's late replies. To wait for the rest of a sentence is not to be late."""
    for reply in call.floor.replies:
        if reply.channel == call.agent_channel and reply.latency_ms > 1000 * limits.slow_reply_s:
            prompt = call.user.latest(reply.prompt_end_ms)
            if not (prompt and is_left_unfinished(call, prompt)):
                yield Fault(SLOW_REPLY, reply.prompt_end_ms, reply.start_ms)
