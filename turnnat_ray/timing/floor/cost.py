"""What each of the user's turns costs them, in waiting and in faults.

No turn costs more than 1, so a fault that adds a turn cannot lower the mean. Nor can cheap turns be
had by ignoring the user, whose repeated tries cost as much as the last, or by drawing murmurs from
them, which count only if the agent mishandles them.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from turnnat_ray.timing.floor.chances import CUT_OFF, Chance, wait_cost
from turnnat_ray.timing.floor.evidence import AgentCall
from turnnat_ray.timing.segments import Segment


@dataclass
class UserTurn:
    """The user's speech up to a pause between sentences, and what the agent made of it."""

    said: Segment
    holds_floor: bool = True
    """False for a murmur or a failed interruption, through which the agent talks on."""
    wait_ms: int = 0
    """All that the user then waits for the agent's words, with any stall or dead air."""
    is_answered: bool = False
    ends_exchange: bool = False
    """Whether it is the last before the agent speaks, or before the call ends."""
    is_spoilt: bool = False
    """Whether the agent cut it off, talked over it, stopped for it wrongly or never answered."""

    @property
    def cost(self) -> float:
        """From 0 for an answer at once to 1 for a spoilt turn."""
        return 1 if self.is_spoilt else wait_cost(self.wait_ms)


def _passages(call: AgentCall) -> list[UserTurn]:
    holding = {
        call.user.passage_of(one) for one in call.user.utterances if one in call.floor.holding
    }
    return [UserTurn(said, holds_floor=said in holding) for said in call.user.passages]


def _turn_at(turns: Sequence[UserTurn], time_ms: int) -> UserTurn:
    return turns[max(0, bisect_right(turns, time_ms, key=lambda turn: turn.said.start_ms) - 1)]


def _join_tries(call: AgentCall, turns: Sequence[UserTurn]) -> None:
    """Let a turn that the agent lets pass fare as badly as any that follows before it speaks."""
    for agents, group in groupby(turns, lambda turn: call.agent.following(turn.said.start_ms)):
        tries = list(group)
        longest_ms = max(turn.wait_ms for turn in tries)
        tries[-1].is_spoilt |= agents is None and longest_ms > 1000 * call.limits.slow_reply_s
        tries[-1].ends_exchange = True
        for later, turn in pairwise(reversed(tries)):
            turn.wait_ms = max(turn.wait_ms, later.wait_ms)
            turn.is_spoilt |= later.is_spoilt


def _cause_ms(call: AgentCall, chance: Chance) -> int:
    """Return a time in or after the turn that a fault belongs to, and before the next turn."""
    entry = call.agent.latest(chance.start_ms + 1)
    is_overlap = chance.fault is CUT_OFF and not chance.is_silence
    return entry.start_ms if entry and is_overlap else chance.start_ms


def user_turns(call: AgentCall, chances: Sequence[Chance]) -> list[UserTurn]:
    """Return the user's turns, each with the waits and the faults that follow it."""
    if not (turns := _passages(call)):
        return []
    for chance in chances:
        if chance.reply and chance.reply.channel != call.agent_channel:
            _turn_at(turns, chance.reply.start_ms).holds_floor = True
    holding = [turn for turn in turns if turn.holds_floor]
    for chance in chances:
        if chance.fault and chance.fault.spoils_turn:
            _turn_at(turns, _cause_ms(call, chance)).is_spoilt = True
        if not holding:
            continue
        turn = _turn_at(holding, chance.start_ms)
        if not turn.said.start_ms <= chance.start_ms < turn.said.end_ms:
            turn.wait_ms += chance.wait_ms
        if chance.reply and chance.reply.channel == call.agent_channel:
            _turn_at(holding, chance.reply.start_ms - 1).is_answered = True
    _join_tries(call, holding)
    return [turn for turn in turns if turn.holds_floor or turn.is_spoilt]
