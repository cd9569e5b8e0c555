"""A run's summary in plain sentences, and the limits that go with it."""

from collections.abc import Iterable, Iterator

from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.metrics import AUC, MIN_POINTS_PER_LABEL, Verdict
from turnnat_ray.eot.summary import EotResults, EotSummary
from turnnat_ray.eot.sweep import BASELINE, USUAL_BUDGET
from turnnat_ray.stats import Estimate

GENERAL_LIMITS = (
    "A few hand-picked points are exploratory, and no test of generalisation.",
    "The false take-over rate counts points; it is not a conversation's interruption rate.",
    "The user's channel may hold an echo of the bot.",
    "The policy sweep picks its policies on the scored data, so its figures are optimistic. The "
    "fixed thresholds are not tuned on it.",
    "Score timelines and the pages that show them are for viewing only.",
)
RULE_LIMIT = (
    "Rule-derived labels say what happened after a silence, not what the user meant: a user who "
    "gives way to an interruption counts as finished."
)


def _about_points(summary: EotResults) -> Iterator[str]:
    unclear = sum(summary.unclear.values())
    yield (
        f"{summary.n_points:,} decision points with {summary.labels} labels in "
        f"{summary.n_recordings:,} recording(s): {summary.n_eot:,} ends of turn and "
        f"{summary.n_hold:,} holds."
        + (f" {unclear:,} unclear silences are left out." if unclear else "")
    )
    if (agreement := summary.agreement) and agreement.n_compared:
        yield (
            f"The rule-derived label agrees with the given one at {agreement.n_agreed:,} of the "
            f"{agreement.n_compared:,} points that have both ({agreement.rate:.0%})."
        )
    if summary.n_points_outside_silence:
        yield (
            f"{summary.n_points_outside_silence:,} points lie in no silence of the user's, so "
            "the policy sweep leaves them out. If that is a surprise, check --user-channel."
        )
    if not summary.enough_points:
        yield (
            f"These are too few points to decide anything: that takes at least "
            f"{MIN_POINTS_PER_LABEL} ends of turn and {MIN_POINTS_PER_LABEL} holds."
        )
    if summary.n_points and summary.intervals_resample == "points":
        yield "With so few recordings, the intervals hold for these speakers only."


def _in_words(estimate: Estimate, form: str) -> str:
    low, high = estimate.interval or (None, None)
    interval = "" if low is None else f" (95% interval {low:{form}} to {high:{form}})"
    return f"{estimate.value:{form}}{interval}"


def _about_detector(name: str, summary: EotResults) -> Iterator[str]:
    first, auc = summary.detectors[name].at_threshold[0], summary.detectors[name].auc
    errors = [
        f"{verb} {_in_words(rate, '.0%')} of {what}"
        for verb, rate, what in (
            ("takes over in", first.false_takeover_rate, "holds"),
            ("misses", first.missed_end_rate, "ends"),
        )
        if rate.value is not None
    ]
    if errors:
        yield f"At threshold {first.threshold}, {name} {' and '.join(errors)}."
    if auc.value is not None:
        by_chance = "" if auc.excludes(0.5) else ", which chance could give"
        yield f"The AUC of {name} is {_in_words(auc, '.2f')}{by_chance}."
    own, baseline = (USUAL_BUDGET.policy(summary.sweep[key]) for key in (name, BASELINE))
    if own and baseline:
        yield (
            f"To cut off at most {USUAL_BUDGET.max_cutoff_rate:.0%} of holds, the best policy for "
            f"{name} makes users wait {1000 * own.mean_latency:,.0f} ms on average; waiting for "
            f"silence alone takes {1000 * baseline.mean_latency:,.0f} ms."
        )


def _about_differences(summary: EotResults) -> Iterator[str]:
    for difference in summary.differences:
        if difference.metric == AUC.name and difference.value is not None:
            conclusions = {
                Verdict.HIGHER: f"{difference.detector} tells ends from holds better",
                Verdict.LOWER: f"{difference.minus} tells ends from holds better",
                Verdict.NO_DIFFERENCE: "these points show no clear difference",
                Verdict.TOO_FEW: "too few points to decide",
            }
            yield (
                f"On the same points, the AUC of {difference.detector} minus that of "
                f"{difference.minus} is {_in_words(difference, '+.2f')}: "
                f"{conclusions[difference.verdict]}."
            )


def narrate(summary: EotResults) -> list[str]:
    """Return what a run found, a sentence at a time."""
    return [
        *_about_points(summary),
        *(line for name in summary.detectors for line in _about_detector(name, summary)),
        *_about_differences(summary),
    ]


def limits_of(summary: EotResults, specs: Iterable[DetectorSpec]) -> list[str]:
    """Return what a reader must know of the labels, the method and these detectors."""
    return [
        *([RULE_LIMIT] if summary.labels == "rule-derived" else []),
        *GENERAL_LIMITS,
        *{limit: None for spec in specs for limit in spec.limits},
    ]


def as_markdown(summary: EotSummary) -> str:
    """Return the content of `reading.md`."""
    limit_list = "\n".join(f"- {limit}" for limit in summary.limits)
    blocks = ["# End-of-turn evaluation", *summary.reading, "## Limits", limit_list]
    return "\n\n".join(blocks) + "\n"
