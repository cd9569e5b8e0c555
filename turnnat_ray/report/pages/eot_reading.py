"""An end-of-turn run in plain sentences: what to use, what it found, and its limits."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.metrics import AUC, MIN_POINTS_PER_LABEL, Verdict
from turnnat_ray.eot.policies import BASELINE, TOLERANCE
from turnnat_ray.eot.recommendation import (
    CUTOFF_RATE,
    LEAST_GAINS,
    MEAN_WAIT,
    WAIT_SAVED,
    Recommendation,
    Setting,
)
from turnnat_ray.eot.requests import CHECKED_SHARE
from turnnat_ray.eot.settings import DEFAULT_LANGUAGE
from turnnat_ray.eot.summary import EotResults, EotSummary
from turnnat_ray.measure import Measure, format_count, format_list, format_value
from turnnat_ray.report.blocks import format_estimate


def budget_in_words(found: Recommendation) -> str:
    """Describe the budget, in words that can follow "for"."""
    if found.max_wait_ms is None:
        return f"at most {100 * (found.max_cutoff_rate or 0):g}% cut-offs"
    return f"a mean wait of at most {found.max_wait_ms:,} ms"


def rule_in_words(setting: Setting, summary: EotResults) -> str:
    """Say what an agent does under a setting."""
    if setting.threshold is None or setting.delay_s is None:
        return f"end the turn after {setting.timeout_s:g} s of silence"
    if summary.fire_on == "first-above":
        return (
            f"ask every 0.1 s, and end the turn once a score has reached {setting.threshold:g}, "
            f"but after {setting.delay_s:g} s of silence at the least and {setting.timeout_s:g} s "
            "at the most"
        )
    return (
        f"end the turn after {setting.delay_s:g} s of silence if the score reaches "
        f"{setting.threshold:g}, and otherwise after {setting.timeout_s:g} s"
    )


def against_silence(name: str, summary: EotResults, found: Recommendation) -> str:
    """Say whether a detector is clearly better than just waiting for silence."""
    advice, swept = found.detectors[name], summary.sweep[name]
    if not advice.setting and swept.n_eot_spans and swept.n_hold_spans:
        cause = "" if found.max_wait_ms else ": too many holds outlast the longest timeout, 3.5 s"
        return f"No policy of {name} has {budget_in_words(found)}{cause}."
    if advice.against_silence is Verdict.TOO_FEW:
        return (
            f"There are too few points to tell whether {name} is better than waiting for silence."
        )
    # The comparison favours silence, so it cannot show a detector to be worse.
    standing = f"{'' if advice.against_silence is Verdict.HIGHER else 'not '}clearly better"
    gain = advice.held_out[found.gain.name]
    is_loss = (gain.value or 0) < 0
    noun = "" if found.gain is WAIT_SAVED else " of holds"
    size = format_estimate(found.gain, -gain if is_loss else gain, noun)
    how = (
        f"at the same cut-offs, the wait is {'longer' if is_loss else 'shorter'} by {size}"
        if found.gain is WAIT_SAVED
        else f"at the same wait, it {'cuts off' if is_loss else 'spares'} a further {size}"
    )
    return f"{name} is {standing} than waiting for silence: {how}."


def _more(found: Recommendation) -> str:
    return format_count(found.n_more_recordings or 0, "more recording")


def why_no_choice(found: Recommendation) -> str:
    """Say what a run lacks for a recommendation."""
    if found.missing_reason:
        return f"No recommendation: {found.missing_reason}."
    baseline = found.detectors[BASELINE]
    if baseline.setting and not baseline.n_folds:
        cause = "trying a policy on other recordings takes two that each have ends and holds"
    else:
        cause = (
            f"it takes {MIN_POINTS_PER_LABEL} ends of turn and {MIN_POINTS_PER_LABEL} holds of up "
            "to 5 s, in the user's silences and scored by a detector that can run in a call"
        )
    more = f" About {_more(found)} would give that many." if found.n_more_recordings else ""
    return f"No recommendation: {cause}.{more}"


def _bound(found: Recommendation) -> tuple[Measure, float]:
    if found.max_wait_ms:
        return MEAN_WAIT, found.max_wait_ms
    return CUTOFF_RATE, found.max_cutoff_rate or 0


def is_over_budget(found: Recommendation, name: str) -> bool:
    """Tell whether a detector's policy breaks the budget on other recordings."""
    measure, bound = _bound(found)
    return (found.detectors[name].held_out[measure.name].value or 0) > bound + TOLERANCE


