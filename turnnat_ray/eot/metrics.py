"""Detectors' error rates at fixed thresholds and their AUC, with intervals and differences."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from functools import cached_property, lru_cache
from itertools import combinations, product
from typing import Any, Literal, Self, TypeVar

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.eot.points import EOT, HOLD
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Z_95_UNROUNDED, BlockSums, Estimate, ratio, weight_matrix

N_POINT_BLOCKS = 256
BOOTSTRAP_DRAWS = 2000
MIN_RECORDINGS_TO_RESAMPLE = 10
MIN_POINTS_PER_LABEL = 30


@lru_cache(maxsize=4)
def _weights(n_used: int) -> Doubles:
    weights = weight_matrix(n_used, BOOTSTRAP_DRAWS)
    return np.pad(weights, ((0, 0), (0, N_POINT_BLOCKS - n_used)))


class PointSums:
    """Sums over some decision points by block, in memory that does not grow with the points.

    Points of one recording are not independent, so a block holds whole recordings. With only a few
    recordings that would say nothing, and a block holds points instead. Two sums over the same
    points get the same blocks and draws, which pairs them. Add nothing after reading a result.
    """

    def __init__(self) -> None:
        self.n_recordings = self._n_units = 0
        self._waiting: list[tuple[Any, ...]] = []
        self._sums = BlockSums(N_POINT_BLOCKS)

    def _count(self, blocks: Ints, *columns: Any) -> None:
        """Add to `_sums` whatever a subclass needs of the arrays that `add` was given."""

    @property
    def by_recording(self) -> bool:
        return self.n_recordings >= MIN_RECORDINGS_TO_RESAMPLE

    def _deal(self) -> None:
        """Put the waiting recordings into blocks, now that it is known what a block holds."""
        for columns in self._waiting:
            is_eot = columns[0]
            units = np.zeros(len(is_eot), np.int64) if self.by_recording else np.arange(len(is_eot))
            blocks = (self._n_units + units) % N_POINT_BLOCKS
            self._n_units += int(units[-1]) + 1
            self._sums.add(HOLD, blocks[~is_eot])
            self._sums.add(EOT, blocks[is_eot])
            self._count(blocks, *columns)
        self._waiting.clear()

    def add(self, *columns: Any) -> None:
        """Take one recording's arrays, of which the first says whether each point is an end."""
        if len(columns[0]):
            self.n_recordings += 1
            self._waiting.append(columns)
            if self.by_recording:
                self._deal()

    def merge(self, later: Self) -> None:
        """Add another's recordings, into the blocks that they would have got here."""
        self.n_recordings += later.n_recordings
        self._waiting += later._waiting
        if self.by_recording:
            self._deal()
        self._merge_sums(later, shift=self._n_units)
        self._n_units += later._n_units

    def _merge_sums(self, later: Self, shift: int) -> None:
        self._sums.merge(later._sums, shift)

    def weights(self) -> Doubles:
        """Return how often each block counts: once, and then in each bootstrap draw."""
        self._deal()
        return _weights(min(max(self._n_units, 1), N_POINT_BLOCKS))

    def n_holds_and_ends(self) -> tuple[int, int]:
        """Return how many of the points are holds, and how many are ends of turn."""
        self._deal()
        return round(self._sums.total(HOLD)), round(self._sums.total(EOT))

    @property
    def has_enough_points(self) -> bool:
        return min(self.n_holds_and_ends()) >= MIN_POINTS_PER_LABEL


# With more points, AUC takes scores that are rounded to `SCORE_STEPS` steps.
MAX_EXACT_POINTS = 500_000
SCORE_STEPS = 2000
_SCORED_POINT = np.dtype([("block", np.int16), ("is_eot", np.bool_), ("score", np.float64)])


