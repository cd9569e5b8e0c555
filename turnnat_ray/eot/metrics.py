"""Error rates at fixed thresholds and AUC, with intervals and paired differences."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, TypeVar

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.eot.ranking import Ranking
from turnnat_ray.eot.resampling import N_GROUPS, Grouped
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Z_95_UNROUNDED, Estimate, ratio

T = TypeVar("T")

AUC = Measure("auc", "AUC", "The chance that an end of turn scores above a hold.", better="higher")
FALSE_TAKEOVER_RATE = Measure(
    "false_takeover_rate",
    "False take-overs",
    "Holds that score as the end of a turn. Unlike cut-offs, they count however short the hold is.",
    unit="%",
    digits=1,
    better="lower",
)
MISSED_END_RATE = Measure(
    "missed_end_rate",
    "Missed ends",
    "Ends of turn that were taken for a hold.",
    unit="%",
    digits=1,
    better="lower",
)
RATES = (FALSE_TAKEOVER_RATE, MISSED_END_RATE)

_Draws = dict[tuple[Measure, float | None], Doubles]
"""By measure, and by threshold if it has one."""


class Verdict(StrEnum):
    """What a difference between two detectors shows."""

    HIGHER = "higher"
    LOWER = "lower"
    NO_DIFFERENCE = "no clear difference"
    TOO_FEW = "too few points to decide"


class AtThreshold(Document):
    """A detector's decisions at one threshold."""

    threshold: float | None
    """None for its own, where that follows each recording's language."""
    true_end: int
    missed_end: int
    true_hold: int
    false_takeover: int
    false_takeover_rate: Estimate
    missed_end_rate: Estimate

    def rate(self, measure: Measure) -> Estimate:
        """Return one of the `RATES`."""
        estimate: Estimate = getattr(self, measure.name)
        return estimate


class DetectorResults(Document):
    """One detector's figures."""

    auc: Estimate
    at_threshold: list[AtThreshold]
    column: str
    """Of its scores in the tables."""
    n_eot_unscored: int = 0
    n_hold_unscored: int = 0


class DetectorDifference(Estimate):
    """A figure of `detector` less that of `minus`, on the same points."""

    detector: str
    minus: str
    metric: str
    threshold: float | None
    verdict: Verdict
    n_points: int | None = None
    """Only if one of the two lacks some."""


class PointResults(Document):
    """The detectors' figures at the decision points."""

    n_points: int
    n_eot: int
    n_hold: int
    enough_points: bool
    intervals_resample: Literal["recordings", "points"]
    detectors: dict[str, DetectorResults]
    differences: list[DetectorDifference]


def score_columns(names: Iterable[str]) -> dict[str, str]:
    """Name each detector's column.

    >>> score_columns(["livekit", "timing"])
    {'livekit': 'p_eot', 'timing': 'p_eot_timing'}
    """
    return {name: f"p_eot_{name}" if index else "p_eot" for index, name in enumerate(names)}


def verdict_of(difference: Estimate, has_enough_points: bool) -> Verdict:
    """Say which side of 0 a difference is on, if that is clear."""
    if not has_enough_points or difference.interval is None:
        return Verdict.TOO_FEW
    if not difference.excludes(0):
        return Verdict.NO_DIFFERENCE
    return Verdict.HIGHER if difference.interval[0] > 0 else Verdict.LOWER


def pairings(names: Collection[str], partial: Collection[str]) -> list[tuple[str, str]]:
    """List each detector with itself, and with every other one that may lack points."""
    return [(name, other) for name in names for other in names if other == name or other in partial]


def on_shared_points(sums: Mapping[tuple[str, str], T], name: str, other: str) -> tuple[T, T]:
    """Take sums by their `pairings`, and return two detectors' on the points that both have."""
    return sums.get((name, other), sums[name, name]), sums.get((other, name), sums[other, other])


