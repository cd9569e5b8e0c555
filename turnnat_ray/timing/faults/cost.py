"""What each of the user's turns costs them, in waiting and in faults.

No turn costs more than 1, so a fault that adds a turn cannot lower the mean. Nor can cheap turns be
had by ignoring the user, whose repeated tries cost as much as the last, or by drawing murmurs from
them, which count only if the agent mishandles them.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from turnnat_ray.timing.faults.agent_call import AgentCall, is_left_unfinished
from turnnat_ray.timing.faults.finders import awaits_answer, dead_airs, passages_of
from turnnat_ray.timing.faults.kinds import CUT_OFF, DEAD_AIR, SLOW_REPLY, Fault, FaultLimits
from turnnat_ray.timing.segments import Segment
from turnnat_ray.timing.turns import Reply

HALF_COST_WAIT_MS = 3500
"""People rate a gap of 3 to 4 s halfway up a scale of awkwardness (Templeton et al., 2023)."""


@dataclass
class UserTurn:
    """The user's speech up to a pause between sentences, and what the agent made of it."""

    said: Segment
    holds_floor: bool = True
    """False for a murmur or a failed interruption, through which the agent talks on."""
    wait_ms: int = 0
    """The silence after it that the agent owed words in, with any after a "one moment"."""
    is_answered: bool = False
    ends_exchange: bool = False
    """Whether it is the last before the agent speaks, or before the call ends."""
    is_spoilt: bool = False
    """Whether the agent cut it off, talked over it, stopped for it wrongly or never answered."""

    @property
    def cost(self) -> float:
        """From 0 for an answer at once to 1 for a spoilt turn.

        >>> [round(UserTurn(Segment(0, 1, 0), True, ms).cost, 2) for ms in (500, 2000, 3500, 9000)]
        [0.02, 0.25, 0.5, 0.87]
        """
        return 1 if self.is_spoilt else self.wait_ms**2 / (self.wait_ms**2 + HALF_COST_WAIT_MS**2)


def _silence_after_ms(call: AgentCall, said: Segment) -> int:
    """Return how long the user waits in vain after speaking, until either of the two goes on."""
    agents, end_ms = call.agent.latest(said.end_ms), call.next_speech_ms(said.end_ms)
    is_covered = agents is not None and agents.end_ms > said.end_ms
    if is_covered or not awaits_answer(call, said, said.start_ms, end_ms):
        return 0
    return max(0, end_ms - said.end_ms)


def _join_tries(call: AgentCall, turns: Sequence[UserTurn], limits: FaultLimits) -> None:
    """Let a turn that the agent lets pass fare as badly as any that follows before it speaks."""
    for agents, group in groupby(turns, lambda turn: call.agent.following(turn.said.start_ms)):
        tries = list(group)
        longest_ms = max(turn.wait_ms for turn in tries)
        tries[-1].is_spoilt |= agents is None and longest_ms > 1000 * limits.slow_reply_s
        tries[-1].ends_exchange = True
        for later, turn in pairwise(reversed(tries)):
            turn.wait_ms = max(turn.wait_ms, later.wait_ms)
            turn.is_spoilt |= later.is_spoilt


def _cause_ms(call: AgentCall, fault: Fault) -> int:
    """Return a time in or after the turn that a fault belongs to, and before the next turn."""
    entry = call.agent.latest(fault.start_ms + 1)
    is_overlap = fault.kind is CUT_OFF and not fault.is_in_pause
    return entry.start_ms if entry and is_overlap else fault.start_ms


def user_turns(
    call: AgentCall, replies: Sequence[Reply], faults: Sequence[Fault], limits: FaultLimits
) -> list[UserTurn]:
    """Return the user's turns, each with the wait and the faults that follow it."""
    passages = passages_of(call.user.utterances)
    turns = [UserTurn(said, False, _silence_after_ms(call, said)) for said in passages]
    starts_ms = [said.start_ms for said in passages]
    if not turns:
        return []

    def turn_at(time_ms: int) -> UserTurn:
        return turns[max(0, bisect_right(starts_ms, time_ms) - 1)]

    for held in (one for one in call.floor.turns if one.channel != call.agent_channel):
        for said in held.utterances:
            turn_at(said.start_ms).holds_floor = True
    for reply in (one for one in replies if one.channel == call.agent_channel):
        turn = turn_at(reply.prompt_end_ms)
        turn.is_answered = True
        if not is_left_unfinished(call, turn.said):
            turn.wait_ms = max(turn.wait_ms, reply.latency_ms)
    # A silence after "one moment" is a wait too, even if it is too short to be a fault.
    for silence in dead_airs(call, limits.model_copy(update={"dead_air_s": limits.slow_reply_s})):
        turn = turn_at(silence.start_ms)
        if silence.start_ms >= turn.said.end_ms + turn.wait_ms:
            turn.wait_ms += silence.end_ms - silence.start_ms
    for fault in (one for one in faults if one.kind not in (SLOW_REPLY, DEAD_AIR)):
        turn_at(_cause_ms(call, fault)).is_spoilt = True
    counted = [turn for turn in turns if turn.holds_floor or turn.is_spoilt]
    _join_tries(call, [turn for turn in counted if turn.holds_floor], limits)
    return counted
