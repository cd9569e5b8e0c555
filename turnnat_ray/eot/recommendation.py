"""Each detector's settings for a budget, tried on held-out recordings, and which one to use."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.frameworks import livekit_code, pipecat_code
from turnnat_ray.eot.metrics import (
    MIN_POINTS_PER_LABEL,
    PointSums,
    Verdict,
    on_shared_points,
    verdict_of,
)
from turnnat_ray.eot.points import EOT, HOLD
from turnnat_ray.eot.policies import (
    BASELINE,
    BASELINE_DELAYS_US,
    N_FOLDS,
    TOLERANCE,
    USUAL_BUDGET,
    Budget,
    Rule,
    ScoredSilence,
    Sweep,
    cutoff_budget,
    wait_budget,
)
from turnnat_ray.eot.settings import AdviceSettings
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import NO_ESTIMATE, Z_95_UNROUNDED, Estimate, ratio

CUTOFF_RATE = Measure(
    "cutoff_rate",
    "Cut-offs",
    "Holds in which a policy, after its wait, ends the turn before the user goes on.",
    unit="%",
    digits=1,
    better="lower",
)
MEAN_WAIT = Measure(
    "mean_wait_ms",
    "Mean wait",
    "From the end of a turn until the policy acts.",
    unit=" ms",
    digits=0,
    better="lower",
)
WAIT_SAVED = Measure(
    "wait_saved_ms",
    "Wait saved",
    "Against waiting for a silence so long that it has the same cut-offs.",
    unit=" ms",
    digits=0,
    better="higher",
)
CUTOFFS_SAVED = Measure(
    "cutoffs_saved",
    "Cut-offs saved",
    "Against waiting for a silence as long as the mean wait, as a share of all holds.",
    unit="%",
    digits=1,
    better="higher",
)
LEAST_GAINS = {WAIT_SAVED.name: 100, CUTOFFS_SAVED.name: 0.02}
"""A smaller gain is not worth recording more calls for."""
MIN_HOLDS_TO_RULE_OUT = 500
"""With fewer, the longest holds are too few to show what plain silence would cost."""
POWER_Z = 0.84
"""With this many further standard errors, a true gain is found in four runs of five."""
_BASELINE_DELAYS_MS = BASELINE_DELAYS_US / 1000


class ChosenRules(NamedTuple):
    """A detector's rules for a budget."""

    rule: Rule | None
    """Chosen on all recordings; None if none keeps the budget."""
    by_fold: dict[int, Rule]
    """For each fold, the one chosen on the others. Empty unless every fold has one."""
    had_enough_points: bool

    @classmethod
    def of(cls, sweep: Sweep, budget: Budget) -> "ChosenRules":
        rule, is_within = sweep.safest(budget) or (None, False)
        had_enough = bool(min(sweep.n_hold.sum(), sweep.n_eot.sum()) >= MIN_POINTS_PER_LABEL)
        if not is_within:
            return cls(None, {}, had_enough)
        folds = np.flatnonzero(sweep.n_hold + sweep.n_eot).tolist()
        others = {fold: sweep.safest(budget, np.arange(N_FOLDS) != fold) for fold in folds}
        by_fold = {fold: own[0] for fold, own in others.items() if own}
        return cls(rule, by_fold if len(by_fold) == len(folds) else {}, had_enough)

    def acts_after_us(self, silences: Sequence[ScoredSilence | None], fold: int) -> Ints:
        """Return when both rules act in a recording's silences, with 0 where none can be tried."""
        acts_us = np.zeros((len(silences), 2), np.int64)
        if self.rule and (held_out := self.by_fold.get(fold)):
            for index, silence in enumerate(silences):
                if silence:
                    acts_us[index] = [r.acts_after_us(silence) for r in (held_out, self.rule)]
        return acts_us


def held_out_estimate(draws: Doubles) -> Estimate:
    """Take [2, resamples]: a figure of the held-out rules, and of the one that is recommended.

    The folds' rules are not quite that one, so their interval alone misses its figure too often.
    """
    held_out, own = map(Estimate.of, draws)
    return held_out.covering(own.interval) if held_out.interval and own.interval else held_out


