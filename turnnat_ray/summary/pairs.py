"""Metrics over pairs: does the edited clip score worse than the natural one?"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ConfigDict

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.measures.catalog import PAIRED_SCORES
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.kinds import Score
from turnnat_ray.scoring.measures.word_surprise import SHIFT_SHARE
from turnnat_ray.stats import N_DRAWS, Estimate, MeanEstimate, block_weights, ratio

# Beyond this many pairs·draws, fewer draws are taken; the intervals are then very narrow anyway.
BOOTSTRAP_BUDGET = 200_000_000
MIN_BOOTSTRAP_DRAWS = 200
MIN_CHECKED_CLIPS = 20
REPORT_ORDER = (
    "early_entry",
    "shift_instead_of_hold",
    "late_response",
    "hold_instead_of_shift",
    "excessive_backchannel",
)


ACCURACY = Measure(
    "pairwise_accuracy", "Accuracy", "Pairs whose edited clip scores worse.", better="higher"
)
C_INDEX = Measure(
    "c_index",
    "C-index",
    "The chance that any edited clip scores worse than any natural one.",
    better="higher",
)
PAIR_MEASURES = (ACCURACY, C_INDEX)
# The published code's names for DialogNLL's parts, and for their changes.
_REFERENCE_NAMES = {
    "mean_nll": ("mean_nll", "delta_mean_nll"),
    "tail_nll": ("tail_nll", "delta_tail_nll"),
    "dialog_nll": ("dialogue_nll", "delta_nll"),
}


class Discrimination(Document):
    """How well a score tells the clips of `n` scored pairs apart."""

    n: int
    pairwise_accuracy: float | None
    c_index: float | None
    c_index_concordant: int
    c_index_wrong: int
    c_index_tied: int
    c_index_total_pairs: int
    c_index_comparable_pairs: int
    pairwise_accuracy_ci95_low: float | None
    pairwise_accuracy_ci95_high: float | None
    c_index_ci95_low: float | None
    c_index_ci95_high: float | None
    n_sources: int

    def estimate(self, measure: Measure) -> Estimate:
        """Return one of the `PAIR_MEASURES` with its interval."""
        value, low, high = (
            getattr(self, measure.name + end) for end in ("", "_ci95_low", "_ci95_high")
        )
        return Estimate(value=value, ci95_low=low, ci95_high=high)


class ScoreInPairs(Discrimination):
    """A score's pair metrics, with its means and the edited clips' lead."""

    natural: MeanEstimate
    edited: MeanEstimate
    delta: MeanEstimate
    shortcut_check: float | None = None
    """Far over 0.5 for a score that merely punishes changes of speaker."""


class PairSummary(Discrimination):
    """Some pairs' metrics: DialogNLL's as the published code lays them out, then each score's."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, ScoreInPairs]

    natural_mean_nll: MeanEstimate
    edited_mean_nll: MeanEstimate
    delta_mean_nll: MeanEstimate
    natural_tail_nll: MeanEstimate
    edited_tail_nll: MeanEstimate
    delta_tail_nll: MeanEstimate
    natural_dialogue_nll: MeanEstimate
    edited_dialogue_nll: MeanEstimate
    delta_nll: MeanEstimate

    def by_score(self) -> dict[Score, Discrimination]:
        """Return the metrics of each score that the run had."""
        found = {DIALOG_NLL.name: self, **self.__pydantic_extra__}
        return {score: found[score.name] for score in PAIRED_SCORES if score.name in found}

    def shortcut_check_of(self, score: Score) -> float | None:
        """Return that of a score other than DialogNLL."""
        return self.__pydantic_extra__[score.name].shortcut_check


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


