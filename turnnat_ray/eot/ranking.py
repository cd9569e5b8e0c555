"""How well scores rank ends of turn above holds, in memory that a corpus cannot outgrow."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints

N_GROUPS = 256
"""Points fall into this many groups, which intervals resample."""
MAX_EXACT_POINTS = 500_000
SCORE_STEPS = 2000
_POINT = np.dtype([("group", np.int64), ("is_eot", np.bool_), ("score", np.float64)])


class Ranking:
    """Keeps every score up to `MAX_EXACT_POINTS`, and beyond that counts them in fine steps."""

    def __init__(self) -> None:
        self._exact = np.zeros(MAX_EXACT_POINTS, _POINT)
        self._counts = np.zeros((2, N_GROUPS, SCORE_STEPS + 1), np.int64)
        self._n_points = 0

    def add(self, groups: Ints, is_eot: Bools, scores: Doubles) -> None:
        steps = np.rint(scores * SCORE_STEPS).astype(np.int64)
        np.add.at(self._counts, (is_eot.astype(np.int64), groups, steps), 1)
        first, self._n_points = self._n_points, self._n_points + len(scores)
        if self._n_points <= len(self._exact):
            new = self._exact[first : self._n_points]
            new["group"], new["is_eot"], new["score"] = groups, is_eot, scores

    def _of_class(self, wanted: bool) -> tuple[Ints, Doubles, Ints]:
        """Return the groups, scores and counts of the ends or the holds, by rising score."""
        if self._n_points > len(self._exact):
            steps, groups = np.nonzero(self._counts[int(wanted)].T)
            return groups, steps / SCORE_STEPS, self._counts[int(wanted), groups, steps]
        points = self._exact[: self._n_points]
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
        n_holds, n_ends = self._counts.sum(axis=2) @ weights.T
        with np.errstate(invalid="ignore"):
            return ((weights @ wins) * weights).sum(axis=1) / (n_holds * n_ends)

    def average_precision(self) -> float | None:
        _, end_scores, end_counts = self._of_class(True)
        _, hold_scores, hold_counts = self._of_class(False)
        if not len(end_scores) or not len(hold_scores):
            return None

        def n_at_or_above(scores: Doubles, counts: Ints) -> Ints:
            return counts.sum() - np.r_[0, np.cumsum(counts)][np.searchsorted(scores, end_scores)]

        true, false = n_at_or_above(end_scores, end_counts), n_at_or_above(hold_scores, hold_counts)
        return float(np.average(true / (true + false), weights=end_counts))
