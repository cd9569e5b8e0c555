"""The answer of an end-of-turn run: which detector and settings to use, and what they give."""

from collections.abc import Iterator

from turnnat_ray.eot.advice import as_written, is_over_budget, rule_in_words, why_no_choice
from turnnat_ray.eot.held_out import CUTOFF_RATE, MEAN_WAIT, WAIT_SAVED
from turnnat_ray.eot.recommendation import Recommendation
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.sweep import BASELINE
from turnnat_ray.report.formats import format_count, format_list, format_value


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


def _gain(found: Recommendation, name: str) -> str:
    if name == BASELINE:
        return "No detector that can run in a call was shown to do better."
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
    if not (found := summary.recommendation):
        lack = "This run was stored without a recommendation; run it again to get one."
        return [lack, *_ordering(summary), _basis(summary)]
    if not (name := found.choice) or not (setting := found.detectors[name].setting):
        return [why_no_choice(found), *_ordering(summary), _basis(summary)]
    tie = [f"These calls do not show it to be better than {format_list(found.as_good, 'or')}."]
    return [
        f"Use {'no detector' if name == BASELINE else name}: {rule_in_words(setting, summary)}.",
        _outcome(found, name),
        _gain(found, name),
        *tie * bool(found.as_good),
        _basis(summary),
    ]