def discrimination(natural: Doubles, edited: Doubles, sources: Ints) -> Discrimination:
    """Return the pair metrics of a score for which higher is worse, skipping pairs with a NaN.

    Intervals resample `sources`, since pairs from one recording are not independent.

    >>> found = discrimination(np.array([1.0, 4.0]), np.array([2.0, 3.0]), np.array([0, 0]))
    >>> found.pairwise_accuracy, found.c_index, found.c_index_ci95_low
    (0.5, 0.5, None)
    """
    scored = ~np.isnan(edited - natural)
    natural, edited, n = natural[scored], edited[scored], int(scored.sum())
    ranking, wins = _Ranking(natural, edited), edited > natural
    distinct, source_index = np.unique(sources[scored], return_inverse=True)
    n_draws = max(MIN_BOOTSTRAP_DRAWS, min(N_DRAWS, BOOTSTRAP_BUDGET // max(n, 1)))
    counts = []
    for drawn in block_weights(len(distinct), n_draws, by_index=True):
        weights = drawn[source_index]
        counts.append((weights @ wins, weights.sum(), *ranking.counts(weights)))
    n_won, n_drawn, n_higher, n_lower = np.array(counts).T

    def estimate(draws: Doubles) -> Estimate:
        found = Estimate.of(draws)
        return found.at_least_wilson(len(distinct)) if found.has_no_width else found

    accuracy = estimate(ratio(n_won, n_drawn))
    c_index = estimate(ratio(n_higher, n_higher + n_lower))
    concordant, wrong = int(n_higher[0]), int(n_lower[0])
    return Discrimination(
        n=n,
        pairwise_accuracy=accuracy.value,
        c_index=c_index.value,
        c_index_concordant=concordant,
        c_index_wrong=wrong,
        c_index_tied=n * n - concordant - wrong,
        c_index_total_pairs=n * n,
        c_index_comparable_pairs=concordant + wrong,
        pairwise_accuracy_ci95_low=accuracy.ci95_low,
        pairwise_accuracy_ci95_high=accuracy.ci95_high,
        c_index_ci95_low=c_index.ci95_low,
        c_index_ci95_high=c_index.ci95_high,
        n_sources=len(distinct),
    )


def shortcut_check(scores: Doubles, shift_shares: Doubles) -> float | None:
    """Return the chance that an unedited clip with many shifts scores over one with few.

    Shifts are rarer than holds, so a score that knows only that seems to catch inserted turns.

    >>> shares = np.linspace(0, 1, 20)
    >>> shortcut_check(shares, shares), shortcut_check(np.ones(20), shares)
    (1.0, 0.5)
    """
    is_scored = ~np.isnan(scores + shift_shares)
    scores, shares = scores[is_scored], shift_shares[is_scored]
    if len(scores) < MIN_CHECKED_CLIPS or not (has_many := shares > np.median(shares)).any():
        return None
    few, many = np.sort(scores[~has_many]), scores[has_many]
    n_below = np.searchsorted(few, many, side="left") + np.searchsorted(few, many, side="right")
    return float(n_below.mean() / (2 * len(few)))


def _means(natural: Doubles, edited: Doubles) -> list[MeanEstimate]:
    scored = ~np.isnan(edited - natural)
    return [MeanEstimate.of(values[scored]) for values in (natural, edited, edited - natural)]


def _sides(pairs: Mapping[str, Doubles], name: str) -> tuple[Doubles, Doubles]:
    return pairs[f"original_{name}"], pairs[f"edited_{name}"]


def _discrimination_of(arrays: tuple[Doubles, Doubles, Ints]) -> Discrimination:
    return discrimination(*arrays)


def summarise_pairs(
    pairs: Mapping[str, Doubles],
    sources: Ints,
    scores: Sequence[Score] = PAIRED_SCORES,
    map_over: Callable[..., Iterator[Any]] = map,
) -> PairSummary:
    """Summarise columns of `pair_scores`, with NaN where a clip has no score.

    `map_over` runs the bootstraps, of which each takes seconds for a million pairs.
    """
    others = [one for one in scores if one is not DIALOG_NLL]
    signs = {one: -1 if one.better == "higher" else 1 for one in (DIALOG_NLL, *others)}
    turned = {one: [sign * side for side in _sides(pairs, one.name)] for one, sign in signs.items()}
    published, *found = map_over(_discrimination_of, [(*own, sources) for own in turned.values()])
    fields: dict[str, Any] = dict(published)
    for column, (name, delta_name) in _REFERENCE_NAMES.items():
        names = f"natural_{name}", f"edited_{name}", delta_name
        fields |= zip(names, _means(*_sides(pairs, column)), strict=True)
    for score, own in zip(others, found, strict=True):
        before, after, delta = _means(*_sides(pairs, score.name))
        check = shortcut_check(turned[score][0], _sides(pairs, SHIFT_SHARE.name)[0])
        fields[score.name] = ScoreInPairs(
            **dict(own), shortcut_check=check, natural=before, edited=after, delta=delta
        )
    return PairSummary(**fields)


SUMMARISED_COLUMNS = list(
    {
        f"{side}_{name}": None
        for name in (*_REFERENCE_NAMES, SHIFT_SHARE.name, *(score.name for score in PAIRED_SCORES))
        for side in ("original", "edited")
    }
)
"""What `summarise_pairs` reads."""
