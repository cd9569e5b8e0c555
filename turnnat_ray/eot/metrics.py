"""Error rates at fixed thresholds and AUC, with intervals and paired differences."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from itertools import combinations
from typing import Literal

import numpy as np

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.eot.ranking import N_GROUPS, Ranking
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Z_95_UNROUNDED, Estimate, block_weights, ratio

BOOTSTRAP_DRAWS = 2000
MIN_RECORDINGS_TO_RESAMPLE = 10
MIN_POINTS_PER_LABEL = 30


AUC = Measure("auc", "AUC", "The chance that an end of turn scores above a hold.", better="higher")
FALSE_TAKEOVER_RATE = Measure(
    "false_takeover_rate",
    "False take-overs",
    "Holds that were taken for the end of a turn.",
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

    threshold: float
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


class DetectorDifference(Estimate):
    """A figure of `detector` less that of `minus`, on the same points."""

    detector: str
    minus: str
    metric: str
    threshold: float | None
    verdict: Verdict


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


def _verdict(difference: Estimate) -> Verdict:
    if not difference.excludes(0):
        return Verdict.NO_DIFFERENCE
    return Verdict.HIGHER if (difference.ci95_low or 0) > 0 else Verdict.LOWER


class Scoreboard:
    """Sums detectors' results on the same points, a recording at a time.

    Points of one recording are not independent, so intervals resample whole recordings. With only
    a few recordings that would say nothing, and points are resampled instead.
    """

    def __init__(
        self, names: Sequence[str], thresholds: Sequence[float], n_recordings: int
    ) -> None:
        self._thresholds = thresholds
        self.by_recording = n_recordings >= MIN_RECORDINGS_TO_RESAMPLE
        self._n_units = 0
        self._totals = np.zeros((N_GROUPS, 2), np.int64)
        self._errors = {name: np.zeros((N_GROUPS, 2, len(thresholds)), np.int64) for name in names}
        self._rankings = {name: Ranking() for name in names}

    def add(self, is_eot: Bools, scores: Mapping[str, Doubles]) -> None:
        """Count one recording's points. A score equal to the threshold ends the turn."""
        if not len(is_eot):
            return
        units = np.zeros(len(is_eot), np.int64) if self.by_recording else np.arange(len(is_eot))
        groups = (self._n_units + units) % N_GROUPS
        self._n_units += int(units[-1]) + 1
        cells = groups, is_eot.astype(np.int64)
        np.add.at(self._totals, cells, 1)
        for name, own in scores.items():
            ends_turn = own[:, None] >= np.array(self._thresholds)
            np.add.at(self._errors[name], cells, ends_turn != is_eot[:, None])
            self._rankings[name].add(groups, is_eot, own)

    def _weights(self) -> Doubles:
        n_used = min(max(self._n_units, 1), N_GROUPS)
        weights = np.array(list(block_weights(n_used, BOOTSTRAP_DRAWS)), np.float64)
        return np.pad(weights, ((0, 0), (0, N_GROUPS - n_used)))

    def _draws(self, name: str, weights: Doubles) -> _Draws:
        draws: _Draws = {(AUC, None): self._rankings[name].auc(weights)}
        for index, threshold in enumerate(self._thresholds):
            rates = ratio(weights @ self._errors[name][:, :, index], weights @ self._totals)
            draws[FALSE_TAKEOVER_RATE, threshold], draws[MISSED_END_RATE, threshold] = rates.T
        return draws

    def _results(self, name: str, column: str, draws: _Draws) -> DetectorResults:
        n_hold, n_eot = self._totals.sum(axis=0).tolist()

        def share(key: tuple[Measure, float | None], n_trials: int) -> Estimate:
            return Estimate.of(draws[key]).at_least_wilson(n_trials, Z_95_UNROUNDED)

        auc = Estimate.of(draws[AUC, None])
        errors = self._errors[name].sum(axis=0).T.tolist()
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
                for level, (n_false, n_missed) in zip(self._thresholds, errors, strict=True)
            ],
            column=column,
        )

    def results(self) -> PointResults:
        """Return each detector's figures, and their differences under the same resamples."""
        n_hold, n_eot = self._totals.sum(axis=0).tolist()
        enough = min(n_hold, n_eot) >= MIN_POINTS_PER_LABEL
        weights = self._weights()
        draws = {name: self._draws(name, weights) for name in self._errors}
        differences = []
        for first, second in combinations(draws, 2):
            for (measure, threshold), own in draws[second].items():
                estimate = Estimate.of(own - draws[first][measure, threshold])
                differences.append(
                    DetectorDifference(
                        **dict(estimate),
                        detector=second,
                        minus=first,
                        metric=measure.name,
                        threshold=threshold,
                        verdict=_verdict(estimate) if enough else Verdict.TOO_FEW,
                    )
                )
        return PointResults(
            n_points=n_hold + n_eot,
            n_eot=n_eot,
            n_hold=n_hold,
            enough_points=enough,
            intervals_resample="recordings" if self.by_recording else "points",
            detectors={
                name: self._results(name, column, draws[name])
                for name, column in score_columns(draws).items()
            },
            differences=differences,
        )
