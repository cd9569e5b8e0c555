"""The stretch of a recording that is judged, and whether a conversation took place in it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.timing.activity import FRAME_HZ, fill, runs
from turnnat_ray.timing.events import FULL_TURN, Events, find_events
from turnnat_ray.timing.findings import clock

MAX_MONOLOGUE_S = 30
"""A listener may well stay silent through a clip this short; in a longer one they are absent."""
NONSTOP_SHARE = 0.95
NONSTOP_MIN_S = 10
TALKED_OVER_SHARE = 0.8
TALKED_OVER_MIN_S = 2


@dataclass(frozen=True)
class Stretch:
    """Frames [first, stop) of a recording, with the events in them."""

    activity: Bools
    """From the recording's start up to `stop`."""
    first: int
    events: Events
    dead_from_s: Sequence[float | None]

    @property
    def stop(self) -> int:
        return self.activity.shape[1]

    @property
    def judged(self) -> Bools:
        return self.activity[:, self.first :]

    def _never_stops(self, channel: int) -> bool:
        judged = self.judged[channel]
        if len(judged) >= NONSTOP_MIN_S * FRAME_HZ and judged.mean() >= NONSTOP_SHARE:
            return True
        spans = runs(self.activity[1 - channel])
        partner_turns = fill(spans[spans[:, 1] - spans[:, 0] > FULL_TURN], self.stop)
        return bool(
            partner_turns.sum() >= TALKED_OVER_MIN_S * FRAME_HZ
            and self.activity[channel, partner_turns].mean() >= TALKED_OVER_SHARE
        )

    def breakdown(self, names: Sequence[str]) -> str | None:
        """Say why this is no whole conversation, whatever its events score."""
        for name, dead_s in zip(names, self.dead_from_s, strict=True):
            if dead_s is not None:
                return f"{name} is dead from {clock(dead_s)}" if dead_s else f"{name} never speaks"
        nonstop = [channel for channel in (0, 1) if self._never_stops(channel)]
        return f"{' and '.join(names[c] for c in nonstop)}: nonstop speech" if nonstop else None


def judged_stretch(activity: Bools, from_s: float, dead_from_s: Sequence[float | None]) -> Stretch:
    """Leave out what comes before `from_s`, and all that follows a channel's death."""
    is_clip = activity.shape[1] <= MAX_MONOLOGUE_S * FRAME_HZ
    ends_s = [time_s for time_s in dead_from_s if time_s or (time_s == 0 and not is_clip)]
    if ends_s:
        activity = activity[:, : round(min(ends_s) * FRAME_HZ)]
    first = min(round(from_s * FRAME_HZ), activity.shape[1])
    events = find_events(activity)
    # A reply to the prompt counts, although its gap or overlap may begin within the prompt.
    is_reply = events.are("gap") | events.are("overlap")
    inside = np.where(is_reply, events.end, events.start) >= first
    return Stretch(activity, first, events[inside], dead_from_s)
