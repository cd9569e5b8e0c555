"""How unusual a call's events are among people's: its `timing_surprise` and its findings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.events import Category, Events
from turnnat_ray.timing.floor.chances import Fault
from turnnat_ray.timing.norms import Norms, measure_bins
from turnnat_ray.timing.region import ScoredRegion

WINDOW_MS = 25_000
# The constants below were chosen on Switchboard's dev partition and two rounds of ratings.
SHARPNESS = 0.2
"""Between the mean of a window's events (0) and the worst of them (infinity)."""
ORDINARY_NATS, ORDINARY_PART = 1.75, 0.15
"""Below the first, only this part of a difference counts: quick replies excuse no slow one."""
HASTE_RUN, HASTE_PART = 10, 0.3
"""People leave a gap now and then, so this many changes of speaker without one are a surprise."""
REPEATED_BACKCHANNEL_MS = 5000
_CATEGORIES = tuple(Category)


class Pooling(NamedTuple):
    """How a category of event enters a window's score: as `part` × surprise + occurrence."""

    weight: float
    part: float = 1
    occurrence_nats: float = 0
    """The surprise that the event happens at all: a reply is expected, an overlap is not."""


MINOR = Pooling(0.05)
_POOLING = {
    Category.REPLY: Pooling(1),
    Category.SHORT_REPLY: MINOR,
    Category.PAUSE: Pooling(0.25, occurrence_nats=1.25),
    Category.HESITATION: MINOR,
    # People rate talk with many overlaps as flowing well, so an overlap weighs little.
    Category.OVERLAP: Pooling(0.15, part=0.5, occurrence_nats=1.25),
    Category.BACKCHANNEL: Pooling(0.2, part=1.25),
}


class WorstWindow(NamedTuple):
    """The window of a recording that scores highest."""

    start_s: float
    end_s: float
    surprise: float


class Windows(NamedTuple):
    """The scores of the windows that hold any event, as parallel arrays."""

    start_s: Doubles
    end_s: Doubles
    surprise: Doubles
    weight: Doubles
    """Below 1 for a window that has only minor events."""

    def worst(self) -> WorstWindow:
        """Return the window that scores highest. There must be at least one."""
        worst = self.surprise.argmax()
        start_s, end_s = round(self.start_s[worst], 2), round(self.end_s[worst], 2)
        return WorstWindow(start_s, end_s, self.surprise[worst])

    def score(self) -> float | None:
        """Return the windows' weighted mean, or None if there are no windows."""
        return (
            float((self.surprise * self.weight).sum() / self.weight.sum())
            if len(self.weight)
            else None
        )


def count_windows(start_ms: int, end_ms: int) -> int:
    """Return the nearest whole number of windows between two times, at least one."""
    return max(1, round((end_ms - start_ms) / WINDOW_MS))


def haste_of(events: Events, norms: Norms) -> Doubles:
    """Return, for each change of speaker, the surprise that it and those before were all so quick.

    No single reply is too quick for people. Without this, talk with no gaps would score best.
    """
    nats, changes = np.zeros(len(events)), np.flatnonzero(events.are_replies)
    if len(changes) >= HASTE_RUN:
        gaps = (measure_bins(events) * events.are("gap"))[changes]
        longest = np.lib.stride_tricks.sliding_window_view(gaps, HASTE_RUN).max(axis=1)
        nats[changes[HASTE_RUN - 1 :]] = -HASTE_RUN * np.log(norms.shares_as_quick[longest])
    return nats


def pooling_of(
    events: Events, surprise: Doubles, haste: Doubles, table: Mapping[Category, Pooling]
) -> tuple[Doubles, Doubles]:
    """Return each event's weight and its nats. A backchannel long after the last is minor."""
    rows = np.array([*map(table.get, _CATEGORIES)], float)[events.category]
    rows[events.are("backchannel") & (events.measure_ms > REPEATED_BACKCHANNEL_MS)] = MINOR
    weight, part, occurrence_nats = rows.T
    nats = part * surprise + occurrence_nats
    least = ORDINARY_NATS - ORDINARY_PART * (ORDINARY_NATS - nats)
    return weight, np.max([nats, least, HASTE_PART * haste], axis=0)


