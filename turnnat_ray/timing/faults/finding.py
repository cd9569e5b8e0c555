"""Finding all faults of a call, one for each stretch of time."""

from bisect import bisect_left, insort
from operator import attrgetter

from turnnat_ray.timing.faults.collisions import cut_offs, false_stops, talk_overs
from turnnat_ray.timing.faults.evidence import Evidence
from turnnat_ray.timing.faults.kinds import Fault
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.timing.faults.silences import dead_airs, no_answers, slow_replies
from turnnat_ray.timing.turns import SENTENCE_PAUSE_MS

_COLLISIONS = (cut_offs, talk_overs)
_SILENCES = (no_answers, dead_airs, slow_replies)
_FINDERS = (*_COLLISIONS, false_stops, *_SILENCES)
"""The most specific first."""
_START = attrgetter("start_ms")


def find_faults(call: Evidence, limits: FaultLimits, hears_both: bool = True) -> list[Fault]:
    """Return the agent's faults, in order of start. No two overlap."""
    kept: list[Fault] = []
    for find in _FINDERS if hears_both else _SILENCES:
        # Two who take a breath and go on talking at once are still in one collision.
        apart_ms = SENTENCE_PAUSE_MS if find in _COLLISIONS else 0
        for fault in find(call, limits):
            index = bisect_left(kept, fault.end_ms, key=_START)
            if not index or kept[index - 1].end_ms + apart_ms <= fault.start_ms:
                insort(kept, fault, key=_START)
    return kept
