"""From events' surprise to a recording's `timing_surprise`."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Category, Events

WINDOW_S = 25
# The constants below were chosen on Switchboard's dev partition.
SHARPNESS = 0.5
"""Between the mean of a window's events (0) and the worst of them (infinity)."""
MINOR_WEIGHT = 0.05
REPEATED_BACKCHANNEL = 5 * FRAME_HZ
_CATEGORIES = tuple(Category)


class Pooling(NamedTuple):
    """How a category of event enters a window's score."""

    weight: float
    occurrence_nats: float
    """The surprise that the event happens at all: a reply is expected, an overlap is not."""


_POOLING = {
    Category.REPLY: Pooling(1, 0),
    Category.SHORT_REPLY: Pooling(MINOR_WEIGHT, 0),
    Category.PAUSE: Pooling(1, 1.2),
    Category.HESITATION: Pooling(MINOR_WEIGHT, 0),
    Category.OVERLAP: Pooling(0.5, 1.6),
    Category.BACKCHANNEL: Pooling(1, 0.6),
}


class WorstWindow(NamedTuple):
    """The window of a recording that scores highest."""

    start_s: float
    end_s: float
    surprise: float


class Windows(NamedTuple):
    """The windows that have events."""

    start_s: Doubles
    end_s: Doubles
    surprise: Doubles
    weight: Doubles
    """Below 1 for a window that has only minor events."""

    def worst(self) -> WorstWindow:
        """Return the one that scores highest; there must be one."""
        worst = self.surprise.argmax()
        start_s, end_s = round(self.start_s[worst], 2), round(self.end_s[worst], 2)
        return WorstWindow(start_s, end_s, self.surprise[worst])

    def score(self) -> float | None:
        """Return their weighted mean; None if there are none."""
        return (
            float((self.surprise * self.weight).sum() / self.weight.sum())
            if len(self.weight)
            else None
        )


def count_windows(first: int, stop: int) -> int:
    """Return the nearest whole number of windows between two frames, at least one."""
    return max(1, round((stop - first) / (WINDOW_S * FRAME_HZ)))


def pooling_of(events: Events, table: Mapping[Category, Pooling]) -> tuple[Doubles, Doubles]:
    """Return each event's weight and occurrence. A backchannel long after the last is minor."""
    weight, occurrence_nats = np.array([*map(table.get, _CATEGORIES)])[events.category].T
    is_lone = events.are("backchannel") & (events.measure > REPEATED_BACKCHANNEL)
    weight[is_lone], occurrence_nats[is_lone] = MINOR_WEIGHT, 0
    return weight, occurrence_nats


def soft_means(
    starts: Ints, weight: Doubles, nats: Doubles, sharpness: float, first: int, stop: int
) -> Windows:
    """Score equal windows of about 25 s over frames [first, stop).

    A window's score is a soft maximum that is a mean, not a sum, so more events do not raise
    it; nor do more windows raise their mean.
    """
    n_windows = count_windows(first, stop)
    edges = np.arange(n_windows + 1) * ((stop - first) / n_windows) + first
    edges[-1] = stop
    window: Ints = edges[1:-1].searchsorted(starts, "right")
    emphasis = np.exp(sharpness * nats)
    totals = np.bincount(window, weight, n_windows)
    kept = totals.nonzero()[0]
    means = np.bincount(window, weight * emphasis, n_windows)[kept] / totals[kept]
    return Windows(
        edges[kept] / FRAME_HZ,
        edges[kept + 1] / FRAME_HZ,
        np.log(means) / sharpness,
        np.minimum(totals[kept], 1),
    )


def pool(events: Events, surprise: Doubles, first: int, stop: int) -> Windows:
    """Return the windows of `timing_surprise`."""
    weight, occurrence_nats = pooling_of(events, _POOLING)
    return soft_means(events.start, weight, surprise + occurrence_nats, SHARPNESS, first, stop)
