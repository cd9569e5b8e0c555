"""An agent's faults by kind: their counts, their chances and their rates."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray.call import Basis
from turnnat_ray.corpus.speakers import role_of
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Count, Detail, Rate, View, per_minute
from turnnat_ray.timing.floor.chances import (
    FAULT_KINDS,
    SLOW_REPLY,
    Chance,
    ChanceOutcome,
    FaultKind,
    FaultLimits,
)
from turnnat_ray.timing.floor.marks import MARKED_WRONG


def _agent_s(analysis: Analysis, channel: int) -> float | None:
    return analysis.talk_s if channel == analysis.conversation.agent else None


def _judged_from(analysis: Analysis) -> str:
    speech = analysis.speech
    source = "mono audio" if speech.is_mono else "audio" if speech.profile else "timing"
    return f"{source} and words" if analysis.conversation.words else source


ROLE = Detail(
    "role",
    pa.string(),
    of_speaker=lambda a, c: role_of(c, a.conversation.agent),
    basis=Basis.NOTHING,
)
AGENT_S = Detail("agent_judged_s", pa.float64(), of_speaker=_agent_s, basis=Basis.EDGES)
JUDGED_FROM = Detail("judged_from", pa.string(), _judged_from, basis=Basis.NOTHING)
JUDGED_FROM_PARTS = {
    f"{source} and words" if has_words else source: (source, has_words)
    for source in ("mono audio", "audio", "timing")
    for has_words in (False, True)
}
"""Each value of the column `judged_from`, with its kind of input and whether there were words."""


def _counter(name: str, is_counted: Callable[[Chance], bool], basis: Basis) -> Detail:
    """Return a column that counts some of the agent's chances."""

    def count(analysis: Analysis, channel: int) -> int | None:
        if channel != analysis.conversation.agent:
            return None
        return sum(one.owner == channel and is_counted(one) for one in analysis.account.chances)

    return Detail(name, pa.int64(), of_speaker=count, basis=basis)


class FaultFigures(NamedTuple):
    """The figures of one kind of fault, or of all kinds together."""

    n_faults: Count
    n_chances: Count
    rate: Rate
    per_min: Rate


RESTS_ON = ("latency", "faults", "words", *FaultLimits.model_fields)
_Count = partial(Count, of_agent=True, rests_on=RESTS_ON)
_Rate = partial(Rate, better="lower", of_agent=True, rests_on=RESTS_ON)


def _figures(
    names: tuple[str, str], label: str, meaning: str, kinds: Sequence[FaultKind], *shown_in: View
) -> FaultFigures:
    """`names` are what the figures' names call one such fault, and several."""
    (name, plural), at = names, {chance for kind in kinds for chance in kind.chances}
    basis = Basis.TIMING if any(kind.needs_both_voices for kind in kinds) else Basis.EDGES
    faults = _counter(f"num_{plural}", lambda one: one.fault in kinds, basis)
    chances = _counter(f"num_{name}_chances", lambda one: one.is_judged and one.kind in at, basis)
    rests_on = tuple(one for one in RESTS_ON if one != "slow_reply_s" or SLOW_REPLY in kinds)
    count, rate = partial(_Count, rests_on=rests_on), partial(_Rate, rests_on=rests_on)
    noun = "chance" if kinds[1:] else kinds[0].chance_noun
    return FaultFigures(
        count(faults.name, label, meaning, counts=(faults,)),
        count(
            chances.name, f"{label}: chances", f"The {noun}s that were judged.", counts=(chances,)
        ),
        rate(
            f"{name}_rate",
            label,
            f"{meaning} As a share of the {noun}s that were judged.",
            unit="%",
            digits=0,
            counts=(faults, chances),
            shown_in=shown_in,
        ),
        rate(
            f"{plural}_per_min",
            f"{label} a minute",
            f"{meaning} Counted for each minute in which either speaks.",
            unit="/min",
            counts=(faults, AGENT_S),
            formula=per_minute,
        ),
    )


ALL_KINDS = _figures(
    ("fault", "faults"),
    "Faults",
    "The agent's faults of all kinds.",
    FAULT_KINDS,
    "agent headline",
    "agent groups",
)
BY_KIND = {
    kind: _figures((kind.name, kind.name), kind.label, kind.meaning, [kind]) for kind in FAULT_KINDS
}
_UNCLEAR = _counter(
    "num_unclear", lambda one: one.verdict.outcome is ChanceOutcome.UNCLEAR, Basis.EDGES
)
_SEEN = _counter(
    "num_chances", lambda one: one.verdict.outcome is not ChanceOutcome.EXCUSED, Basis.EDGES
)
NUM_CHANCES = _Count(_SEEN.name, "Chances", "The agent's chances, unless excused.", counts=(_SEEN,))
NUM_UNCLEAR = _Count(
    _UNCLEAR.name, "Unclear", "Chances that the evidence leaves open.", counts=(_UNCLEAR,)
)
_WRONG = _counter("num_marked_wrong", lambda one: one.verdict is MARKED_WRONG, Basis.EDGES)
NUM_MARKED_WRONG = _Count(
    _WRONG.name, "Marked wrong", "Faults that --marks took out.", counts=(_WRONG,)
)
UNCLEAR_SHARE = _Rate(
    "unclear_share",
    "Unclear chances",
    "The share of the agent's chances that the evidence leaves open.",
    unit="%",
    digits=0,
    counts=(_UNCLEAR, _SEEN),
)

DECLARED = (
    *ALL_KINDS,
    *(NUM_CHANCES, NUM_UNCLEAR, UNCLEAR_SHARE, ROLE, JUDGED_FROM),
    *chain(*BY_KIND.values()),
    NUM_MARKED_WRONG,
)
