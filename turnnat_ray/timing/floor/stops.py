"""Finding where an agent breaks off for a backchannel, a noise or its own echo."""

from typing import NamedTuple

from turnnat_ray.timing.floor.chances import FALSE_STOP, Chance, ChanceKind, at_fault
from turnnat_ray.timing.floor.evidence import (
    LIKELY_CHOPPED,
    MAYBE_CHOPPED,
    SURELY_CHOPPED,
    AgentCall,
)
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS

MIN_REACTION_MS, SURE_REACTION_MS, MAX_REACTION_MS = 200, 250, 1000
"""How long after a sound begins an agent that reacts to it stops."""
MIN_UNHEARD_WAIT_MS = 3000
"""Without audio or words, a sooner reply of the user's shows that the sentence had ended."""


class _Cause(NamedTuple):
    name: str
    least_chopped: float
    """Little is needed if it began a reaction time before the stop, which is seldom chance."""


def _cause_of_stop(call: AgentCall, said: Segment) -> _Cause | None:
    """Return what needless cause the agent may have stopped for."""
    earliest_ms = max(said.end_ms - MAX_REACTION_MS, said.start_ms)
    if any(earliest_ms <= halt.start_ms <= said.end_ms for halt in call.unheard_halts):
        return None
    if (sound := call.user.latest(said.end_ms)) and sound.end_ms > earliest_ms:
        reaction_ms = said.end_ms - sound.start_ms
        if sound.start_ms < earliest_ms or reaction_ms < MIN_REACTION_MS:
            return None
        least = MAYBE_CHOPPED if reaction_ms >= SURE_REACTION_MS else LIKELY_CHOPPED
        return _Cause("a brief sound", least) if call.is_users_backchannel(sound) else None
    if not call.sounds:
        return None
    line = call.sounds[1 - call.agent_channel]
    if line.noise_sets_in(earliest_ms, said.end_ms - MIN_REACTION_MS):
        return _Cause("a noise", MAYBE_CHOPPED)
    return _Cause("its own echo", SURELY_CHOPPED) if line.has_echo else None


def _silent_until_ms(call: AgentCall, said: Segment) -> int:
    """Return when either goes on. The rest of the user's "oh, I see" does not count."""
    end_ms = call.next_speech_ms(said.end_ms)
    while (
        (rest := call.user.following(end_ms - 1))
        and (start := call.user.latest(end_ms))
        and rest.start_ms == end_ms <= start.end_ms + SENTENCE_PAUSE_MS
        and call.is_assent(rest)
    ):
        end_ms = call.next_speech_ms(end_ms + 1)
    return end_ms


def _has_stopped_short(call: AgentCall, said: Segment, cause: _Cause, silence_end_ms: int) -> bool:
    reply, again = (own.following(said.end_ms - 1) for own in (call.user, call.agent))
    is_timely = cause.least_chopped == MAYBE_CHOPPED
    if silence_end_ms - said.end_ms <= SENTENCE_PAUSE_MS:
        # It may only have drawn breath, unless it was plainly chopped off and then went on.
        is_resumed = again is not None and again.start_ms == silence_end_ms
        return is_resumed and is_timely and call.chopped(said) >= SURELY_CHOPPED
    if (is_broken := call.breaks_off(said, cause.least_chopped)) is not None:
        return is_broken
    waited_ms = min(again.start_ms if again else call.end_ms, said.end_ms + MIN_UNHEARD_WAIT_MS)
    return is_timely and not (reply and reply.start_ms < waited_ms)


def find_false_stop(call: AgentCall, said: Segment) -> Chance | None:
    """Return the silence after an utterance that the agent broke off for no good cause."""
    if not (cause := _cause_of_stop(call, said)):
        return None
    if not _has_stopped_short(call, said, cause, end_ms := _silent_until_ms(call, said)):
        return None
    verdict = at_fault(FALSE_STOP, f"it broke off for {cause.name}")
    return Chance(ChanceKind.BACKCHANNEL, said.channel, said.end_ms, end_ms, verdict, True)
