"""Where the time of an agent's replies goes, by its own log."""

import json
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Count, Detail, Quantile, Rate, Sample
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.stats import ratio
from turnnat_ray.timing.floor.chances import ChanceKind
from turnnat_ray.timing.logged.stages import PARTS, TOOL, ReplyStage, Wait

_RESTS_ON = ("latency", "no_answer_s")
_Count = partial(Count, of_agent=True, rests_on=_RESTS_ON)
_Rate = partial(Rate, better="lower", of_agent=True, rests_on=_RESTS_ON)
_Quantile = partial(Quantile, unit=" s", better="lower", of_agent=True, rests_on=_RESTS_ON)
OfWait = Callable[[Wait], int | None]
"""Gives a length in milliseconds, or None for a wait that does not count."""


def _of_logged_agent(name: str, count: Callable[[Analysis, int], int | None]) -> Detail:
    def value(analysis: Analysis, channel: int) -> int | None:
        call = analysis.conversation
        return count(analysis, channel) if call.log and channel == call.agent else None

    return Detail(name, pa.int64(), of_speaker=value, basis=Basis.EDGES)


def _lengths_ms(of_wait: OfWait, analysis: Analysis, channel: int) -> Ints:
    waits = analysis.account.waits.values() if channel == analysis.conversation.agent else ()
    return np.array([ms for ms in map(of_wait, waits) if ms is not None], int)


def _in_seconds(sum_ms: Doubles, count: Doubles) -> Doubles:
    return ratio(sum_ms / 1000, count)


def _mean(
    name: str, label: str, meaning: str, of_wait: OfWait, needs: OfWait | None = None
) -> Rate:
    """Return the mean of `of_wait` over the matched replies.

    A call has no value unless `needs`, by default `of_wait`, gives one for some of its waits. So a
    log that does not time a stage cannot help a limit on that stage to pass.
    """

    def sum_ms(analysis: Analysis, channel: int) -> int | None:
        has_any = len(_lengths_ms(needs or of_wait, analysis, channel))
        return int(_lengths_ms(of_wait, analysis, channel).sum()) if has_any else None

    total = _of_logged_agent(f"{name}_sum_ms", sum_ms)
    count = _of_logged_agent(f"num_{name}_waits", lambda a, c: len(_lengths_ms(of_wait, a, c)))
    return _Rate(f"{name}_s", label, meaning, unit=" s", counts=(total, count), formula=_in_seconds)


def _sample(name: str, of_wait: OfWait) -> Sample:
    return Sample(f"{name}_ms", partial(_lengths_ms, of_wait), Basis.EDGES, is_expected=True)


class StageFigures(NamedTuple):
    """A stage's part of the waits that were matched with the log."""

    mean: Rate
    usual: Quantile
    slow: Quantile


def _figures(stage: ReplyStage) -> StageFigures:
    def part_ms(wait: Wait) -> int | None:
        return wait.parts_ms.get(stage)

    name, label, sample = stage.name, stage.label, _sample(stage.name, part_ms)
    return StageFigures(
        _mean(
            name, label, f"The mean part of a reply's wait that goes to {stage.meaning}.", part_ms
        ),
        _Quantile(
            f"{name}_p50_s",
            f"{label} p50",
            "Its part of half the waits is within this.",
            sample=sample,
            share=0.5,
        ),
        _Quantile(
            f"{name}_p90_s",
            f"{label} p90",
            "Its part of nine waits in ten is within this.",
            sample=sample,
            share=0.9,
        ),
    )


def _heard_ms(wait: Wait) -> int:
    return wait.length_ms


def _tool_ms(wait: Wait) -> int | None:
    return wait.parts_ms.get(TOOL)


def _count(name: str, label: str, meaning: str, count: Callable[[Analysis, int], int]) -> Count:
    return _Count(name, label, meaning, counts=(_of_logged_agent(name, count),))


BY_STAGE = {stage: _figures(stage) for stage in PARTS}
LOGGED_LATENCY = _mean(
    "logged_latency",
    "Logged latency",
    "The mean wait by the agent's own log.",
    lambda w: w.logged_ms,
)
USUAL_MATCHED_GAP = _Quantile(
    "matched_gap_p50_s",
    "Matched gap p50",
    "Half of the replies that were matched with the log come within this.",
    sample=_sample("matched_gap", _heard_ms),
    share=0.5,
)
GAP_WITH_TOOL = _mean(
    "gap_with_tool",
    "Gap with a tool",
    "The mean wait with a tool call in it.",
    lambda wait: wait.length_ms if _tool_ms(wait) else None,
    needs=_tool_ms,
)
GAP_WITHOUT_TOOL = _mean(
    "gap_without_tool",
    "Gap without a tool",
    "The mean wait without one.",
    lambda wait: wait.length_ms if _tool_ms(wait) == 0 else None,
    needs=_tool_ms,
)
_, _TOOL_WAITS = GAP_WITH_TOOL.counts
WITH_TOOL = _Count(
    _TOOL_WAITS.name, "Waits with a tool", "Replies that waited for a tool.", counts=(_TOOL_WAITS,)
)
LOGS = _count("num_logs", "Logs", "Calls that have a log.", lambda *_: 1)
MATCHED = _count(
    "num_matched_replies",
    "Matched replies",
    "Replies after a silence that were found in the log.",
    lambda a, _: len(a.account.waits),
)
UNMATCHED = _count(
    "num_unmatched_replies",
    "Unmatched replies",
    "Replies after a silence that were not, in calls that have a log.",
    lambda a, c: len(GAPS.of_speaker(a, c)) - len(a.account.waits),
)
DROPPED = _count(
    "num_dropped_replies",
    "Dropped replies",
    "Replies that were begun, and dropped without a sound.",
    lambda a, _: sum(one.kind is ChanceKind.DROPPED_REPLY for one in a.account.chances),
)


def _settings(analysis: Analysis) -> str | None:
    joined = analysis.conversation.log
    return json.dumps(joined.log.settings) if joined and joined.log.settings else None


AGENT_SETTINGS = Detail("agent_settings", pa.string(), _settings, basis=Basis.NOTHING)
DECLARED = (
    *chain(*BY_STAGE.values()),
    *(LOGGED_LATENCY, USUAL_MATCHED_GAP, GAP_WITH_TOOL, GAP_WITHOUT_TOOL),
    *(LOGS, MATCHED, UNMATCHED, WITH_TOOL, DROPPED, AGENT_SETTINGS),
)
