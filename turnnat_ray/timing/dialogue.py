"""A dialogue in the terms of dGSLM (Nguyen et al., arXiv 2203.16502).

Its pauses, gaps and overlaps are defined otherwise than the events of `events.py`.
"""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.segments import Segments

IPU_BREAK_MS = 200
"""An inter-pausal unit (IPU) ends at a longer silence of its channel."""


class Dialogue(NamedTuple):
    """A silence belongs to the channel that ends it, and an overlap to the one that comes in.

    >>> speech = Segments.of([(0, 0, 0.9, ""), (0, 1.5, 3, ""), (1, 2.8, 3.5, "")])
    >>> [kind.lengths_ms.tolist() for kind in Dialogue.of(speech)]
    [[900, 1500, 700], [600], [], [200]]
    """

    ipus: Segments
    pauses: Segments
    gaps: Segments
    overlaps: Segments

    @classmethod
    def of(cls, speech: Segments) -> "Dialogue":
        """Find the units, silences and overlaps in both channels' speech."""
        ipus = speech.where(speech.lengths_ms > 0).merged(IPU_BREAK_MS)

        def from_each_start(starts_ms: Ints, ends_ms: Ints) -> Segments:
            spans_ms = np.column_stack([starts_ms, ends_ms])
            found = Segments(ipus.channels[1:], spans_ms, ipus.texts[1:], ipus.duration_ms)
            return found.where(found.lengths_ms > 0)

        # Each unit but the first starts in a silence, or within the one that has lasted longest.
        heard_ms = np.maximum.accumulate(ipus.ends_ms)[:-1]
        starts_ms, ends_ms = ipus.spans_ms[1:].T
        silences = from_each_start(heard_ms, starts_ms)
        overlaps = from_each_start(starts_ms, np.minimum(ends_ms, heard_ms))

        units = map(ipus.spans_of, (0, 1))
        between = {pair for own in units for pair in zip(own[:-1, 1], own[1:, 0], strict=True)}
        is_pause = np.array([tuple(span) in between for span in silences.spans_ms], bool)
        return cls(ipus, silences.where(is_pause), silences.where(~is_pause), overlaps)
