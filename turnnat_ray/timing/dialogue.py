"""A dialogue in the terms of dGSLM (Nguyen et al., arXiv 2203.16502), which are not our events'."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.timing.activity import join_close

IPU_BREAK_MS = 200
"""An inter-pausal unit ends at a longer silence of its channel."""


class Stretches(NamedTuple):
    """Parallel arrays with one entry per stretch of time."""

    starts_ms: Ints
    ends_ms: Ints
    channels: Ints

    def where(self, chosen: Bools) -> "Stretches":
        return Stretches(*(column[chosen] for column in self))

    @property
    def lengths_ms(self) -> Ints:
        return self.ends_ms - self.starts_ms


class Dialogue(NamedTuple):
    """A silence belongs to the channel that ends it, and an overlap to the one that comes in.

    >>> found = Dialogue.of([np.array([[0, 900], [1500, 3000]]), np.array([[2800, 3500]])], 0)
    >>> [kind.lengths_ms.tolist() for kind in found]
    [[900, 1500, 700], [600], [], [200]]
    """

    ipus: Stretches
    pauses: Stretches
    gaps: Stretches
    overlaps: Stretches

    @classmethod
    def of(cls, speech_ms: Sequence[Ints], from_ms: int) -> "Dialogue":
        """Take each channel's [start, end) spans, as if the recording were cut at `from_ms`."""
        cut = (np.maximum(own, from_ms) for own in speech_ms)
        units = [join_close(own[own[:, 1] > own[:, 0]], IPU_BREAK_MS) for own in cut]
        starts, ends = np.concatenate(units).T
        order = np.argsort(starts, kind="stable")
        channels = np.repeat([0, 1], [len(own) for own in units])
        ipus = Stretches(starts[order], ends[order], channels[order])

        # Each unit but the first starts in a silence, or within the one that has lasted longest.
        heard_ms = np.maximum.accumulate(ipus.ends_ms)[:-1]
        starts, ends, channels = (column[1:] for column in ipus)
        silences = Stretches(heard_ms, starts, channels).where(starts > heard_ms)
        between = {pair for own in units for pair in zip(own[:-1, 1], own[1:, 0], strict=True)}
        is_pause = np.array([one in between for one in zip(*silences[:2], strict=True)], bool)
        overlaps = Stretches(starts, np.minimum(ends, heard_ms), channels).where(starts < heard_ms)
        return cls(ipus, silences.where(is_pause), silences.where(~is_pause), overlaps)
