"""eot-bench's policy sweep: how often users are cut off, against how long they wait.

A policy acts once the score is above its threshold and its delay has passed, or at its timeout.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from pydantic import ConfigDict

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.points import LONGEST_HOLD_US, LONGEST_TIMEOUT_US, SCORE_POINT_US
from turnnat_ray.eot.ranking import N_GROUPS, Ranking
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure

BASELINE = "silence"
THRESHOLDS = np.arange(101) / 100
DELAYS_US = np.arange(200_000, US_PER_S + 1, 100_000)
TIMEOUTS_US = np.arange(US_PER_S, LONGEST_TIMEOUT_US + 1, 500_000)
BASELINE_DELAYS_US = np.arange(200_000, LONGEST_HOLD_US + 1, 10_000)
TOLERANCE = 1e-9


class Policy(Document):
    """A way to act on scores, and how it fares. Times are in seconds.

    The baseline has no model, and so only a timeout.
    """

    mean_latency: float
    cutoff_rate: float
    detect_rate: float | None = None
    timeout_rate: float | None = None
    threshold: float | None = None
    action_delay: float | None = None
    timeout: float
    on_front: bool = False
    """Whether it cuts off fewer holds than every faster policy."""


class BestPolicies(Document):
    """The best policy within each of the `BUDGETS`, by name; None where none keeps it."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Policy | None]

    mean_frontier_latency_0_10: float | None
    n_hold_spans: int | None = None
    """Like the rest, only for a detector."""
    n_eot_spans: int | None = None
    auc: float | None = None
    ap: float | None = None


@dataclass(frozen=True, kw_only=True)
class Budget(Measure):
    """A bound on the wait or on the cut-offs. Its figure is the least of the other within it."""

    max_latency_s: float | None = None
    max_cutoff_rate: float | None = None

    def policy(self, best: BestPolicies) -> Policy | None:
        """Return the policy that was found for this budget."""
        return best.__pydantic_extra__.get(self.name)

    def value(self, best: BestPolicies) -> float | None:
        """Return that policy's figure."""
        if (policy := self.policy(best)) is None:
            return None
        return policy.mean_latency if self.max_latency_s is None else policy.cutoff_rate


def _latency_budget(wait_ms: int) -> Budget:
    meaning = f"The fewest holds cut off with a mean wait of at most {wait_ms} ms."
    name, label = f"cutoff_at_{wait_ms}ms", f"Cut-offs at {wait_ms} ms"
    return Budget(name, label, meaning, unit="%", digits=0, max_latency_s=wait_ms / 1000)


def _cutoff_budget(percent: int) -> Budget:
    meaning = f"The shortest mean wait that cuts off at most {percent}% of holds."
    name, label = f"latency_at_{percent}pct", f"Wait at {percent}%"
    return Budget(name, label, meaning, unit=" s", max_cutoff_rate=percent / 100)


USUAL_BUDGET = _cutoff_budget(10)
BUDGETS = (*map(_latency_budget, (300, 600)), *map(_cutoff_budget, (2, 5)), USUAL_BUDGET)


class ScoredSilence(NamedTuple):
    """A silence, scored at rising times from its start; the last of them is its length."""

    is_eot: bool
    silences_us: Ints
    scores: Doubles


class Sweep:
    """Sums what every policy would do, a silence at a time."""

    def __init__(self, first_above: bool) -> None:
        self._first_above = first_above
        self.n_hold = self.n_eot = 0
        shape = len(THRESHOLDS), len(DELAYS_US), len(TIMEOUTS_US)
        self._n_cut, self._n_detected, self._latency_us = np.zeros((3, *shape))
        self._n_cut_by_baseline = np.zeros(len(BASELINE_DELAYS_US))
        self._ranking = Ranking()

    def add(self, silence: ScoredSilence) -> None:
        """Count a silence. A hold of under 0.2 s or over 5 s is left out."""
        is_eot, times_us, scores = silence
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
        """Return every policy's result, fastest first; none without both holds and ends."""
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
            Policy(
                mean_latency=latency_s,
                cutoff_rate=cutoff_rate,
                detect_rate=detect_rate,
                timeout_rate=1 - detect_rate,
                threshold=threshold,
                action_delay=delay_us / US_PER_S,
                timeout=timeout_us / US_PER_S,
            )
            for (threshold, delay_us, timeout_us), latency_s, cutoff_rate, detect_rate in results
        )

    def baseline_policies(self) -> list[Policy]:
        """Return the results of waiting for a fixed silence, with no model."""
        if not (self.n_hold and self.n_eot):
            return []
        delays_s = (BASELINE_DELAYS_US / US_PER_S).tolist()
        return _with_front(
            Policy(mean_latency=delay_s, cutoff_rate=n_cut / self.n_hold, timeout=delay_s)
            for delay_s, n_cut in zip(delays_s, self._n_cut_by_baseline.tolist(), strict=True)
        )

    def with_diagnostics(self, best: BestPolicies) -> BestPolicies:
        """Add how many silences were swept, and how well their highest scores rank them."""
        both = self.n_hold and self.n_eot
        best.n_hold_spans, best.n_eot_spans = self.n_hold, self.n_eot
        best.auc = float(self._ranking.auc(np.ones((1, N_GROUPS)))[0]) if both else None
        best.ap = self._ranking.average_precision()
        return best


def _with_front(policies: Iterable[Policy]) -> list[Policy]:
    ordered = sorted(policies, key=lambda policy: (policy.mean_latency, policy.cutoff_rate))
    least = math.inf
    for policy in ordered:
        policy.on_front = policy.cutoff_rate < least
        least = min(least, policy.cutoff_rate)
    return ordered


def best_policies(policies: Sequence[Policy]) -> BestPolicies:
    """Choose among policies, which come fastest first, the best within each budget."""
    front = [policy for policy in policies if policy.on_front]

    def fastest_within(cutoff_rate: float) -> Policy | None:
        return next((p for p in front if p.cutoff_rate <= cutoff_rate + TOLERANCE), None)

    def best_within(budget: Budget) -> Policy | None:
        if (latency_s := budget.max_latency_s) is None:
            return fastest_within(budget.max_cutoff_rate or 0)
        return next((p for p in front[::-1] if p.mean_latency <= latency_s + TOLERANCE), None)

    latencies_s = [p.mean_latency for step in range(101) if (p := fastest_within(step / 1000))]
    mean_s = float(np.mean(latencies_s)) if latencies_s else None
    chosen = {budget.name: best_within(budget) for budget in BUDGETS}
    return BestPolicies.model_validate(chosen | {"mean_frontier_latency_0_10": mean_s})
