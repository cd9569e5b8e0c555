"""Whose words lie on each side of an event, and where."""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.events import Events


class Places(NamedTuple):
    """Parallel arrays: where one speaker's words break off, and where someone's next begin."""

    earlier: Ints
    """The channel of the words before."""
    before_ms: Ints
    later: Ints
    after_ms: Ints

    @classmethod
    def of(cls, events: Events) -> "Places":
        earlier = np.where(events.are("pause"), events.channel, 1 - events.channel)
        return cls(earlier, FRAME_MS * events.start, events.channel, FRAME_MS * events.onsets)
