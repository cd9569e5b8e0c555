"""Error rates at fixed thresholds and AUC, with intervals and paired differences."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy.stats import binomtest

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.eot.ranking import N_GROUPS, Ranking

BOOTSTRAP_DRAWS = 2000
MIN_RECORDINGS_TO_RESAMPLE = 10
MIN_POINTS_PER_LABEL = 30
TOO_FEW, NO_DIFFERENCE = "too few points to decide", "no clear difference"

Metric = tuple[str, float | None]
"""A name, and the threshold if it has one."""


def _estimate(draws: Doubles, wilson_n: int = 0) -> dict[str, float | None]:
    """Turn a value and its resamples into an interval, at least Wilson's for `wilson_n` trials."""
    value, resamples = float(draws[0]), draws[1:][np.isfinite(draws[1:])]
    if np.isnan(value):
        return dict.fromkeys(("value", "ci95_low", "ci95_high"))
    low, high = np.quantile(resamples, [0.025, 0.975])
    if wilson_n:
        wilson = binomtest(round(value * wilson_n), wilson_n).proportion_ci(method="wilson")
        low, high = min(low, wilson.low), max(high, wilson.high)
    return {"value": value, "ci95_low": float(low), "ci95_high": float(high)}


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
        """Return group weights: ones for the data as it is, then a row per resample."""
        n_used = min(max(self._n_units, 1), N_GROUPS)
        drawn = np.random.default_rng(0).multinomial(n_used, [1 / n_used] * n_used, BOOTSTRAP_DRAWS)
        return np.pad(np.vstack([np.ones(n_used), drawn]), ((0, 0), (0, N_GROUPS - n_used)))

    def _draws(self, name: str, weights: Doubles) -> dict[Metric, Doubles]:
        draws: dict[Metric, Doubles] = {("auc", None): self._rankings[name].auc(weights)}
        for index, threshold in enumerate(self._thresholds):
            with np.errstate(invalid="ignore"):
                rates = (weights @ self._errors[name][:, :, index]) / (weights @ self._totals)
            draws["false_takeover_rate", threshold], draws["missed_end_rate", threshold] = rates.T
        return draws

    def _results(self, name: str, draws: Mapping[Metric, Doubles]) -> dict[str, Any]:
        n_hold, n_eot = self._totals.sum(axis=0).tolist()
        auc = draws["auc", None]
        # When every resample agrees, a handful of points would pass for certainty.
        unanimous = np.all((auc == auc[0]) | np.isnan(auc))
        errors = self._errors[name].sum(axis=0).T.tolist()
        return {
            "auc": _estimate(auc, min(n_hold, n_eot) if unanimous else 0),
            "at_threshold": [
                {
                    "threshold": level,
                    "true_end": n_eot - n_missed,
                    "missed_end": n_missed,
                    "true_hold": n_hold - n_false,
                    "false_takeover": n_false,
                    "false_takeover_rate": _estimate(draws["false_takeover_rate", level], n_hold),
                    "missed_end_rate": _estimate(draws["missed_end_rate", level], n_eot),
                }
                for level, (n_false, n_missed) in zip(self._thresholds, errors, strict=True)
            ],
        }

    def summary(self) -> dict[str, Any]:
        n_hold, n_eot = self._totals.sum(axis=0).tolist()
        enough = min(n_hold, n_eot) >= MIN_POINTS_PER_LABEL
        weights = self._weights()
        draws = {name: self._draws(name, weights) for name in self._errors}
        differences = []
        for first, second in combinations(draws, 2):
            for key, own in draws[second].items():
                estimate = _estimate(own - draws[first][key])
                low, high = estimate["ci95_low"] or 0, estimate["ci95_high"] or 0
                verdict = "higher" if low > 0 else "lower" if high < 0 else NO_DIFFERENCE
                names = {"detector": second, "minus": first, "metric": key[0], "threshold": key[1]}
                differences.append(names | estimate | {"verdict": verdict if enough else TOO_FEW})
        return {
            "n_points": n_hold + n_eot,
            "n_eot": n_eot,
            "n_hold": n_hold,
            "enough_points": enough,
            "intervals_resample": "recordings" if self.by_recording else "points",
            "detectors": {name: self._results(name, own) for name, own in draws.items()},
            "differences": differences,
        }
