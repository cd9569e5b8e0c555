"""Policies that turn scores into the end of a turn, and eot-bench's sweep over them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, starmap
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import ConfigDict

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.metrics import N_POINT_BLOCKS, ScoreRanking
from turnnat_ray.eot.points import EOT, LONGEST_HOLD_US, LONGEST_TIMEOUT_US, SCORE_POINT_US, Point
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import wilson_high


class ScoredSilence(NamedTuple):
    """A silence, with the scores on which a policy may act."""

    is_eot: bool
    length_us: int
    asked_us: Sequence[int] = ()
    """Rising times from its start."""
    scores: Sequence[float] = ()

    @classmethod
    def unscored(cls, point: Point) -> "ScoredSilence | None":
        """Return a point's silence; None if it has none, or is a hold of over 5 s."""
        if point.silence_start_us is None or point.silence_end_us is None:
            return None
        silence = cls(point.label == EOT, point.silence_end_us - point.silence_start_us)
        return silence if silence.is_eot or silence.length_us <= LONGEST_HOLD_US else None

    @classmethod
    def of(cls, point: Point, scores: Mapping[int, float], scans: bool) -> "ScoredSilence | None":
        """Add a detector's scores, which are by time and NaN where it has none."""
        silence, start_us = cls.unscored(point), point.silence_start_us or 0
        if silence is None or math.isnan(scores[point.time_us]):
            return None
        times_us = point.scored_times_us(scans) if scans else [start_us + SCORE_POINT_US]
        asked = {
            silence_us: scores[time_us]
            for time_us in times_us
            if (silence_us := point.silence_us(time_us)) is not None
            and not math.isnan(scores[time_us])
        }
        # A log may have the point's own score alone, on which nothing can act before its time.
        asked = asked or {max(point.time_us - start_us, SCORE_POINT_US): scores[point.time_us]}
        return silence._replace(asked_us=list(asked), scores=list(asked.values()))


class Rule(NamedTuple):
    """Acts once a score reaches the threshold and the delay has passed, or else at the timeout.

    Both count from the start of the silence. Without a threshold it only waits.
    """

    threshold: float | None
    delay_us: int | None
    timeout_us: int

    def acts_after_us(self, silence: ScoredSilence) -> int:
        """Return how far into a silence it ends the turn, if the user has not gone on by then.

        >>> Rule(0.5, 300_000, 2_000_000).acts_after_us(ScoredSilence(True, 0, [200_000], [0.6]))
        300000
        """
        if self.threshold is not None and self.delay_us is not None:
            for asked_us, score in zip(silence.asked_us, silence.scores, strict=True):
                if score >= self.threshold:
                    return min(max(asked_us, self.delay_us), self.timeout_us)
        return self.timeout_us


BASELINE = "silence"
THRESHOLDS = np.arange(101) / 100
DELAYS_US = np.arange(200_000, US_PER_S + 1, 100_000)
TIMEOUTS_US = np.arange(US_PER_S, LONGEST_TIMEOUT_US + 1, 500_000)
BASELINE_DELAYS_US = np.arange(200_000, LONGEST_HOLD_US + 1, 10_000)
TOLERANCE = 1e-9
N_FOLDS = 10
MARGIN_Z = 1.65
"""The standard errors by which a recommended rule stays within its budget."""
_SMOOTHING_STEPS = np.array([-1.5, -0.8, -0.35, 0, 0.35, 0.8, 1.5]) / 4
"""Even quantiles of a normal kernel, which narrows with the cube root of the number of points."""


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

    def best(self, cutoff_rates: Doubles, waits_s: Doubles) -> tuple[int, bool]:
        """Return which policy is best within it, or else nearest, and whether that is within."""
        if self.max_latency_s is None:
            bounded, free, bound = cutoff_rates, waits_s, self.max_cutoff_rate or 0
        else:
            bounded, free, bound = waits_s, cutoff_rates, self.max_latency_s
        excess = np.maximum(bounded - (bound + TOLERANCE), 0)
        index = int(np.lexsort((bounded, free, excess))[0])
        return index, not excess[index]

    def policy(self, best: BestPolicies) -> Policy | None:
        """Return the policy that was found for this budget."""
        return best.__pydantic_extra__.get(self.name)

    def value(self, best: BestPolicies) -> float | None:
        """Return that policy's figure."""
        if (policy := self.policy(best)) is None:
            return None
        return policy.mean_latency if self.max_latency_s is None else policy.cutoff_rate