def soft_means(
    event_starts_ms: Ints, weight: Doubles, nats: Doubles, start_ms: int, end_ms: int
) -> Windows:
    """Score equal windows of about 25 s from `start_ms` to `end_ms`.

    A window's score is a soft maximum that is a mean, not a sum, so more events do not raise
    it; nor do more windows raise their mean.
    """
    n_windows = count_windows(start_ms, end_ms)
    edges = np.arange(n_windows + 1) * ((end_ms - start_ms) / n_windows) + start_ms
    edges[-1] = end_ms
    window: Ints = edges[1:-1].searchsorted(event_starts_ms, "right")
    emphasis = np.exp(SHARPNESS * nats)
    totals = np.bincount(window, weight, n_windows)
    kept = totals.nonzero()[0]
    means = np.bincount(window, weight * emphasis, n_windows)[kept] / totals[kept]
    return Windows(
        edges[kept] / 1000,
        edges[kept + 1] / 1000,
        np.log(means) / SHARPNESS,
        np.minimum(totals[kept], 1),
    )


def pool(events: Events, surprise: Doubles, haste: Doubles, start_ms: int, end_ms: int) -> Windows:
    """Return the windows of `timing_surprise`."""
    weight, nats = pooling_of(events, surprise, haste, _POOLING)
    return soft_means(events.start_ms, weight, nats, start_ms, end_ms)


FINDING_SEVERITY = 2.7
"""An event this severe is a finding. By Switchboard's norms, that is a reply after 1.25 s."""
# A late reply matters more than an equally rare pause, and that more than a rare hesitation.
_SALIENCE = {
    Category.REPLY: 1.0,
    Category.SHORT_REPLY: 0.6,
    Category.PAUSE: 0.75,
    Category.HESITATION: 0.6,
    Category.OVERLAP: 0.75,
    Category.BACKCHANNEL: 0.75,
}


_WORDING = {
    Category.REPLY: ("replied after {length}", "slower than {share} of replies"),
    Category.SHORT_REPLY: (
        "replied briefly after {length}",
        "slower than {share} of short replies",
    ),
    Category.PAUSE: (
        "paused for {length} while {partner} stayed silent",
        "longer than {share} of pauses",
    ),
    Category.HESITATION: (
        "fell silent for {length} and went on",
        "longer than {share} of hesitations",
    ),
    Category.OVERLAP: ("talked over {partner} for {length}", "longer than {share} of overlaps"),
    Category.BACKCHANNEL: (
        "backchannelled again after {length}",
        "sooner than {share} of backchannels",
    ),
}


def share_text(percentile: float) -> str:
    """Round down, so that the sentence stays true and never says 100%."""
    return "99.9%" if percentile >= 99.9 else f"{math.floor(percentile)}%"


MIN_SCORED_MS = 5000


@dataclass(frozen=True)
class TimingAnalysis:
    """A call's events, set against human norms. Arrays have one entry for each event."""

    region: ScoredRegion
    events: Events
    """The region's events, in which an overlap of the activity's padding alone is a gap of 0."""
    surprise: Doubles
    """In nats."""
    haste: Doubles
    """See `haste_of`."""
    percentile: Doubles
    """Among the human events of the same category."""
    severity: Doubles
    """What findings are ranked by."""
    is_finding: Bools
    true_lengths_ms: Ints
    """The events' measures, with the activity's padding given back to each silence."""
    most_unusual: int | None
    """The place of the worst event, even if it is too ordinary to be a finding."""
    score: float | None
    """The call's `timing_surprise`, or None if there is too little talk."""
    worst_window: WorstWindow | None

    def score_of(self, channel: int) -> float | None:
        """Return the `timing_surprise` of one speaker's own events."""
        own, region = self.events.channel == channel, self.region
        span_ms = region.start_ms, region.end_ms
        return pool(region.events[own], self.surprise[own], self.haste[own], *span_ms).score()

    def describe(self, index: int, names: Sequence[str], norms: Norms) -> str:
        """Say what happened in one event, and how rare that is. `names` are by channel."""
        category, channel = self.events.category[index], self.events.channel[index]
        action, comparison = _WORDING[category]
        length = f"{self.true_lengths_ms[index] / 1000:.1f} s"
        return (
            f"{names[channel]} {action.format(length=length, partner=names[1 - channel])}, "
            f"{comparison.format(share=share_text(self.percentile[index]))} in "
            f"{norms.distributions[category].corpus}"
        )


