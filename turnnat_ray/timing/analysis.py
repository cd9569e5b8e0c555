"""A conversation's events, set against human norms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.events import Events
from turnnat_ray.timing.findings import FINDING_SEVERITY, Sentence, describe, severity
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.stretch import Breakdown, Stretch
from turnnat_ray.timing.surprise import Windows, WorstWindow, pool

WORST_MOMENTS = 3
MIN_SCORED_S = 5


@dataclass(frozen=True)
class TimingAnalysis:
    """Each part is computed when first asked for. Arrays have one entry per event."""

    stretch: Stretch
    speakers: Sequence[str]
    """By channel."""
    norms: Norms

    @property
    def events(self) -> Events:
        """Those of the judged stretch, in order of start."""
        return self.stretch.events

    @cached_property
    def _shares(self) -> Doubles:
        return self.norms.share_as_extreme(self.events)

    @cached_property
    def surprise(self) -> Doubles:
        """In nats."""
        return np.log(1 / self._shares)

    @cached_property
    def percentile(self) -> Doubles:
        """Among the human events of the same category."""
        return 100 * (1 - self._shares)

    @cached_property
    def severity(self) -> Doubles:
        """What findings are ranked by."""
        return severity(self.events, self.surprise)

    @cached_property
    def is_finding(self) -> Bools:
        """Whether each event is worth a listen."""
        return self.severity >= FINDING_SEVERITY

    def sentences(self, chosen: Bools | Ints) -> list[Sentence]:
        """Put the chosen events into words."""
        return describe(self.events[chosen], self.percentile[chosen], self.speakers, self.norms)

    @cached_property
    def worst_moments(self) -> list[Sentence]:
        """The worst few events, even where they are too ordinary to be findings."""
        worst_first = np.lexsort((-self.events.measure, -self.severity))
        return self.sentences(worst_first[self.percentile[worst_first] > 50][:WORST_MOMENTS])

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """Why this is no whole conversation, if it is none."""
        return self.stretch.breakdown(self.speakers)

    @cached_property
    def _windows(self) -> Windows:
        return pool(self.events, self.surprise, self.stretch.first, self.stretch.stop)

    @cached_property
    def score(self) -> float | None:
        """`timing_surprise`; None with too little talk."""
        return self._windows.score() if self.stretch.stop >= MIN_SCORED_S * FRAME_HZ else None

    @cached_property
    def worst_window(self) -> WorstWindow | None:
        """The most surprising window of a recording that has a score."""
        return None if self.score is None else self._windows.worst()

    def score_of(self, channel: int) -> float | None:
        """Return the `timing_surprise` of one speaker's own events."""
        own, stretch = self.events.channel == channel, self.stretch
        return pool(self.events[own], self.surprise[own], stretch.first, stretch.stop).score()