def as_written(measure: Measure, found: Recommendation, name: str) -> Measure:
    """Give a measure digits enough that a policy over the budget does not read as within it."""
    bounded, bound = _bound(found)
    if measure is bounded and is_over_budget(found, name):
        spent = found.detectors[name].held_out[measure.name].value or 0
        while measure.digits_of(spent) == measure.digits_of(bound):
            measure = replace(measure, digits=measure.digits + 1)
    return measure


def _basis(summary: EotSummary) -> str:
    return (
        f"The run judged {format_count(summary.n_eot, 'finished turn')} and "
        f"{format_count(summary.n_hold, 'pause')} within a turn, in "
        f"{format_count(summary.n_recordings, 'recording')}."
    )


def _outcome(found: Recommendation, name: str) -> str:
    held_out = found.detectors[name].held_out
    rate, wait = (
        format_value(as_written(one, found, name), held_out[one.name].value)
        for one in (CUTOFF_RATE, MEAN_WAIT)
    )
    budget = (
        f"{found.max_wait_ms:,} ms"
        if found.max_wait_ms
        else f"{100 * (found.max_cutoff_rate or 0):g}%"
    )
    side = "over" if is_over_budget(found, name) else "within"
    return (
        f"On recordings that it was not chosen on, that cuts the user off in {rate} of their "
        f"pauses and waits {wait} on average once they have finished: {side} the budget of "
        f"{budget}."
    )


def _if_over_budget(found: Recommendation, names: Iterable[str]) -> Iterator[str]:
    if any(is_over_budget(found, name) for name in names):
        flag = "--max-wait-ms" if found.max_wait_ms else "--max-cutoffs"
        yield (
            f"For settings that keep the budget on other calls too, run again with a lower {flag}, "
            "or with more recordings."
        )


def _gain(found: Recommendation, name: str) -> str:
    if name == BASELINE:
        least = format_value(found.gain, LEAST_GAINS[found.gain.name])
        return f"No detector that can run in a call was shown to save {least} or more."
    gain = format_value(found.gain, found.detectors[name].held_out[found.gain.name].value)
    if found.gain is WAIT_SAVED:
        return f"That is {gain} sooner than just waiting for silence, with as many cut-offs."
    return f"Just waiting for a silence as long would cut the user off in a further {gain}."


def _ordering(summary: EotSummary) -> Iterator[str]:
    """Say what can be said without settings."""
    aucs = {name: own.auc.value for name, own in summary.detectors.items() if own.auc.value}
    if aucs and summary.enough_points:
        shares = format_list(f"{auc:.0%} by {name}" for name, auc in aucs.items())
        yield f"A finished turn gets a higher score than a pause does in {shares}."


def eot_answer(summary: EotSummary) -> list[str]:
    """Say what to use, or why the run cannot tell."""
    if not summary.n_points:
        return ["No recommendation: no silence could be judged.", _basis(summary)]
    found = summary.recommendation
    if not (name := found.choice) or not (setting := found.detectors[name].setting):
        advice = _if_over_budget(found, found.detectors)
        return [why_no_choice(found), *advice, *_ordering(summary), _basis(summary)]
    use = f"{'no detector' if name == BASELINE else name}: {rule_in_words(setting, summary)}."
    lines = [f"Use {use}", _outcome(found, name), _gain(found, name)]
    to_decide = f"It may take about {_more(found)} to decide."
    if name == BASELINE and found.undecided:
        lines = [
            f"These calls cannot tell whether {format_list(found.undecided, 'or')} is better than "
            f"waiting for silence. {to_decide}",
            f"Until then, use {use}",
            _outcome(found, name),
        ]
    elif found.as_good:
        tie = f"These calls do not show it to be better than {format_list(found.as_good, 'or')}."
        lines.append(f"{tie} {to_decide}" if found.undecided else tie)
    return [*lines, *_if_over_budget(found, [name]), _basis(summary)]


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
            size = format_estimate(AUC, difference, signed=True)
            yield (
                f"On {where}, the AUC of {difference.detector} minus that of {difference.minus} "
                f"is {size}: {conclusions[difference.verdict]}."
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
