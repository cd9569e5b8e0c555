"""Whether a new release of an agent is clearly worse than the old one: `--fail-if worse`.

Each call gives three figures, and each figure gets a one-sided rank test. Unlike the usual t-test,
a rank test cannot be calmed by one call that turns far worse, and it is exact for a few calls. But
it overlooks a disaster in a minority of the calls, so the mean cost is tested too, against a spread
that the new calls have no part in.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.figures import Coverage, describe_sides, why_too_few
from turnnat_ray.io.documents import Document
from turnnat_ray.scoring.measures.turn_cost import (
    COMPLETED_REPLIES,
    COST_PER_TURN,
    EXCHANGES,
    SPOILT_TURN_SHARE,
)
from turnnat_ray.stats import ratio
from turnnat_ray.summary.tally import is_whole, is_withheld

TESTED = (COST_PER_TURN, SPOILT_TURN_SHARE, COMPLETED_REPLIES)
MIN_CALLS = 6
LEVEL = 2**-MIN_CALLS
"""The significance level of each rank test. Six pairs that are all worse just reach it."""
MEAN_LEVEL = 0.05 - len(TESTED) * LEVEL
"""The significance level of the test of the mean cost, which is what is left of 5%."""
LEAST_COST_SPREAD = 0.2
"""The standard deviation of the cost if one call in twenty breaks down. A few may show less."""
MAX_EXACT_CALLS = 50
EARLY_END_SHARE = 0.5
"""A call has ended early if it has less than this share of the old release's exchanges."""

# Figures are turned so that more is worse. A call that broke down is as bad as can be.
_SIGNS = np.array([1 if one.better == "lower" else -1 for one in TESTED])
_WORST = np.array([1.0, 1.0, 0.0])
_LEAST_SHOWN = np.array([0.5 * 10.0**-one.decimals_shown for one in TESTED])


class ReleaseVerdict(StrEnum):
    """What the new release is. `WORSE` and `UNJUDGED` fail the gate."""

    WORSE = "worse"
    UNJUDGED = "cannot be judged"
    UNCLEAR = "not clearly worse"
    BETTER = "better"


class Gate(Document):
    """The verdict on a new release, and its grounds."""

    verdict: ReleaseVerdict
    worse_in: list[str]
    """The names of the `TESTED` figures that are clearly worse."""
    better_in: list[str]
    means: dict[str, tuple[float, float]]
    """Each tested figure in the old and the new calls, with a call that broke down at its worst."""
    unjudged_reason: str | None
    n_ended_early: int

    @classmethod
    def unjudged(cls, reason: str) -> "Gate":
        """Return the verdict on two runs that cannot be set against each other."""
        return cls(
            verdict=ReleaseVerdict.UNJUDGED,
            worse_in=[],
            better_in=[],
            means={},
            unjudged_reason=reason,
            n_ended_early=0,
        )

    @property
    def fails(self) -> bool:
        return self.verdict in (ReleaseVerdict.WORSE, ReleaseVerdict.UNJUDGED)


class Calls(NamedTuple):
    """One release's calls, a row each."""

    badness: Doubles
    """[calls, TESTED]; NaN for a call that is missing, or whose line cannot be judged."""
    n_exchanges: Doubles
    """NaN unless the call is a whole conversation with the agent."""

    @classmethod
    def of(cls, segments: pa.Table, speakers: pa.Table, n_failed: int = 0) -> "Calls":
        """Take a run's `segment_scores` and `speaker_scores`, and how many calls have no row."""
        *figures, n_exchanges = (
            np.fmax(*pc.cast(speakers[one.name], pa.float64()).to_numpy().reshape(-1, 2).T)
            for one in (*TESTED, EXCHANGES)
        )
        whole = is_whole(segments)
        badness = np.where(whole[:, None], _SIGNS * np.column_stack(figures), _WORST)
        badness[is_withheld(segments)] = np.nan
        lost = np.full((n_failed, len(TESTED)), np.nan)
        return cls(np.r_[badness, lost], np.r_[np.where(whole, n_exchanges, np.nan), lost[:, 0]])

    def by_prompt(self, prompts: Ints, n_prompts: int) -> "Calls":
        """Return a row for each prompt, the mean of its calls. Calls of prompt -1 are left out."""

        def means(values: Doubles) -> Doubles:
            counted = (prompts >= 0) & ~np.isnan(values)
            total = np.bincount(prompts[counted], values[counted], n_prompts) / 1
            return ratio(total, np.bincount(prompts[counted], minlength=n_prompts) / 1)

        return Calls(np.column_stack([*map(means, self.badness.T)]), means(self.n_exchanges))

    @property
    def known(self) -> Coverage:
        """The calls that show how the agent did, even if it broke down."""
        return Coverage(int(np.isfinite(self.badness[:, 0]).sum()), len(self.badness))

    @property
    def whole(self) -> Coverage:
        """The calls that held a whole conversation."""
        return Coverage(int(np.isfinite(self.n_exchanges).sum()), len(self.n_exchanges))

    @property
    def usual_exchanges(self) -> float:
        """The median number of exchanges in a whole conversation; 0 without any."""
        return float(np.nanmedian(self.n_exchanges)) if self.whole.n_behind else 0

    def at_worst(self, also: Bools | bool = False) -> Doubles:
        """Return the badness with each unknown call, and any others, taken to be at its worst."""
        return np.where((np.isnan(self.badness[:, 0]) | also)[:, None], _WORST, self.badness)


