"""The clipped offset of the floor's transfers, which ranks conversations that have no agent."""

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Doubles
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.scoring.measures.kinds import Detail, Rate

EARLIEST_S, LATEST_S = -0.5, 4.0
LONG_OVERLAP_S, LONG_OVERLAP_PART = 0.7, 2
"""People like a brief overlap. Each second beyond this length counts as two of silence."""
GAP_S, LEAST_GAP_SHARE = 0.1, 0.2
"""Even lively people leave a gap this long before this share of their replies."""


def _offsets_s(analysis: Analysis) -> Doubles:
    """Return each reply's offset. A turn that goes unanswered has the latest."""
    account = analysis.account
    offsets_s = [reply.latency_ms / 1000 for reply in account.timed_replies]
    offsets_s += [LATEST_S for chance in account.chances if chance.is_unanswered]
    return np.clip(offsets_s, EARLIEST_S, LATEST_S)


def _total_s(analysis: Analysis) -> float:
    """Sum the offsets, and charge for long overlaps and for too few gaps.

    One missing gap is forgiven, so that a short clip may have none.
    """
    offsets_s = _offsets_s(analysis)
    overlaps_s = np.array([one.both_speak_ms / 1000 for one in analysis.account.overlaps])
    charges_s = np.clip(LONG_OVERLAP_PART * (overlaps_s - LONG_OVERLAP_S), 0, LATEST_S)
    n_too_few = max(0, LEAST_GAP_SHARE * len(offsets_s) - (offsets_s > GAP_S).sum() - 1)
    return round(float(offsets_s.sum() + charges_s.sum() + LATEST_S * n_too_few), 3)


CLIPPED_OFFSET = Rate(
    "clipped_offset_s",
    "Clipped offset",
    "The mean time from a turn's end to the reply, with charges for long overlaps and for haste.",
    unit=" s",
    better="lower",
    counts=(
        Detail("offset_total_s", pa.float64(), _total_s),
        Detail("num_offsets", pa.int64(), lambda a: len(_offsets_s(a))),
    ),
    rests_on=("offset", "latency", "no_answer_s"),
    shown_in=("groups", "differences"),
)

DECLARED = (CLIPPED_OFFSET,)
