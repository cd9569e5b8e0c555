"""A conversation's events, set against human norms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, runs
from turnnat_ray.timing.events import Category, Events
from turnnat_ray.timing.faults.kinds import Fault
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
    edges_ms: Sequence[Ints]
    """By channel, where its speech truly starts and ends."""
    agent: int | None = None
    faults: Sequence[Fault] = ()

    @cached_property
    def _only_touch(self) -> Bools:
        """Which events are overlaps by the activity's padding alone."""
        events = self.stretch.events
        only_touch = events.are("overlap")
        starts = [runs(own)[:, 0] for own in self.stretch.activity]
        for own, partner in ((0, 1), (1, 0)):
            chosen = only_touch & (events.channel == own)
            entering = np.searchsorted(starts[own], events.start[chosen])
            leaving = np.searchsorted(starts[partner], events.partner_end[chosen]) - 1
            only_touch[chosen] = (
                self.edges_ms[own][entering, 0] >= self.edges_ms[partner][leaving, 1]
            )
        return only_touch

    @cached_property
    def events(self) -> Events:
        """Those of the judged stretch, in order of start. Turns that only touch leave a gap of 0.

        Surprise goes by the stretch's own events, as norms are made of those.
        """
        events, only_touch = self.stretch.events, self._only_touch
        return replace(
            events,
            category=np.where(only_touch, Category.REPLY, events.category),
            end=np.where(only_touch, events.start, events.end),
            measure=np.where(only_touch, 0, events.measure),
        )

    @cached_property
    def _shares(self) -> Doubles:
        return self.norms.share_as_extreme(self.stretch.events)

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
        return severity(self.events, self.surprise) * ~self._only_touch

    @cached_property
    def is_finding(self) -> Bools:
        """Whether each event is worth a listen. The user is not blamed for the agent's faults."""
        events, is_finding = self.events, self.severity >= FINDING_SEVERITY
        for fault in self.faults:
            is_within = (FRAME_MS * events.start < fault.end_ms) & (
                FRAME_MS * events.end > fault.start_ms
            )
            is_finding &= ~is_within | (events.channel == self.agent)
        return is_finding

    def _true_lengths_s(self, events: Events) -> Doubles:
        """Return the measures, with the padding of the activity given back to each silence."""
        if not (is_silence := events.are_silences).any():
            return events.measure / FRAME_HZ
        spans = [runs(own) for own in self.stretch.activity]
        padded = np.concatenate(spans)
        true = np.concatenate([self.edges_ms[c][: len(spans[c])] for c in (0, 1)])
        start_ms, end_ms = (
            dict(zip(padded[:, side].tolist(), true[:, side].tolist(), strict=True))
            for side in (0, 1)
        )
        silences = zip(
            events.start[is_silence].tolist(), events.end[is_silence].tolist(), strict=True
        )
        lengths_s = events.measure / FRAME_HZ
        # One that was cut at the prompt's end starts at no speech's edge.
        true_ms = (start_ms[b] - end_ms.get(a, FRAME_MS * a) for a, b in silences)
        lengths_s[is_silence] = [max(0, length_ms) / 1000 for length_ms in true_ms]
        return lengths_s

    def sentences(self, chosen: Bools | Ints) -> list[Sentence]:
        """Put the chosen events into words."""
        events, percentile = self.events[chosen], self.percentile[chosen]
        return describe(events, self._true_lengths_s(events), percentile, self.speakers, self.norms)

    @cached_property
    def worst_events(self) -> Ints:
        """The places of the worst few events, even where they are too ordinary to be findings."""
        worst_first = np.lexsort((-self.events.measure, -self.severity))
        is_unusual = (self.percentile > 50) & ~self._only_touch
        return worst_first[is_unusual[worst_first]][:WORST_MOMENTS]

    @cached_property
    def worst_moments(self) -> list[Sentence]:
        """Those, in words."""
        return self.sentences(self.worst_events)

    @cached_property
    def breakdown(self) -> Breakdown | None:
        """Why this is no whole conversation, if it is none."""
        return self.stretch.breakdown(self.speakers)

    @cached_property
    def _windows(self) -> Windows:
        return pool(self.stretch.events, self.surprise, self.stretch.first, self.stretch.stop)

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
        return pool(stretch.events[own], self.surprise[own], stretch.first, stretch.stop).score()