class HeldOutTotals(PointSums):
    """The cut-offs and waits of some `ChosenRules`, on recordings that they were not chosen on.

    `add` takes the silences' labels, their lengths in µs, and as [silences, 2] when each was ended
    by its fold's rule and by the recommended one.
    """

    def _count(self, blocks: Ints, *columns: Any) -> None:
        is_eot, lengths_us, acts_after_us = columns
        for which, acts_us in enumerate(acts_after_us.T):
            self._sums.add(("cut off", which), blocks[~is_eot & (lengths_us > acts_us)])
            self._sums.add(("waited ms", which), blocks[is_eot], acts_us[is_eot] / 1000)
        places = np.searchsorted(BASELINE_DELAYS_US, lengths_us[~is_eot])
        self._sums.histogram("hold lengths").add(blocks[~is_eot], places)

    def _draws(self) -> tuple[Doubles, Doubles, Doubles]:
        """Return the holds in every draw, and as [2, draws] those cut off and the mean wait."""
        weights, sums = self.weights(), self._sums
        n_cut, waited_ms = (
            np.array([weights @ sums[name, which] for which in (0, 1)])
            for name in ("cut off", "waited ms")
        )
        return weights @ sums[HOLD], n_cut, ratio(waited_ms, weights @ sums[EOT])

    def estimates(self) -> dict[str, Estimate]:
        """Return the cut-off rate and the mean wait, by name."""
        n_hold, n_cut, wait_ms = self._draws()
        rate = held_out_estimate(ratio(n_cut, n_hold))
        return {
            CUTOFF_RATE.name: rate.at_least_wilson(int(n_hold[0]), Z_95_UNROUNDED),
            MEAN_WAIT.name: held_out_estimate(wait_ms),
        }

    def gains(self, measure: Measure) -> Doubles:
        """Return `WAIT_SAVED` or `CUTOFFS_SAVED`, for `held_out_estimate`.

        A shorter wait is no gain if it was bought with more cut-offs. So in each resample the
        baseline is set to match the policy on the other figure, erring in the baseline's favour.
        """
        n_hold, n_cut, wait_ms = self._draws()
        lengths = self._sums.histogram("hold lengths")
        by_length = np.zeros((len(n_hold), len(BASELINE_DELAYS_US)))
        by_length[:, lengths.values] = self.weights() @ lengths.counts
        cut_by_silence = n_hold[:, None] - by_length.cumsum(axis=1)
        if measure is WAIT_SAVED:
            gains = _BASELINE_DELAYS_MS[(cut_by_silence > n_cut[..., None]).sum(axis=2)] - wait_ms
        else:
            places = np.searchsorted(_BASELINE_DELAYS_MS[:-1], wait_ms - TOLERANCE)
            gains = ratio(cut_by_silence[np.arange(len(n_hold)), places] - n_cut, n_hold)
        return np.where(np.isnan(wait_ms) | (n_hold == 0), np.nan, gains)


class Setting(Document):
    """A policy's values. The baseline has only a timeout."""

    threshold: float | None
    delay_s: float | None
    timeout_s: float

    @classmethod
    def of(cls, rule: Rule) -> "Setting":
        delay_s = rule.delay_us and rule.delay_us / US_PER_S
        return cls(threshold=rule.threshold, delay_s=delay_s, timeout_s=rule.timeout_us / US_PER_S)


class Advice(Document):
    """One detector's policy, and how such a policy does on recordings that it was not chosen on."""

    setting: Setting | None
    """None if no policy keeps the budget."""
    n_folds: int
    """0 if there were no other recordings to try it on."""
    held_out: dict[str, Estimate]
    """By the names of the recommendation's `measures`."""
    against_silence: Verdict
    """Whether it clearly saves time against plain silence (`higher`), or loses some."""
    code: dict[str, str]
    """The lines to paste, by framework."""


class Recommendation(Document):
    """What to use, within one of the two budgets."""

    max_cutoff_rate: float | None
    max_wait_ms: int | None
    detectors: dict[str, Advice]
    """The baseline is the last."""
    choice: str | None = None
    """None if no detector that can run in a call has enough points to be judged."""
    missing_reason: str | None = None
    """Why there is no choice, where its `detectors` do not show that."""
    as_good: Sequence[str] = ()
    """The other detectors that the choice is not clearly better than."""
    undecided: Sequence[str] = ()
    """The detectors that may yet be better than the choice by enough to matter."""
    n_more_recordings: int | None = None
    """About how many more of the same kind it takes to decide that, or to choose at all."""

    @property
    def gain(self) -> Measure:
        return WAIT_SAVED if self.max_wait_ms is None else CUTOFFS_SAVED

    @property
    def measures(self) -> tuple[Measure, ...]:
        return CUTOFF_RATE, MEAN_WAIT, self.gain

    def estimates(self) -> Iterator[tuple[str, Measure, Estimate]]:
        """Yield each detector with each of its held-out figures."""
        for name, advice in self.detectors.items():
            yield from ((name, one, advice.held_out[one.name]) for one in self.measures)


def budget_of(settings: AdviceSettings) -> Budget:
    """Return the budget that the options name."""
    if settings.max_wait_ms:
        return wait_budget(settings.max_wait_ms)
    percent = settings.max_cutoffs
    return cutoff_budget(float(percent.removesuffix("%"))) if percent else USUAL_BUDGET


