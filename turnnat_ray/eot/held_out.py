"""Choosing a policy on some recordings, and seeing what it does on the others."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.eot.policy import Rule, ScoredSilence
from turnnat_ray.eot.resampling import MIN_POINTS_PER_LABEL, N_GROUPS, Grouped
from turnnat_ray.eot.sweep import BASELINE_DELAYS_US, N_FOLDS, TOLERANCE, Budget, Sweep
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Z_95_UNROUNDED, Estimate, ratio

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
_BASELINE_DELAYS_MS = BASELINE_DELAYS_US / 1000


class Choice(NamedTuple):
    """A detector's rules for a budget."""

    rule: Rule | None
    """Chosen on all recordings; None if none keeps the budget."""
    by_fold: dict[int, Rule]
    """For each fold, the one chosen on the others. Empty unless every fold has one."""
    had_enough_points: bool

    @classmethod
    def of(cls, sweep: Sweep, budget: Budget) -> "Choice":
        outcomes = sweep.outcomes()
        index, is_within = budget.best(*outcomes) if outcomes else (0, False)
        had_enough = bool(min(sweep.n_hold.sum(), sweep.n_eot.sum()) >= MIN_POINTS_PER_LABEL)
        if not is_within:
            return cls(None, {}, had_enough)
        folds = np.flatnonzero(sweep.n_hold + sweep.n_eot).tolist()
        others = {fold: sweep.outcomes(np.arange(N_FOLDS) != fold) for fold in folds}
        by_fold = {f: sweep.rules[budget.best(*own)[0]] for f, own in others.items() if own}
        return cls(sweep.rules[index], by_fold if len(by_fold) == len(folds) else {}, had_enough)

    def acts_after_us(self, silences: Sequence[ScoredSilence | None], fold: int) -> Ints:
        """Return what a `Trial` takes of one recording, with 0 where nothing can be tried."""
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


class Trial(Grouped):
    """What a `Choice` did in silences.

    `add` takes labels, lengths in µs and [silences, 2]: when the fold's rule ended each, and when
    the recommended one did.
    """

    def __init__(self) -> None:
        super().__init__()
        self._n_cut, self._waited_ms = np.zeros((2, N_GROUPS, 2))
        self._holds_by_length = np.zeros((N_GROUPS, len(BASELINE_DELAYS_US)), np.int32)

    def _count(self, groups: Ints, *columns: Any) -> None:
        is_eot: Bools
        is_eot, lengths_us, acts_after_us = columns
        is_cut = lengths_us[:, None] > acts_after_us
        np.add.at(self._n_cut, groups[~is_eot], is_cut[~is_eot])
        np.add.at(self._waited_ms, groups[is_eot], acts_after_us[is_eot] / 1000)
        places = np.searchsorted(BASELINE_DELAYS_US, lengths_us[~is_eot])
        np.add.at(self._holds_by_length, (groups[~is_eot], places), 1)

    def _draws(self) -> tuple[Doubles, Doubles, Doubles]:
        """Return the holds in every resample, and as [2, resamples] those cut off and the wait."""
        weights = self.weights()
        n_hold, n_eot = (weights @ self._totals).T
        return n_hold, (weights @ self._n_cut).T, ratio((weights @ self._waited_ms).T, n_eot)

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
        cut_by_silence = n_hold[:, None] - (self.weights() @ self._holds_by_length).cumsum(axis=1)
        if measure is WAIT_SAVED:
            gains = _BASELINE_DELAYS_MS[(cut_by_silence > n_cut[..., None]).sum(axis=2)] - wait_ms
        else:
            places = np.searchsorted(_BASELINE_DELAYS_MS[:-1], wait_ms - TOLERANCE)
            gains = ratio(cut_by_silence[np.arange(len(n_hold)), places] - n_cut, n_hold)
        return np.where(np.isnan(wait_ms) | (n_hold == 0), np.nan, gains)
