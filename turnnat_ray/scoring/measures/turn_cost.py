"""What an agent costs its users for each turn. Ranks and the gate `worse` rest on these."""

from collections.abc import Callable
from functools import partial
from statistics import fmean

import pyarrow as pa

from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.faults import RESTS_ON
from turnnat_ray.scoring.measures.kinds import Count, Detail, OfSpeaker, Score
from turnnat_ray.timing.floor.cost import UserTurn

_Score = partial(Score, of_agent=True, rests_on=RESTS_ON, shown_in=())


def _over_turns(pool: Callable[[list[float]], float], of: Callable[[UserTurn], float]) -> OfSpeaker:
    def value(analysis: Analysis, channel: int) -> float | None:
        is_agent, turns = channel == analysis.conversation.agent, analysis.account.user_turns
        return float(pool([of(turn) for turn in turns])) if is_agent and turns else None

    return value


def _n_long_waits(analysis: Analysis, channel: int) -> int | None:
    limit_ms = 1000 * analysis.rules.limits.slow_reply_s
    is_agent = channel == analysis.conversation.agent
    return (
        sum(turn.wait_ms > limit_ms for turn in analysis.account.user_turns) if is_agent else None
    )


COST_PER_TURN = _Score(
    "cost_per_turn",
    "Cost per turn",
    "What waits and faults cost the user each time they speak: 0 for an answer at once, 0.25 for "
    "a wait of 2 s, 0.5 for 3.5 s, and 1 for a spoilt turn.",
    better="lower",
    of_speaker=_over_turns(fmean, lambda turn: turn.cost),
    shown_in=("agent headline", "agent groups"),
)
SPOILT_TURN_SHARE = _Score(
    "spoilt_turn_share",
    "Spoilt turns",
    "The user's turns that met a cut-off, a talk-over, a false stop or no answer.",
    unit="%",
    digits=0,
    better="lower",
    of_speaker=_over_turns(fmean, lambda turn: turn.is_spoilt),
)
COMPLETED_REPLIES = _Score(
    "completed_replies",
    "Completed replies",
    "In each call, the user's turns that got a reply and were not spoilt.",
    digits=1,
    better="higher",
    of_speaker=_over_turns(sum, lambda turn: turn.is_answered and not turn.is_spoilt),
)
EXCHANGES = _Score(
    "exchanges",
    "Exchanges",
    "How often the user has the floor in each call. It falls if calls end early.",
    digits=1,
    of_speaker=_over_turns(sum, lambda turn: turn.ends_exchange),
)
LONG_WAITS = Count(
    "num_long_waits",
    "Long waits",
    "The user's turns with a wait over --slow-reply-s, whoever ended it.",
    counts=(Detail("num_long_waits", pa.int64(), of_speaker=_n_long_waits),),
    of_agent=True,
    rests_on=RESTS_ON,
)

DECLARED = (COST_PER_TURN, SPOILT_TURN_SHARE, COMPLETED_REPLIES, EXCHANGES, LONG_WAITS)
