"""How well scores rank ends of turn above holds, in memory that a corpus cannot outgrow."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.eot.resampling import N_GROUPS
from turnnat_ray.stats import ratio

MAX_EXACT_POINTS = 500_000
SCORE_STEPS = 2000
_POINT = np.dtype([("group", np.int16), ("is_eot", np.bool_), ("score", np.float64)])


class Ranking:
    """Keeps every score up to `MAX_EXACT_POINTS`, and beyond that counts them in fine steps."""

    def __init__(self) -> None:
        self._exact = bytearray()
        self._counts: Ints | None = None
        self._totals = np.zeros((2, N_GROUPS), np.int64)

    def add(self, groups: Ints, is_eot: Bools, scores: Doubles) -> None:
        new = np.zeros(len(scores), _POINT)
        new["group"], new["is_eot"], new["score"] = groups, is_eot, scores
        np.add.at(self._totals, (is_eot.astype(np.int64), groups), 1)
        self._exact += new.tobytes()
        if self._counts is None and len(self._exact) > MAX_EXACT_POINTS * _POINT.itemsize:
            self._counts = np.zeros((2, N_GROUPS, SCORE_STEPS + 1), np.int32)
        if self._counts is not None:
            points, self._exact = np.frombuffer(self._exact, _POINT), bytearray()
            steps = np.rint(points["score"] * SCORE_STEPS).astype(np.int64)
            np.add.at(self._counts, (points["is_eot"].astype(np.int64), points["group"], steps), 1)

    def _of_class(self, wanted: bool) -> tuple[Ints, Doubles, Ints]:
        """Return the groups, scores and counts of the ends or the holds, by rising score."""
        if self._counts is not None:
            steps, groups = np.nonzero(self._counts[int(wanted)].T)
            counts = self._counts[int(wanted), groups, steps].astype(np.int64)
            return groups, steps / SCORE_STEPS, counts
        points = np.frombuffer(self._exact, _POINT)
        points = points[points["is_eot"] == wanted]
        order = np.argsort(points["score"], kind="stable")
        return points["group"][order], points["score"][order], np.ones(len(order), np.int64)

    def auc(self, weights: Doubles) -> Doubles:
        """Return the ROC AUC for each row of group weights; NaN where a class is empty."""
        end_groups, end_scores, end_counts = self._of_class(True)
        hold_groups, hold_scores, hold_counts = self._of_class(False)
        # With wins counted per pair of groups, a resample costs the same for any corpus.
        wins = np.zeros((N_GROUPS, N_GROUPS))
        for group in np.unique(hold_groups):
            own = hold_groups == group
            totals = np.r_[0, np.cumsum(hold_counts[own])]
            below = totals[np.searchsorted(hold_scores[own], end_scores, side="left")]
            not_above = totals[np.searchsorted(hold_scores[own], end_scores, side="right")]
            wins[:, group] = np.bincount(end_groups, end_counts * (below + not_above) / 2, N_GROUPS)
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
