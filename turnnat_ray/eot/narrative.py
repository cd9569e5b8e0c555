"""A run's summary in plain sentences, and the limits that go with it."""

from collections.abc import Iterable, Iterator, Sequence

from turnnat_ray.eot.advice import advise
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.metrics import AUC, RATES, Verdict
from turnnat_ray.eot.phrases import in_words
from turnnat_ray.eot.requests import CHECKED_SHARE
from turnnat_ray.eot.resampling import MIN_POINTS_PER_LABEL
from turnnat_ray.eot.settings import DEFAULT_LANGUAGE
from turnnat_ray.eot.summary import EotResults, EotSummary

TWO_RATES = (
    "A false take-over is a hold, or pause within a turn, that scores as an end. It becomes a "
    "cut-off only if it outlasts a policy's delay; any hold that outlasts the timeout is one too."
)
GENERAL_LIMITS = (
    "A few hand-picked points are exploratory, and no test of generalisation.",
    TWO_RATES + " Both are shares of holds, not a conversation's interruption rate.",
    "The user's channel may hold an echo of the bot.",
    "The policy sweep picks its policies on the scored data, so its figures are optimistic. The "
    "fixed thresholds are not tuned on it, and the recommendation's figures are held out.",
    "Waits leave out the time that a detector and a recogniser take. An agent's own VAD may end "
    "speech a little earlier or later than the one used here.",
    "Score timelines and the pages that show them are for viewing only.",
)
HINDSIGHT = (
    "These words are better than a live recogniser's: a transcript of the whole call is never "
    "late, errs less, and shows by its punctuation and its utterances' ends where a speaker "
    "finished. A detector that reads them will do worse in a call."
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
            f"{agreement.n_compared:,} points that have both ({agreement.rate:.1%})."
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
    if summary.checks == "sample" and summary.n_points_checked is not None:
        yield (
            f"The repeat and zeroed-future checks were made at a seeded {CHECKED_SHARE:.0%} "
            f"of points: {summary.n_points_checked:,} of {summary.n_points:,}."
        )


def _about_language(summary: EotResults, specs: Iterable[DetectorSpec]) -> Iterator[str]:
    n_unstated = summary.n_recordings_in_default_language
    for spec in specs:
        name, by_language = spec.name, summary.thresholds_by_language.get(spec.name, {})
        if n_unstated and (default := by_language.get(DEFAULT_LANGUAGE)) != spec.threshold("en"):
            yield (
                f"--language was not given, so {n_unstated:,} recording(s) count as "
                f"{DEFAULT_LANGUAGE}, for which the threshold of {name} is {default}. "
                "The recommendation does not depend on it."
            )
        if len(set(by_language.values())) > 1:
            each = ", ".join(f"{language} {level}" for language, level in by_language.items())
            yield f"The threshold of {name} follows each recording's language: {each}."


def _about_detector(spec: DetectorSpec, summary: EotResults) -> Iterator[str]:
    name, results = spec.name, summary.detectors[spec.name]
    if n_unscored := results.n_eot_unscored + results.n_hold_unscored:
        yield (
            f"{name} has no score at {n_unscored:,} of the {summary.n_points:,} points "
            f"({results.n_eot_unscored:,} ends and {results.n_hold_unscored:,} holds), which its "
            f"figures and its comparisons leave out: {spec.why_it_lacks_points()}."
        )
    yield from figures_in_words(name, summary)


def figures_in_words(name: str, summary: EotResults) -> Iterator[str]:
    """Yield the sentences of a reading that only say what a detector's row of a table does."""
    first, auc = summary.detectors[name].at_threshold[0], summary.detectors[name].auc
    errors = [
        in_words(rate, first.rate(rate), f" {rate.label.lower()}")
        for rate in RATES
        if first.rate(rate).value is not None
    ]
    if errors:
        level = "each language's threshold" if first.threshold is None else "threshold "
        yield f"At {level}{first.threshold or ''}, {name} has {' and '.join(errors)}."
    if auc.value is not None:
        by_chance = "" if auc.excludes(0.5) else ", which chance could give"
        yield f"The AUC of {name} is {in_words(AUC, auc)}{by_chance}."


def _about_differences(summary: EotResults) -> Iterator[str]:
    for difference in summary.differences:
        if difference.metric == AUC.name and difference.value is not None:
            conclusions = {
                Verdict.HIGHER: f"{difference.detector} tells ends from holds better",
                Verdict.LOWER: f"{difference.minus} tells ends from holds better",
                Verdict.NO_DIFFERENCE: "these points show no clear difference",
                Verdict.TOO_FEW: "too few points to decide",
            }
            n_points = difference.n_points
            where = "the same points" if n_points is None else f"the {n_points:,} points of both"
            yield (
                f"On {where}, the AUC of {difference.detector} minus that of {difference.minus} "
                f"is {in_words(AUC, difference, signed=True)}: {conclusions[difference.verdict]}."
            )


def narrate(summary: EotResults, specs: Sequence[DetectorSpec], worded: Sequence[str]) -> list[str]:
    """Return what a run found, a sentence at a time. `worded` are the detectors that got words."""
    return [
        *_about_points(summary),
        *_about_language(summary, specs),
        *(line for spec in specs for line in _about_detector(spec, summary)),
        *_about_differences(summary),
        *([f"{' and '.join(worded)} got the words so far. {HINDSIGHT}"] if worded else []),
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
    blocks = ["# End-of-turn evaluation", *summary.reading]
    if passages := advise(summary):
        blocks.append("## Settings")
    for sentences, code in passages:
        blocks += [*sentences, *(f"{at}:\n\n```python\n{lines}\n```" for at, lines in code.items())]
    blocks += ["## Limits", limit_list]
    return "\n\n".join(blocks) + "\n"