def _known(one: Doubles, other: Doubles, are_paired: bool) -> tuple[Doubles, Doubles]:
    """Leave out the unknown calls of two releases, and with pairing their partners too."""
    in_one, in_other = ~np.isnan(one[:, 0]), ~np.isnan(other[:, 0])
    if are_paired:
        in_one = in_other = in_one & in_other
    return one[in_one], other[in_other]


def _clearly_above(higher: Doubles, lower: Doubles, are_paired: bool) -> Bools:
    """Tell for each figure whether the first calls clearly have more. Unknown ones are left out."""
    from scipy.stats import mannwhitneyu, wilcoxon

    higher, lower = _known(higher, lower, are_paired)
    if min(len(higher), len(lower)) < MIN_CALLS:
        return np.zeros(len(TESTED), bool)
    # The exact tests take no notice of ties, so a worse call can only make them surer.
    method = "exact" if max(len(higher), len(lower)) <= MAX_EXACT_CALLS else "asymptotic"
    is_shown = higher.mean(axis=0) - lower.mean(axis=0) >= _LEAST_SHOWN

    def p_value(one: Doubles, other: Doubles) -> float:
        if are_paired:
            change = (one - other).round(9)
            found = wilcoxon(change, zero_method="zsplit", alternative="greater", method=method)
        else:
            found = mannwhitneyu(one, other, alternative="greater", method=method)
        return float(found.pvalue)

    each = zip(is_shown, higher.T, lower.T, strict=True)
    return np.array([shown and p_value(one, other) <= LEVEL for shown, one, other in each])


def _mean_cost_is_above(new: Doubles, old: Doubles) -> bool:
    """Tell whether the first calls clearly cost more on average, given how the second ones vary."""
    from scipy.stats import t

    new_costs, old_costs = (own[:, TESTED.index(COST_PER_TURN)] for own in (new, old))
    if min(len(new), len(old)) < MIN_CALLS:
        return False
    spread = max(old_costs.std(ddof=1), LEAST_COST_SPREAD) * np.sqrt(1 / len(new) + 1 / len(old))
    return bool(new_costs.mean() - old_costs.mean() > t.isf(MEAN_LEVEL, len(old) - 1) * spread)


def _names(chosen: Bools) -> list[str]:
    return [one.name for one, is_chosen in zip(TESTED, chosen, strict=True) if is_chosen]


def _why_unjudged(old: Calls, new: Calls, are_paired: bool) -> str | None:
    if too_few := why_too_few(sides := {"old": old.known, "new": new.known}, MIN_CALLS):
        are_all_known = all(own.share == 1 for own in sides.values())
        others = "" if are_all_known else "; the others are missing, mono or not trusted"
        return f"it rests on {describe_sides(sides)}, and {too_few}{others}"
    if min(map(len, _known(old.badness, new.badness, are_paired))) < MIN_CALLS:
        return f"fewer than {MIN_CALLS} pairs could be judged on both sides"
    if new.whole.has_lost_many(old.whole) or why_too_few({"new": new.whole}):
        return f"only {new.whole} of the new run held a whole conversation"
    least = EARLY_END_SHARE * old.usual_exchanges
    if _mean_cost_is_above(*(own.at_worst(own.n_exchanges < least) for own in (new, old))):
        return "too many of the new calls are lost or ended early, and those may be its worst"
    return None


def judge_release(old: Calls, new: Calls, are_paired: bool) -> Gate:
    """Set two releases' calls against each other. Paired ones have their rows in the same order."""
    is_worse = _clearly_above(new.badness, old.badness, are_paired)
    is_worse[TESTED.index(COST_PER_TURN)] |= _mean_cost_is_above(
        *_known(new.badness, old.badness, are_paired)
    )
    if not is_worse.any() and (unjudged := _why_unjudged(old, new, are_paired)):
        return Gate.unjudged(unjudged)
    expected = old.n_exchanges if are_paired else old.usual_exchanges
    ends_early = new.n_exchanges < EARLY_END_SHARE * expected
    is_better = _clearly_above(old.badness, new.at_worst(ends_early), are_paired)
    # More replies need not be better: the agent may be slow to get to the point.
    is_better &= (_SIGNS > 0) & ~is_worse
    verdict = ReleaseVerdict.BETTER if is_better.any() else ReleaseVerdict.UNCLEAR
    means = np.abs([own.mean(axis=0) for own in _known(old.badness, new.badness, are_paired)])
    return Gate(
        verdict=ReleaseVerdict.WORSE if is_worse.any() else verdict,
        worse_in=_names(is_worse),
        better_in=_names(is_better),
        means={one.name: both for one, both in zip(TESTED, means.T.tolist(), strict=True)},
        unjudged_reason=None,
        n_ended_early=int(ends_early.sum()),
    )