class ScoreRanking:
    """How well scores rank ends of turn above holds.

    It keeps every score up to `MAX_EXACT_POINTS`, and beyond that counts them in fine steps.
    """

    def __init__(self) -> None:
        self._exact = bytearray()
        self._counts: Ints | None = None
        self._totals = np.zeros((2, N_POINT_BLOCKS), np.int64)

    def add(self, blocks: Ints, is_eot: Bools, scores: Doubles) -> None:
        new = np.zeros(len(scores), _SCORED_POINT)
        new["block"], new["is_eot"], new["score"] = blocks, is_eot, scores
        np.add.at(self._totals, (is_eot.astype(np.int64), blocks), 1)
        self._exact += new.tobytes()
        if self._counts is not None or len(self._exact) > MAX_EXACT_POINTS * _SCORED_POINT.itemsize:
            self._in_steps()

    def _in_steps(self) -> Ints:
        """Count the exact scores in steps, and return the counts."""
        if self._counts is None:
            self._counts = np.zeros((2, N_POINT_BLOCKS, SCORE_STEPS + 1), np.int32)
        points, self._exact = np.frombuffer(self._exact, _SCORED_POINT), bytearray()
        steps = np.rint(points["score"] * SCORE_STEPS).astype(np.int64)
        np.add.at(self._counts, (points["is_eot"].astype(np.int64), points["block"], steps), 1)
        return self._counts

    def merge(self, later: "ScoreRanking", shift: int = 0) -> None:
        """Add another's scores, moved on by `shift` blocks."""
        if later._counts is None:
            points = np.frombuffer(later._exact, _SCORED_POINT)
            blocks = (points["block"] + shift % N_POINT_BLOCKS) % N_POINT_BLOCKS
            self.add(blocks, points["is_eot"], points["score"])
        else:
            self._counts = self._in_steps() + np.roll(later._counts, shift, axis=1)
            self._totals += np.roll(later._totals, shift, axis=1)

    def _of_class(self, wanted: bool) -> tuple[Ints, Doubles, Ints]:
        """Return the blocks, scores and counts of the ends or the holds, by rising score."""
        if self._counts is not None:
            steps, blocks = np.nonzero(self._counts[int(wanted)].T)
            counts = self._counts[int(wanted), blocks, steps].astype(np.int64)
            return blocks, steps / SCORE_STEPS, counts
        points = np.frombuffer(self._exact, _SCORED_POINT)
        points = points[points["is_eot"] == wanted]
        order = np.argsort(points["score"], kind="stable")
        return points["block"][order], points["score"][order], np.ones(len(order), np.int64)

    def auc(self, weights: Doubles) -> Doubles:
        """Return the ROC AUC for each row of block weights; NaN where a class is empty."""
        end_blocks, end_scores, end_counts = self._of_class(True)
        hold_blocks, hold_scores, hold_counts = self._of_class(False)
        # With wins counted per pair of blocks, a resample costs the same for any corpus.
        wins = np.zeros((N_POINT_BLOCKS, N_POINT_BLOCKS))
        for block in np.unique(hold_blocks):
            own = hold_blocks == block
            totals = np.r_[0, np.cumsum(hold_counts[own])]
            below = totals[np.searchsorted(hold_scores[own], end_scores, side="left")]
            not_above = totals[np.searchsorted(hold_scores[own], end_scores, side="right")]
            wins[:, block] = np.bincount(
                end_blocks, end_counts * (below + not_above) / 2, N_POINT_BLOCKS
            )
        n_holds, n_ends = self._totals @ weights.T
        return ratio(((weights @ wins) * weights).sum(axis=1), n_holds * n_ends)

    def average_precision(self) -> float | None:
        _, end_scores, end_counts = self._of_class(True)
        _, hold_scores, hold_counts = self._of_class(False)
        if not len(end_scores) or not len(hold_scores):
            return None

        def n_at_or_above(scores: Doubles, counts: Ints) -> Ints:
            return counts.sum() - np.r_[0, np.cumsum(counts)][np.searchsorted(scores, end_scores)]

        true, false = n_at_or_above(end_scores, end_counts), n_at_or_above(hold_scores, hold_counts)
        return float(np.average(true / (true + false), weights=end_counts))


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
    """The name of the column that has its scores."""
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


class PointTally(PointSums):
    """One detector's errors and ranking. `add` takes labels, scores and thresholds."""

    def __init__(self, levels: Sequence[float | None]) -> None:
        super().__init__()
        self._levels = levels
        self._ranking = ScoreRanking()

    def _count(self, blocks: Ints, *columns: Any) -> None:
        is_eot, scores, thresholds = columns
        # A score equal to the threshold ends the turn, as in LiveKit's SDK.
        is_wrong = (scores[:, None] >= np.array(thresholds)) != is_eot[:, None]
        for level, wrong in zip(self._levels, is_wrong.T, strict=True):
            self._sums.add((HOLD, level), blocks[wrong & ~is_eot])
            self._sums.add((EOT, level), blocks[wrong & is_eot])
        self._ranking.add(blocks, is_eot, scores)

    def _merge_sums(self, later: Self, shift: int) -> None:
        super()._merge_sums(later, shift)
        self._ranking.merge(later._ranking, shift)

    @cached_property
    def draws(self) -> _Draws:
        """Each figure under every resample."""
        weights = self.weights()
        draws: _Draws = {(AUC, None): self._ranking.auc(weights)}
        for level, (rate, label) in product(self._levels, zip(RATES, (HOLD, EOT), strict=True)):
            draws[rate, level] = ratio(
                weights @ self._sums[label, level], weights @ self._sums[label]
            )
        return draws

    def results(self, column: str = "") -> DetectorResults:
        """Return the figures with their intervals."""
        (n_hold, n_eot), draws = self.n_holds_and_ends(), self.draws

        def share(key: tuple[Measure, float | None], n_trials: int) -> Estimate:
            return Estimate.of(draws[key]).at_least_wilson(n_trials, Z_95_UNROUNDED)

        auc = Estimate.of(draws[AUC, None])
        errors = [[round(self._sums.total((n, one))) for n in (HOLD, EOT)] for one in self._levels]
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
        self._names, self._all = list(levels), PointSums()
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

    def merge(self, later: "Scoreboard") -> None:
        """Add what another has counted of later recordings."""
        self._all.merge(later._all)
        for pair, tally in self._tallies.items():
            tally.merge(later._tallies[pair])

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