def wait_budget(wait_ms: int) -> Budget:
    """Return a bound on the mean wait."""
    meaning = f"The fewest cut-offs with a mean wait of at most {wait_ms:,} ms."
    name, label = f"cutoff_at_{wait_ms}ms", f"Cut-offs at {wait_ms} ms"
    return Budget(name, label, meaning, unit="%", digits=1, max_latency_s=wait_ms / 1000)


def cutoff_budget(percent: float) -> Budget:
    """Return a bound on the cut-offs."""
    meaning = f"The shortest mean wait with at most {percent:g}% cut-offs."
    name, label = f"latency_at_{percent:g}pct", f"Wait at {percent:g}% cut-offs"
    return Budget(name, label, meaning, unit=" s", max_cutoff_rate=percent / 100)


USUAL_BUDGET = cutoff_budget(10)
BUDGETS = (*map(wait_budget, (300, 600)), *map(cutoff_budget, (2, 5)), USUAL_BUDGET)


class Sweep:
    """Sums what each of some rules would do, a silence at a time and apart for each fold."""

    rules: ClassVar[Sequence[Rule]]

    def __init__(self) -> None:
        bounds_us = [(rule.delay_us or rule.timeout_us, rule.timeout_us) for rule in self.rules]
        self._bounds_s = np.transpose(bounds_us) / US_PER_S
        self.n_hold, self.n_eot = np.zeros((2, N_FOLDS), np.int64)
        self._n_cut, self._waited_us = np.zeros((2, N_FOLDS, len(self.rules)))

    def merge(self, later: Self) -> None:
        """Add what another has counted of other silences."""
        self.n_hold += later.n_hold
        self.n_eot += later.n_eot
        self._n_cut += later._n_cut
        self._waited_us += later._waited_us

    def add(self, silence: ScoredSilence, fold: int = 0) -> None:
        raise NotImplementedError

    def _count(self, silence: ScoredSilence, fold: int, acts_after_us: Doubles) -> None:
        if silence.is_eot:
            self.n_eot[fold] += 1
            self._waited_us[fold] += acts_after_us
        else:
            self.n_hold[fold] += 1
            self._n_cut[fold] += silence.length_us > acts_after_us

    def outcomes(self, folds: Bools | slice = slice(None)) -> tuple[Doubles, Doubles] | None:
        """Return each rule's cut-off rate and mean wait in seconds, given both holds and ends."""
        n_hold, n_eot = self.n_hold[folds].sum(), self.n_eot[folds].sum()
        if not (n_hold and n_eot):
            return None
        n_cut, waited_us = self._n_cut[folds].sum(axis=0), self._waited_us[folds].sum(axis=0)
        return n_cut / n_hold, waited_us / n_eot / US_PER_S

    def _smoothed(self, values: Doubles, folds: Bools | slice) -> Doubles:
        """Average each rule's figure with those of similar rules; by default, with none."""
        return values

    def safest(
        self, budget: Budget, folds: Bools | slice = slice(None)
    ) -> tuple[Rule, bool] | None:
        """Return the rule to use on new calls, and whether it keeps the budget on these.

        It is the best that keeps the budget with a margin for chance, or else the nearest to that.
        """
        if (outcomes := self.outcomes(folds)) is None:
            return None
        rates, waits_s = (self._smoothed(values, folds) for values in outcomes)
        if budget.max_latency_s is None:
            rates = wilson_high(rates, self.n_hold[folds].sum(), MARGIN_Z)
        else:  # A wait lies between the delay and the timeout, which bounds its variance.
            least_s, most_s = self._bounds_s
            variance = np.maximum((waits_s - least_s) * (most_s - waits_s), 0)
            waits_s = waits_s + MARGIN_Z * np.sqrt(variance / self.n_eot[folds].sum())
        index, _ = budget.best(rates.round(9), waits_s.round(9))
        return self.rules[index], budget.best(*(values[[index]] for values in outcomes))[1]

    def _details(self, index: int) -> dict[str, float]:
        return {}

    def policies(self) -> list[Policy]:
        """Return every rule's result, fastest first; none without both holds and ends."""
        if (outcomes := self.outcomes()) is None:
            return []
        return _with_front(
            Policy.model_validate(
                {"mean_latency": wait_s, "cutoff_rate": rate, "timeout": rule.timeout_us / US_PER_S}
                | self._details(index)
            )
            for index, (rule, rate, wait_s) in enumerate(
                zip(self.rules, *(own.tolist() for own in outcomes), strict=True)
            )
        )


