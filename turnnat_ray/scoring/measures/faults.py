"""An agent's faults by kind, and what its waits and faults cost the user for each turn."""

from collections.abc import Sequence
from itertools import chain

import pyarrow as pa

from turnnat_ray.call import Basis
from turnnat_ray.corpus.speakers import role_of
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Count, Detail, Rate, View, per_minute
from turnnat_ray.timing.faults.kinds import FAULT_KINDS, FaultKind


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


def _figures(
    name: str, label: str, meaning: str, kinds: Sequence[FaultKind], shown_in: tuple[View, ...] = ()
) -> tuple[Count, Rate]:
    def count(analysis: Analysis, channel: int) -> int | None:
        is_agent = channel == analysis.conversation.agent
        return sum(fault.kind in kinds for fault in analysis.faults) if is_agent else None

    basis = Basis.TIMING if any(kind.needs_both_voices for kind in kinds) else Basis.EDGES
    column = Detail(f"num_{name}", pa.int64(), of_speaker=count, basis=basis)
    rests_on = ("latency", "faults", "words", *{kind.limit: 0 for kind in kinds if kind.limit})
    return Count(
        column.name, label, meaning, counts=(column,), of_agent=True, rests_on=rests_on
    ), Rate(
        f"{name}_per_min",
        label,
        f"{meaning} Counted for each minute in which either speaks.",
        unit="/min",
        better="lower",
        counts=(column, AGENT_S),
        formula=per_minute,
        of_agent=True,
        rests_on=rests_on,
        shown_in=shown_in,
    )


NUM_FAULTS, FAULTS_PER_MIN = _figures(
    "faults",
    "Faults",
    "The agent's faults of all kinds.",
    FAULT_KINDS,
    ("agent headline", "agent groups"),
)
BY_KIND = {kind: _figures(kind.name, kind.label, kind.meaning, [kind]) for kind in FAULT_KINDS}

DECLARED = (NUM_FAULTS, FAULTS_PER_MIN, ROLE, JUDGED_FROM, *chain(*BY_KIND.values()))
