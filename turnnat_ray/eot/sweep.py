"""eot-bench's policy sweep: how often users are cut off, against how long they wait.

A policy acts once the score is above its threshold and its delay has passed, or at its timeout.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.eot.hearing import US_PER_S
from turnnat_ray.eot.points import LONGEST_HOLD_US, LONGEST_TIMEOUT_US, SCORE_POINT_US
from turnnat_ray.eot.ranking import N_GROUPS, Ranking

BASELINE = "silence"
THRESHOLDS = np.arange(101) / 100
DELAYS_US = np.arange(200_000, US_PER_S + 1, 100_000)
TIMEOUTS_US = np.arange(US_PER_S, LONGEST_TIMEOUT_US + 1, 500_000)
BASELINE_DELAYS_US = np.arange(200_000, LONGEST_HOLD_US + 1, 10_000)
LATENCY_BUDGETS_MS = (300, 600)
CUTOFF_BUDGETS_PERCENT = (2, 5, 10)
TOLERANCE = 1e-9

Policy = dict[str, Any]


class Span(NamedTuple):
    """A silence, scored at rising times from its start; the last of them is its length."""

    is_eot: bool
    silences_us: Ints
    scores: Doubles


class Sweep:
    """Sums what every policy would do, a span at a time."""

    def __init__(self, first_above: bool) -> None:
        self._first_above = first_above
        self.n_hold = self.n_eot = 0
        shape = len(THRESHOLDS), len(DELAYS_US), len(TIMEOUTS_US)
        self._n_cut, self._n_detected, self._latency_us = np.zeros((3, *shape))
        self._n_cut_by_baseline = np.zeros(len(BASELINE_DELAYS_US))
        self._ranking = Ranking()

    def add(self, span: Span) -> None:
        is_eot, times_us, scores = span
        length_us = times_us[-1]
        if not is_eot and not SCORE_POINT_US <= length_us <= LONGEST_HOLD_US:
            return
        if not self._first_above:
            asked = times_us == SCORE_POINT_US
            times_us, scores = times_us[asked], scores[asked]
        fire_us = np.where(scores > THRESHOLDS[:, None], times_us, np.inf).min(axis=1)
        action_us = np.maximum(fire_us[:, None], DELAYS_US)[..., None]
        end_us = np.minimum(action_us, TIMEOUTS_US)
        if is_eot:
            self.n_eot += 1
            self._latency_us += end_us
            self._n_detected += action_us <= TIMEOUTS_US
        else:
            self.n_hold += 1
            self._n_cut += length_us > end_us
            self._n_cut_by_baseline += length_us > BASELINE_DELAYS_US
        self._ranking.add(np.zeros(1, np.int64), np.array([is_eot]), scores.max(keepdims=True))

    def policies(self) -> list[Policy]:
        """Return every policy's result; none without both holds and ends."""
        if not (self.n_hold and self.n_eot):
            return []
        results = zip(
            product(THRESHOLDS.tolist(), DELAYS_US.tolist(), TIMEOUTS_US.tolist()),
            (self._latency_us / self.n_eot / US_PER_S).ravel().tolist(),
            (self._n_cut / self.n_hold).ravel().tolist(),
            (self._n_detected / self.n_eot).ravel().tolist(),
            strict=True,
        )
        return _with_front(
            [
                {
                    "mean_latency": latency_s,
                    "cutoff_rate": cutoff_rate,
                    "detect_rate": detect_rate,
                    "timeout_rate": 1 - detect_rate,
                    "threshold": threshold,
                    "action_delay": delay_us / US_PER_S,
                    "timeout": timeout_us / US_PER_S,
                }
                for (
                    threshold,
                    delay_us,
                    timeout_us,
                ), latency_s, cutoff_rate, detect_rate in results
            ]
        )

    def baseline_policies(self) -> list[Policy]:
        """Return the results of waiting for a fixed silence, with no model."""
        if not (self.n_hold and self.n_eot):
            return []
        delays_s = (BASELINE_DELAYS_US / US_PER_S).tolist()
        return _with_front(
            [
                {"mean_latency": delay_s, "cutoff_rate": n_cut / self.n_hold, "timeout": delay_s}
                for delay_s, n_cut in zip(delays_s, self._n_cut_by_baseline.tolist(), strict=True)
            ]
        )

    def diagnostics(self) -> dict[str, Any]:
        both = self.n_hold and self.n_eot
        return {
            "n_hold_spans": self.n_hold,
            "n_eot_spans": self.n_eot,
            "auc": float(self._ranking.auc(np.ones((1, N_GROUPS)))[0]) if both else None,
            "ap": self._ranking.average_precision(),
        }


def _with_front(policies: list[Policy]) -> list[Policy]:
    """Order policies by latency, then cut-offs; mark each that cuts off fewer than all before."""
    policies.sort(key=lambda policy: (policy["mean_latency"], policy["cutoff_rate"]))
    least = np.inf
    for policy in policies:
        policy["on_front"] = bool(policy["cutoff_rate"] < least)
        least = min(least, policy["cutoff_rate"])
    return policies


def budgets(policies: Sequence[Policy]) -> dict[str, Any]:
    """Return the best policy within each budget, None where none keeps it."""
    front = [policy for policy in policies if policy["on_front"]]

    def safest_within(latency_s: float) -> Policy | None:
        return next((p for p in front[::-1] if p["mean_latency"] <= latency_s + TOLERANCE), None)

    def fastest_within(cutoff_rate: float) -> Policy | None:
        return next((p for p in front if p["cutoff_rate"] <= cutoff_rate + TOLERANCE), None)

    latencies_s = [p["mean_latency"] for step in range(101) if (p := fastest_within(step / 1000))]
    return {
        **{f"cutoff_at_{ms}ms": safest_within(ms / 1000) for ms in LATENCY_BUDGETS_MS},
        **{f"latency_at_{pct}pct": fastest_within(pct / 100) for pct in CUTOFF_BUDGETS_PERCENT},
        "mean_frontier_latency_0_10": float(np.mean(latencies_s)) if latencies_s else None,
    }