def _only_touch(region: ScoredRegion, edges_ms: Sequence[Ints]) -> Bools:
    """Tell which events are overlaps only by the padding around two turns that do not overlap."""
    events = region.events
    only_touch = events.are("overlap")
    starts_ms = [FRAME_MS * runs(own)[:, 0] for own in region.activity]
    for own, partner in ((0, 1), (1, 0)):
        chosen = only_touch & (events.channel == own)
        entering = np.searchsorted(starts_ms[own], events.start_ms[chosen])
        leaving = np.searchsorted(starts_ms[partner], events.partner_end_ms[chosen]) - 1
        only_touch[chosen] = edges_ms[own][entering, 0] >= edges_ms[partner][leaving, 1]
    return only_touch


def _true_lengths_ms(events: Events, activity: Bools, edges_ms: Sequence[Ints]) -> Ints:
    spans_ms = [FRAME_MS * runs(own) for own in activity]
    padded = np.concatenate(spans_ms)
    true = np.concatenate([edges_ms[c][: len(spans_ms[c])] for c in (0, 1)])
    true_start, true_end = (
        dict(zip(padded[:, side].tolist(), true[:, side].tolist(), strict=True)) for side in (0, 1)
    )
    lengths_ms = events.measure_ms.copy()
    for index in np.flatnonzero(events.are_silences):
        start_ms, end_ms = int(events.start_ms[index]), int(events.end_ms[index])
        # A silence that was cut at the prompt's end starts at no speech's edge.
        lengths_ms[index] = max(0, true_start[end_ms] - true_end.get(start_ms, start_ms))
    return lengths_ms


def analyse_timing(
    region: ScoredRegion,
    edges_ms: Sequence[Ints],
    norms: Norms,
    agent: int | None,
    faults: Sequence[Fault],
) -> TimingAnalysis:
    """Set a region's events against the norms. `edges_ms` are each channel's true ones."""
    # Norms are made of padded events, so surprise goes by the region's own.
    shares = norms.share_as_extreme(region.events)
    surprise, percentile = np.log(1 / shares), 100 * (1 - shares)
    haste = haste_of(region.events, norms)
    windows = pool(region.events, surprise, haste, region.start_ms, region.end_ms)
    score = windows.score() if region.end_ms >= MIN_SCORED_MS else None

    events, only_touch = region.events, _only_touch(region, edges_ms)
    events = replace(
        events,
        category=np.where(only_touch, Category.REPLY, events.category),
        end_ms=np.where(only_touch, events.start_ms, events.end_ms),
        measure_ms=np.where(only_touch, 0, events.measure_ms),
    )
    salience = np.array([_SALIENCE[one] for one in Category])[events.category]
    severity = surprise * salience * ~only_touch
    is_finding = severity >= FINDING_SEVERITY
    for fault in faults:  # The user is not blamed for what happens within the agent's faults.
        is_within = (events.start_ms < fault.end_ms) & (events.end_ms > fault.start_ms)
        is_finding &= ~is_within | (events.channel == agent)

    worst_first = np.lexsort((-events.measure_ms, -severity))
    unusual = worst_first[((percentile > 50) & ~only_touch)[worst_first]]
    return TimingAnalysis(
        region,
        events,
        surprise,
        haste,
        percentile,
        severity,
        is_finding,
        _true_lengths_ms(events, region.activity, edges_ms),
        int(unusual[0]) if len(unusual) else None,
        score,
        None if score is None else windows.worst(),
    )
