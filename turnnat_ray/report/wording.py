"""What figures are called and how they are written, in the terminal and in reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Estimate = Mapping[str, Any]
"""`value`, `ci95_low` and `ci95_high`, each of which may be None."""


class Figure(NamedTuple):
    label: str
    meaning: str
    digits: int = 2
    unit: str = ""

    def _number(self, value: float, signed: bool) -> str:
        scaled = 100 * value if self.unit == "%" else value
        return f"{scaled:{'+' if signed else ''}z.{self.digits}f}"

    def text(self, value: float | None, signed: bool = False) -> str:
        return "-" if value is None else self._number(value, signed) + self.unit

    def interval(self, estimate: Estimate, signed: bool = False) -> str:
        # Resampling equal values gives one value, which is no sign of certainty.
        if estimate["ci95_low"] == estimate["ci95_high"]:
            return ""
        low, high = (self._number(estimate[end], signed) for end in ("ci95_low", "ci95_high"))
        return f"[{low}, {high}]"

    def with_interval(self, estimate: Estimate, signed: bool = False) -> str:
        return f"{self.text(estimate['value'], signed)} {self.interval(estimate, signed)}".strip()


FIGURES = {
    "timing_surprise": Figure(
        "Timing surprise", "How unusual the timing is among humans, in nats. Lower is better."
    ),
    "human_percentile": Figure(
        "Human percentile", "Lower is smoother. Typical human talk is at 50.", 0
    ),
    "dialog_nll": Figure(
        "DialogNLL", "How badly the model foresaw the turns, in nats. Lower is more natural."
    ),
    "nll": Figure("Own NLL", "How badly the model foresaw this speaker, in nats a frame."),
    "gap_p50_s": Figure("Reply gap p50", "Half of the replies come within this.", 2, " s"),
    "gap_p90_s": Figure("Reply gap p90", "Nine in ten replies come within this.", 2, " s"),
    "overlap_rate": Figure("Overlaps", "Turns that start while the partner speaks.", 0, "%"),
    "interruption_rate": Figure(
        "Interruptions", "Turns that start with 0.5 s or more of both speaking.", 0, "%"
    ),
    "yield_p50_s": Figure(
        "Time to yield", "The median time to stop once the partner has come in.", 2, " s"
    ),
    "backchannels_per_min": Figure(
        "Backchannels", "Per minute of the partner's speech.", 1, "/min"
    ),
    "talk_share": Figure("Talk share", "This speaker's part of all speech.", 0, "%"),
    "unanswered_share": Figure(
        "Unanswered", "The partner's turns that got 3 s of silence and no reply.", 0, "%"
    ),
    "unscored_share": Figure(
        "Unscored", "Recordings that failed, or held no whole conversation to score.", 0, "%"
    ),
    "findings_per_min": Figure("Findings", "Moments that stand out from human talk.", 1, "/min"),
    "pairwise_accuracy": Figure("Accuracy", "Pairs whose edited clip scores worse."),
    "c_index": Figure(
        "C-index", "The chance that any edited clip scores worse than any natural one."
    ),
    "auc": Figure("AUC", "The chance that an end of turn scores above a hold."),
    "false_takeover_rate": Figure(
        "Cut off", "Holds that were taken for the end of a turn.", 1, "%"
    ),
    "missed_end_rate": Figure("Missed ends", "Ends of turn that were taken for a hold.", 1, "%"),
}
SPEAKER_FIGURES = (
    "gap_p50_s", "gap_p90_s", "overlap_rate", "interruption_rate", "yield_p50_s",
    "backchannels_per_min", "talk_share", "unanswered_share", "timing_surprise", "nll",
)  # fmt: skip
GROUP_FIGURES = (
    "timing_surprise", "dialog_nll", "gap_p50_s", "gap_p90_s", "unscored_share", "unanswered_share",
)  # fmt: skip
COMPARED_FIGURES = ("timing_surprise", "dialog_nll", "gap_p50_s", "gap_p90_s")
SHOWN_PROBLEMS = 200
NOTES = {
    "unscored_reason": "Not scored",
    "breakdown": "No whole conversation",
    "warnings": "Warning",
}


def pair_estimate(summary: Mapping[str, Any], name: str) -> Estimate:
    """Pick a pair metric and its interval out of a summary in `metrics.json`."""
    return {"value": summary[name]} | {
        end: summary[f"{name}_{end}"] for end in ("ci95_low", "ci95_high")
    }


def is_clear(difference: Mapping[str, Any], estimate: Estimate) -> bool:
    """Tell whether a difference's interval leaves out zero, on enough recordings to trust it."""
    if not difference["enough_recordings"] or estimate["ci95_low"] is None:
        return False
    return bool(estimate["ci95_low"] > 0 or estimate["ci95_high"] < 0)


def norms_label(norms: Mapping[str, Any]) -> str:
    return f"{norms['name']} ({norms['description']})" if norms["description"] else norms["name"]