class BaselineSweep(Sweep):
    """Waiting for a fixed silence, with no model."""

    rules = tuple(Rule(None, None, delay_us) for delay_us in BASELINE_DELAYS_US.tolist())

    def add(self, silence: ScoredSilence, fold: int = 0) -> None:
        self._count(silence, fold, BASELINE_DELAYS_US.astype(np.float64))


class DetectorSweep(Sweep):
    """Every threshold, delay and timeout."""

    rules = tuple(
        starmap(Rule, product(THRESHOLDS.tolist(), DELAYS_US.tolist(), TIMEOUTS_US.tolist()))
    )

    def __init__(self, acts_on_ties: bool = True) -> None:
        """A score equal to the threshold ends the turn in a `Rule`, but not in eot-bench."""
        self._reaches = np.greater_equal if acts_on_ties else np.greater
        super().__init__()
        self._n_detected = np.zeros(len(self.rules))
        self._n_fired = np.zeros((N_FOLDS, len(THRESHOLDS)))
        self._ranking = ScoreRanking()

    def add(self, silence: ScoredSilence, fold: int = 0) -> None:
        scores = np.array(silence.scores)
        fires = self._reaches(scores, THRESHOLDS[:, None])
        fire_us = np.where(fires, silence.asked_us, np.inf).min(axis=1)
        self._n_fired[fold] += fires.any(axis=1)
        action_us = np.maximum(fire_us[:, None], DELAYS_US)[..., None]
        self._count(silence, fold, np.minimum(action_us, TIMEOUTS_US).ravel())
        if silence.is_eot:
            self._n_detected += (action_us <= TIMEOUTS_US).ravel()
        is_eot = np.array([silence.is_eot])
        self._ranking.add(np.zeros(1, np.int64), is_eot, scores.max(keepdims=True))

    def merge(self, later: Self) -> None:
        super().merge(later)
        self._n_detected += later._n_detected
        self._n_fired += later._n_fired
        self._ranking.merge(later._ranking)

    def _smoothed(self, values: Doubles, folds: Bools | slice) -> Doubles:
        """Average over the thresholds that pass about as many silences, on any scale of scores."""
        n_points = (self.n_hold + self.n_eot)[folds].sum()
        shares = self._n_fired[folds].sum(axis=0) / n_points
        wanted = shares[:, None] + _SMOOTHING_STEPS / np.cbrt(n_points)
        near = abs(wanted[..., None] - shares).argmin(axis=2)
        smoothed: Doubles = values.reshape(len(THRESHOLDS), -1)[near].mean(axis=1)
        return smoothed.ravel()

    def _details(self, index: int) -> dict[str, float]:
        rule, detect_rate = self.rules[index], float(self._n_detected[index] / self.n_eot.sum())
        return {
            "detect_rate": detect_rate,
            "timeout_rate": 1 - detect_rate,
            "threshold": rule.threshold or 0.0,
            "action_delay": (rule.delay_us or 0) / US_PER_S,
        }

    def with_diagnostics(self, best: BestPolicies) -> BestPolicies:
        """Add how many silences were swept, and how well their highest scores rank them."""
        best.n_hold_spans, best.n_eot_spans = int(self.n_hold.sum()), int(self.n_eot.sum())
        both = best.n_hold_spans and best.n_eot_spans
        best.auc = float(self._ranking.auc(np.ones((1, N_POINT_BLOCKS)))[0]) if both else None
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
    outcomes = np.array([(policy.cutoff_rate, policy.mean_latency) for policy in front]).T

    def best_within(budget: Budget) -> Policy | None:
        index, is_within = budget.best(*outcomes) if front else (0, False)
        return front[index] if is_within else None

    steps = (cutoff_budget(step / 10) for step in range(101))
    latencies_s = [policy.mean_latency for policy in map(best_within, steps) if policy]
    mean_s = float(np.mean(latencies_s)) if latencies_s else None
    chosen = {budget.name: best_within(budget) for budget in BUDGETS}
    return BestPolicies.model_validate(chosen | {"mean_frontier_latency_0_10": mean_s})
