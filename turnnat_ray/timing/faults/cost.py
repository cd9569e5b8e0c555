"""What each of the user's turns costs them, in waiting and in faults.

Turns are counted on the user's channel alone, and none costs more than 1. So an agent cannot lower
its mean cost by talking more, by talking less, or by a fault that makes the user speak again.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.kinds import CUT_OFF, DEAD_AIR, SLOW_REPLY, Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.faults.silences import awaits_answer, passages_of
from turnnat_ray.timing.faults.utterances import is_left_unfinished
from turnnat_ray.timing.turns import Reply, Span

HALF_COST_WAIT_MS = 3500
"""People rate a gap of 3 to 4 s halfway up a scale of awkwardness (Templeton et al., 2023)."""


@dataclass
class UserTurn:
    """The user's speech up to a pause between sentences, and what the agent made of it."""

    said: Span
    wait_ms: int = 0
    """The silence after it that the agent owed words in, with any dead air in its answer."""
    is_answered: bool = False
    is_spoilt: bool = False
    """Whether the agent cut it off, talked over it, stopped for it wrongly or never answered."""

    @property
    def cost(self) -> float:
        """From 0 for an answer at once to 1 for a spoilt turn.

        >>> [round(UserTurn(Span(0, 1, 0), ms).cost, 2) for ms in (500, 2000, 3500, 9000)]
        [0.02, 0.25, 0.5, 0.87]
        """
        return 1 if self.is_spoilt else self.wait_ms**2 / (self.wait_ms**2 + HALF_COST_WAIT_MS**2)


def _unanswered(call: Evidence, said: Span, limits: FaultLimits) -> UserTurn:
    agents = call.agent.latest(said.end_ms)
    silence_end_ms = call.next_speech_ms(said.end_ms)
    if agents and agents.end_ms > said.end_ms:
        return UserTurn(said)
    if not awaits_answer(call, said, said.start_ms, silence_end_ms):
        return UserTurn(said)
    wait_ms = max(0, silence_end_ms - said.end_ms)
    has_left = call.agent.following(said.end_ms - 1) is None
    return UserTurn(said, wait_ms, is_spoilt=has_left and wait_ms > 1000 * limits.slow_reply_s)


def _cause_ms(call: Evidence, fault: Fault) -> int:
    """Return a time in or after the turn that a fault belongs to, and before the next turn."""
    entry = call.agent.latest(fault.start_ms + 1)
    is_overlap = fault.kind is CUT_OFF and not fault.is_in_pause
    return entry.start_ms if entry and is_overlap else fault.start_ms


def user_turns(
    call: Evidence, replies: Sequence[Reply], faults: Sequence[Fault], limits: FaultLimits
) -> list[UserTurn]:
    """Return every turn of the user's, a murmur too, with the wait and the faults that follow."""
    turns = [_unanswered(call, said, limits) for said in passages_of(call.user.utterances)]
    starts_ms = [turn.said.start_ms for turn in turns]

    def turn_at(time_ms: int) -> UserTurn:
        return turns[max(0, bisect_right(starts_ms, time_ms) - 1)]

    for reply in replies:
        if reply.channel == call.agent_channel:
            turn = turn_at(reply.prompt_end_ms)
            turn.is_answered = True
            if not is_left_unfinished(call, turn.said):
                turn.wait_ms = max(turn.wait_ms, reply.latency_ms)
    for fault in faults if turns else ():
        turn = turn_at(_cause_ms(call, fault))
        if fault.kind is DEAD_AIR:
            turn.wait_ms += fault.end_ms - fault.start_ms
        elif fault.kind is not SLOW_REPLY:
            turn.is_spoilt = True
    return turns
