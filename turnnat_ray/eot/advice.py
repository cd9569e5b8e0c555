"""A recommendation in plain sentences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from turnnat_ray.eot.held_out import CUTOFF_RATE, MEAN_WAIT, WAIT_SAVED
from turnnat_ray.eot.metrics import Verdict
from turnnat_ray.eot.phrases import in_words
from turnnat_ray.eot.recommendation import Recommendation, Setting
from turnnat_ray.eot.resampling import MIN_POINTS_PER_LABEL
from turnnat_ray.eot.summary import EotResults
from turnnat_ray.eot.sweep import BASELINE, TOLERANCE
from turnnat_ray.measure import Measure


class Passage(NamedTuple):
    """Sentences, and the code that goes with them by its heading."""

    sentences: list[str]
    code: dict[str, str]


def budget_in_words(found: Recommendation) -> str:
    """Return it as it follows "for"."""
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


def _standing(name: str, summary: EotResults, found: Recommendation) -> str:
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
    size = in_words(found.gain, -gain if is_loss else gain, noun)
    how = (
        f"at the same cut-offs, the wait is {'longer' if is_loss else 'shorter'} by {size}"
        if found.gain is WAIT_SAVED
        else f"at the same wait, it {'cuts off' if is_loss else 'spares'} a further {size}"
    )
    return f"{name} is {standing} than waiting for silence: {how}."


def why_no_choice(found: Recommendation) -> str:
    """Say what a run lacks for a recommendation."""
    baseline = found.detectors[BASELINE]
    if baseline.setting and not baseline.n_folds:
        cause = "trying a policy on other recordings takes two that each have ends and holds"
    else:
        cause = (
            f"it takes {MIN_POINTS_PER_LABEL} ends of turn and {MIN_POINTS_PER_LABEL} holds of up "
            "to 5 s, in the user's silences and scored by a detector that can run in a call"
        )
    return f"No recommendation: {cause}."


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


def _conclusion(summary: EotResults, found: Recommendation) -> Iterator[str]:
    if not found.choice or not (setting := (advice := found.detectors[found.choice]).setting):
        warning = " The settings above fit these points, and may not fit others."
        yield why_no_choice(found) + warning * bool(found.detectors[BASELINE].setting)
        return
    rule, start = rule_in_words(setting, summary), "Recommendation for"
    if found.choice == BASELINE:
        yield f"{start} {budget_in_words(found)}: use no detector, and {rule}."
        yield "No detector that can run in a call was shown to be better for this budget."
    else:
        yield f"{start} {budget_in_words(found)}: use {found.choice}, and {rule}."
    if found.as_good:
        yield f"These calls do not show it to be better than {' or '.join(found.as_good)}."
    rate, wait = (
        in_words(as_written(one, found, found.choice), advice.held_out[one.name], noun)
        for one, noun in ((CUTOFF_RATE, " cut-offs"), (MEAN_WAIT, ""))
    )
    yield (
        f"On recordings that it was not chosen on, such a policy has {rate} and a mean wait of "
        f"{wait}."
    )
    if is_over_budget(found, found.choice):
        yield "That is over the budget; ask for a tighter one to leave a margin."


def advise(summary: EotResults) -> list[Passage]:
    """Return a passage on each detector, and then the one that says what to use."""
    if not (found := summary.recommendation) or not summary.n_points:
        return []

    def code(name: str) -> dict[str, str]:
        blocks = found.detectors[name].code.items()
        return {f"{name} in {framework}": lines for framework, lines in blocks}

    others = [
        Passage([_standing(name, summary, found)], {} if name == found.choice else code(name))
        for name in summary.detectors
    ]
    last = Passage([*_conclusion(summary, found)], code(found.choice) if found.choice else {})
    return [*others, last]
