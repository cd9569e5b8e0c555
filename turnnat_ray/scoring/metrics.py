"""Metrics over pairs: does the edited clip score worse than the natural one?"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from turnnat_ray.arrays import Doubles, Ints

Z_95 = 1.96
BOOTSTRAP_DRAWS = 1000
# Beyond this many pairs·draws, fewer draws are taken; the intervals are then very narrow anyway.
BOOTSTRAP_BUDGET = 200_000_000
MIN_BOOTSTRAP_DRAWS = 200
REPORT_ORDER = (
    "early_entry",
    "shift_instead_of_hold",
    "late_response",
    "hold_instead_of_shift",
    "excessive_backchannel",
)


def stats(values: Doubles) -> dict[str, Any]:
    """Return the mean with its normal 95% interval; nulls for no values."""
    n = len(values)
    if not n:
        return {"n": 0} | dict.fromkeys(("mean", "var", "ci95_low", "ci95_high", "ci95_half_width"))
    mean, variance = float(values.mean()), float(values.var(ddof=1)) if n > 1 else 0.0
    half_width = Z_95 * math.sqrt(variance / n)
    return {
        "n": n,
        "mean": mean,
        "var": variance,
        "ci95_low": mean - half_width,
        "ci95_high": mean + half_width,
        "ci95_half_width": half_width,
    }


class _Ranking:
    """Sets every edited score against every natural one, with one sort for all resamples."""

    def __init__(self, natural: Doubles, edited: Doubles) -> None:
        self._order = np.argsort(natural, kind="stable")
        ordered = natural[self._order]
        self._n_below = np.searchsorted(ordered, edited, side="left")
        self._n_not_above = np.searchsorted(ordered, edited, side="right")

    def counts(self, weights: Ints) -> tuple[int, int]:
        """Return how often an edited score is higher and lower, each pair taken `weights` times."""
        totals = np.r_[0, np.cumsum(weights[self._order])]
        higher = weights @ totals[self._n_below]
        return int(higher), int(weights @ (totals[-1] - totals[self._n_not_above]))


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre = share + Z_95**2 / (2 * n)
    spread = Z_95 * math.sqrt(share * (1 - share) / n + Z_95**2 / (4 * n**2))
    scale = 1 + Z_95**2 / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def _interval(name: str, draws: list[float], n_sources: int) -> dict[str, float | None]:
    low = high = None
    if draws:
        low, high = (float(bound) for bound in np.quantile(draws, [0.025, 0.975]))
        if low == high:
            # When all sources agree, resampling would claim certainty from a handful of them.
            low, high = _wilson(low, n_sources)
    return {f"{name}_ci95_low": low, f"{name}_ci95_high": high}


def discrimination(natural: Doubles, edited: Doubles, sources: Ints) -> dict[str, Any]:
    """Return pairwise accuracy and the C-index of finite scores, where higher means worse.

    Intervals resample `sources`, since pairs from one recording are not independent. A single
    source gives none.
    """
    n = len(natural)
    ranking, wins = _Ranking(natural, edited), edited > natural
    concordant, wrong = ranking.counts(np.ones(n, np.int64))
    distinct, source_index = np.unique(sources, return_inverse=True)
    n_sources = len(distinct)
    accuracies, c_indices = [], []
    if n_sources > 1:
        rng = np.random.default_rng(0)
        for _ in range(max(MIN_BOOTSTRAP_DRAWS, min(BOOTSTRAP_DRAWS, BOOTSTRAP_BUDGET // n))):
            drawn = np.bincount(rng.integers(n_sources, size=n_sources), minlength=n_sources)
            weights = drawn[source_index]
            accuracies.append(float(weights @ wins / weights.sum()))
            higher, lower = ranking.counts(weights)
            if higher + lower:
                c_indices.append(higher / (higher + lower))
    return {
        "pairwise_accuracy": float(wins.mean()) if n else None,
        "c_index": concordant / (concordant + wrong) if concordant + wrong else None,
        "c_index_concordant": concordant,
        "c_index_wrong": wrong,
        "c_index_tied": n * n - concordant - wrong,
        "c_index_total_pairs": n * n,
        "c_index_comparable_pairs": concordant + wrong,
        **_interval("pairwise_accuracy", accuracies, n_sources),
        **_interval("c_index", c_indices, n_sources),
        "n_sources": n_sources,
    }


def summarise_pairs(pairs: Mapping[str, Doubles], sources: Ints) -> dict[str, Any]:
    """Summarise `{original,edited}_{mean,tail,dialog}_nll` columns, skipping unscored pairs."""
    scored = ~np.isnan(pairs["edited_dialog_nll"] - pairs["original_dialog_nll"])
    summary: dict[str, Any] = {"n": int(scored.sum())}
    for measure, name, delta_name in (
        ("mean_nll", "mean_nll", "delta_mean_nll"),
        ("tail_nll", "tail_nll", "delta_tail_nll"),
        ("dialog_nll", "dialogue_nll", "delta_nll"),
    ):
        natural, edited = pairs[f"original_{measure}"][scored], pairs[f"edited_{measure}"][scored]
        summary[f"natural_{name}"] = stats(natural)
        summary[f"edited_{name}"] = stats(edited)
        summary[delta_name] = stats(edited - natural)
    return summary | discrimination(natural, edited, sources[scored])


def summarise_score(natural: Doubles, edited: Doubles, sources: Ints) -> dict[str, Any]:
    """Give another score the same pair metrics, skipping the pairs where it is missing."""
    scored = ~np.isnan(edited - natural)
    natural, edited = natural[scored], edited[scored]
    return {
        "n": len(natural),
        "natural": stats(natural),
        "edited": stats(edited),
        "delta": stats(edited - natural),
    } | discrimination(natural, edited, sources[scored])
