"""How often a recommendation's intervals hold the truth, on simulated calls where it is known."""

import sys

import numpy as np

from turnnat_ray.eot.policies import N_FOLDS, USUAL_BUDGET, DetectorSweep, ScoredSilence
from turnnat_ray.eot.recommendation import (
    CUTOFF_RATE,
    MEAN_WAIT,
    WAIT_SAVED,
    ChosenRules,
    HeldOutTotals,
    held_out_estimate,
)

POINTS_PER_CALL = 10
SKILLS = {"no skill": 0, "AUC 0.8": 1.3}


def calls(rng, n_calls, skill):
    """Return labels, lengths and scores as [calls, points]. Callers differ in pace and in score."""
    shape, own = (n_calls, POINTS_PER_CALL), (n_calls, 1)
    is_eot = rng.random(shape) < 0.5
    lengths_s = 0.2 + np.exp(rng.normal(-0.8, 0.25, own) + rng.normal(0, 0.9, shape))
    logits = skill * (is_eot - 0.5) + rng.normal(0, 0.4, own) + rng.normal(0, 1, shape)
    return is_eot, (1e6 * lengths_s.clip(max=5)).astype(int), 1 / (1 + np.exp(-logits))


def acts_after_us(rule, scores):
    return np.where(scores > rule.threshold, rule.delay_us, rule.timeout_us)


def truth(rule, population):
    is_eot, lengths_us, scores = population
    acts_us = acts_after_us(rule, scores)
    rate, wait_ms = (lengths_us > acts_us)[~is_eot].mean(), acts_us[is_eot].mean() / 1000
    return rate, wait_ms, np.quantile(lengths_us[~is_eot], 1 - rate) / 1000 - wait_ms


def one_run(sample, population):
    sweep, trial = DetectorSweep(), HeldOutTotals()
    for number, call in enumerate(zip(*sample, strict=True)):
        for is_eot, length_us, score in zip(*call, strict=True):
            sweep.add(ScoredSilence(is_eot, length_us, [200_000], [score]), number % N_FOLDS)
    choice = ChosenRules.of(sweep, USUAL_BUDGET)
    for number, (is_eot, lengths_us, scores) in enumerate(zip(*sample, strict=True)):
        rules = choice.by_fold[number % N_FOLDS], choice.rule
        trial.add(is_eot, lengths_us, np.transpose([acts_after_us(r, scores) for r in rules]))
    found, gain = trial.estimates(), held_out_estimate(trial.gains(WAIT_SAVED))
    estimates = found[CUTOFF_RATE.name], found[MEAN_WAIT.name], gain
    true = truth(choice.rule, population)
    covered = [not one.excludes(value) for one, value in zip(estimates, true, strict=True)]
    is_kept = true[0] <= USUAL_BUDGET.max_cutoff_rate
    return *covered, gain.ci95_low > 0, is_kept, true[0], estimates[0].value


if __name__ == "__main__":
    rng, n_runs = np.random.default_rng(0), int(sys.argv[1]) if sys.argv[1:] else 400
    names = "cut-offs held", "wait held", "saving held", "clearly better", "budget kept"
    names += "true rate", "reported"
    for name, skill in SKILLS.items():
        population = calls(rng, 20_000, skill)
        for n_calls in (20, 200):
            runs = [one_run(calls(rng, n_calls, skill), population) for _ in range(n_runs)]
            shares = zip(names, np.mean(runs, axis=0), strict=True)
            print(f"{name}, {n_calls} calls:", ", ".join(f"{n} {v:.1%}" for n, v in shares))
