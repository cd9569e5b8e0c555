"""How soon a speaker replies, from where the speech truly ends and starts."""

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.call import Basis
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Count, Detail, Quantile, Rate, Sample, View


def latencies_ms(analysis: Analysis, channel: int) -> Ints:
    """Return the latency of each reply of a speaker; negative for one that overlaps."""
    return np.array(
        [one.latency_ms for one in analysis.account.timed_replies if one.channel == channel], int
    )


def _gaps_ms(analysis: Analysis, channel: int) -> Ints:
    """Leave out the replies that overlap, or cutting users off would pass for being quick."""
    signed_ms = latencies_ms(analysis, channel)
    return signed_ms[signed_ms >= 0]


def _n_replies(analysis: Analysis, channel: int) -> int:
    return sum(one.channel == channel for one in analysis.account.replies)


def _n_slow(analysis: Analysis, channel: int) -> int:
    return int((_gaps_ms(analysis, channel) > 1000 * analysis.rules.limits.slow_reply_s).sum())


GAPS = Sample("gap_ms", _gaps_ms, Basis.EDGES, is_expected=True)
REPLIES = Detail("num_replies", pa.int64(), of_speaker=_n_replies, basis=Basis.EDGES)
OVER_LIMIT = Detail("num_replies_over_limit", pa.int64(), of_speaker=_n_slow, basis=Basis.EDGES)


def _gap(name: str, label: str, meaning: str, share: float, *shown_in: View) -> Quantile:
    return Quantile(
        f"gap_{name}_s",
        label,
        meaning,
        unit=" s",
        better="lower",
        sample=GAPS,
        share=share,
        shown_in=shown_in,
        rests_on=("latency", "no_answer_s"),
    )


_COMPARED: tuple[View, ...] = ("groups", "differences", "agent headline", "agent groups")
USUAL_GAP = _gap("p50", "Reply gap p50", "Half of the replies come within this.", 0.5, *_COMPARED)
SLOW_GAP = _gap(
    "p90", "Reply gap p90", "Nine in ten come within this.", 0.9, "headline", *_COMPARED
)
LONGEST_GAP = _gap("max", "Longest gap", "The longest wait for a reply.", 1)
DECLARED = (
    USUAL_GAP,
    SLOW_GAP,
    _gap("p95", "Reply gap p95", "19 in 20 replies come within this.", 0.95),
    LONGEST_GAP,
    Rate(
        "slow_reply_share",
        "Over the limit",
        "Replies that take longer than --slow-reply-s.",
        unit="%",
        digits=0,
        better="lower",
        counts=(OVER_LIMIT, REPLIES),
        shown_in=("agent headline",),
        rests_on=("latency", "no_answer_s", "slow_reply_s"),
    ),
    Count(
        REPLIES.name,
        "Replies",
        "Turns that follow one of the partner's.",
        counts=(REPLIES,),
        rests_on=("latency",),
    ),
)