class PointTally(Grouped):
    """One detector's errors and ranking. `add` takes labels, scores and thresholds."""

    def __init__(self, levels: Sequence[float | None]) -> None:
        super().__init__()
        self._levels = levels
        self._errors = np.zeros((N_GROUPS, 2, len(levels)), np.int64)
        self._ranking = Ranking()

    def _count(self, groups: Ints, *columns: Any) -> None:
        is_eot, scores, thresholds = columns
        # A score equal to the threshold ends the turn, as in LiveKit's SDK.
        is_wrong = (scores[:, None] >= np.array(thresholds)) != is_eot[:, None]
        np.add.at(self._errors, (groups, is_eot.astype(np.int64)), is_wrong)
        self._ranking.add(groups, is_eot, scores)

    @cached_property
    def draws(self) -> _Draws:
        """Each figure under every resample."""
        weights = self.weights()
        draws: _Draws = {(AUC, None): self._ranking.auc(weights)}
        for index, level in enumerate(self._levels):
            rates = ratio(weights @ self._errors[:, :, index], weights @ self._totals)
            draws[FALSE_TAKEOVER_RATE, level], draws[MISSED_END_RATE, level] = rates.T
        return draws

    def results(self, column: str = "") -> DetectorResults:
        """Return the figures with their intervals."""
        (n_hold, n_eot), draws = self.n_holds_and_ends(), self.draws

        def share(key: tuple[Measure, float | None], n_trials: int) -> Estimate:
            return Estimate.of(draws[key]).at_least_wilson(n_trials, Z_95_UNROUNDED)

        auc = Estimate.of(draws[AUC, None])
        errors = self._errors.sum(axis=0).T.tolist()
        return DetectorResults(
            auc=share((AUC, None), min(n_hold, n_eot)) if auc.has_no_width else auc,
            at_threshold=[
                AtThreshold(
                    threshold=level,
                    true_end=n_eot - n_missed,
                    missed_end=n_missed,
                    true_hold=n_hold - n_false,
                    false_takeover=n_false,
                    false_takeover_rate=share((FALSE_TAKEOVER_RATE, level), n_hold),
                    missed_end_rate=share((MISSED_END_RATE, level), n_eot),
                )
                for level, (n_false, n_missed) in zip(self._levels, errors, strict=True)
            ],
            column=column,
        )


class Scoreboard:
    """Sums each detector on the points that it has, and each pair on those that both have."""

    def __init__(
        self, levels: Mapping[str, Sequence[float | None]], partial: Collection[str] = ()
    ) -> None:
        """`levels` has each detector's thresholds, and `partial` those that may lack points."""
        self._names, self._all = list(levels), Grouped()
        self._tallies = {pair: PointTally(levels[pair[0]]) for pair in pairings(levels, partial)}

    def add(
        self,
        is_eot: Bools,
        scores: Mapping[str, Doubles],
        thresholds: Mapping[str, Sequence[float]],
    ) -> None:
        """Count one recording's points at its thresholds. A missing score is NaN."""
        self._all.add(is_eot)
        for (name, other), tally in self._tallies.items():
            has_both = ~np.isnan(scores[name] + scores[other])
            tally.add(is_eot[has_both], scores[name][has_both], thresholds[name])

    def _differences(self, name: str, other: str) -> Iterable[DetectorDifference]:
        own, others = on_shared_points(self._tallies, name, other)
        n_points, subtracted = sum(own.n_holds_and_ends()), others.draws
        for (measure, threshold), draws in own.draws.items():
            if (measure, threshold) in subtracted:
                estimate = Estimate.of(draws - subtracted[measure, threshold])
                difference = DetectorDifference(
                    **dict(estimate),
                    detector=name,
                    minus=other,
                    metric=measure.name,
                    threshold=threshold,
                    verdict=verdict_of(estimate, own.has_enough_points),
                )
                if n_points < sum(self._all.n_holds_and_ends()):
                    difference.n_points = n_points
                yield difference

    def _results(self, name: str, column: str) -> DetectorResults:
        tally = self._tallies[name, name]
        results = tally.results(column)
        lacking = np.subtract(self._all.n_holds_and_ends(), tally.n_holds_and_ends()).tolist()
        if any(lacking):
            results.n_hold_unscored, results.n_eot_unscored = lacking
        return results

    def results(self) -> PointResults:
        """Return each detector's figures, and their differences under the same resamples."""
        n_hold, n_eot = self._all.n_holds_and_ends()
        return PointResults(
            n_points=n_hold + n_eot,
            n_eot=n_eot,
            n_hold=n_hold,
            enough_points=self._all.has_enough_points,
            intervals_resample="recordings" if self._all.by_recording else "points",
            detectors={
                name: self._results(name, column)
                for name, column in score_columns(self._names).items()
            },
            differences=[
                difference
                for first, second in combinations(self._names, 2)
                for difference in self._differences(second, first)
            ],
        )