def _advice(
    spec: DetectorSpec | None, choice: ChosenRules, trial: HeldOutTotals, gain: Measure, scans: bool
) -> Advice:
    """The baseline has no `spec`."""
    saved = held_out_estimate(trial.gains(gain)) if spec else NO_ESTIMATE
    code: dict[str, str] = {}
    if choice.rule and not spec:
        code = livekit_code(choice.rule) | pipecat_code(choice.rule)
    elif choice.rule and spec and not scans:  # Both frameworks ask once in each silence.
        code = spec.code(choice.rule)
    return Advice(
        setting=choice.rule and Setting.of(choice.rule),
        n_folds=len(choice.by_fold),
        held_out=trial.estimates() | {gain.name: saved},
        against_silence=verdict_of(saved, trial.has_enough_points),
        code=code,
    )


def _growth_needed(lead: Estimate, least: float, n_holds: int) -> float | None:
    """Return the factor by which the recordings must grow to show a lead.

    Return None if the lead is missing, or is already known to be under `least`.
    """
    if lead.value is None or not lead.interval:
        return None
    (low, high), for_holds = lead.interval, MIN_HOLDS_TO_RULE_OUT / n_holds
    if high < least:
        return for_holds if for_holds > 1 else None
    error = (high - low) / (2 * Z_95_UNROUNDED)
    # On few calls the value jumps about within its interval, so a lucky one must not count.
    expected = max(min(lead.value, (low + high) / 2) - error, least)
    return max(for_holds, ((Z_95_UNROUNDED + POWER_Z) * error / expected) ** 2)


def _n_more(n_recordings: int, times: float) -> int:
    """Return how many recordings such a growth adds, to two digits, as the number is rough."""
    return round(float(f"{max(1, math.ceil(n_recordings * (times - 1))):.2g}"))


def recommend(
    specs: Sequence[DetectorSpec],
    choices: Mapping[str, ChosenRules],
    trials: Mapping[tuple[str, str], HeldOutTotals],
    budget: Budget,
    scans: bool,
) -> Recommendation:
    """Choose the best detector that clearly beats silence, and else silence.

    `trials` are by detector, and by the one to whose points they are confined.
    """
    wait_ms = round(1000 * budget.max_latency_s) if budget.max_latency_s else None
    found = Recommendation(
        max_cutoff_rate=budget.max_cutoff_rate, max_wait_ms=wait_ms, detectors={}
    )
    by_name = {spec.name: spec for spec in specs}
    found.detectors = advice = {
        name: _advice(by_name.get(name), choice, trials[name, name], found.gain, scans)
        for name, choice in choices.items()
    }

    def lead(name: str, other: str) -> Estimate:
        own, others = on_shared_points(trials, name, other)
        if not own.has_enough_points:
            return NO_ESTIMATE
        return held_out_estimate(own.gains(found.gain) - others.gains(found.gain))

    def merit(name: str) -> tuple[int, float]:
        n_wins = sum((lead(name, other).value or 0) > 0 for other in better if other != name)
        return n_wins, advice[name].held_out[found.gain.name].value or 0

    live = [spec.name for spec in specs if spec.can_run_live]
    better = [name for name in live if advice[name].against_silence is Verdict.HIGHER]
    if better:
        found.choice = best = max(better, key=merit)
        rivals = [name for name in live if name != best and advice[name].n_folds]
        found.as_good = [n for n in rivals if verdict_of(lead(best, n), True) is not Verdict.HIGHER]
    else:
        was_judged = any(
            choices[name].had_enough_points and (choices[name].by_fold or not choices[name].rule)
            for name in live
        )
        found.choice = BASELINE if was_judged and choices[BASELINE].by_fold else None

    baseline = trials[BASELINE, BASELINE]
    if not found.choice:
        if 0 < (n_fewest := min(baseline.n_holds_and_ends())) < MIN_POINTS_PER_LABEL:
            found.n_more_recordings = _n_more(
                baseline.n_recordings, MIN_POINTS_PER_LABEL / n_fewest
            )
        return found
    leads = (
        {name: advice[name].held_out[found.gain.name] for name in live}
        if found.choice == BASELINE
        else {name: lead(name, found.choice) for name in found.as_good}
    )
    least, (n_holds, _) = LEAST_GAINS[found.gain.name], baseline.n_holds_and_ends()
    if times := {
        n: own for n, one in leads.items() if (own := _growth_needed(one, least, n_holds))
    }:
        found.undecided = list(times)
        found.n_more_recordings = _n_more(baseline.n_recordings, min(times.values()))
    return found
