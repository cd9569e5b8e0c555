"""A run's summary in plain sentences, and the limits that go with it."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnnat_ray.eot.metrics import MIN_POINTS_PER_LABEL, NO_DIFFERENCE
from turnnat_ray.eot.sweep import BASELINE

Summary = Mapping[str, Any]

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
LIVEKIT_LIMITS = (
    "Scores are the model's raw output, not the SDK's endpointing policy.",
    "Resampling differs from eot-bench's and from the live SDK's, so neither is reproduced.",
    "The LiveKit Model License forbids using the model outside LiveKit Agents, and using its "
    "outputs to improve or develop other models.",
)


def limits(summary: Summary) -> list[str]:
    return [
        *([RULE_LIMIT] if summary["labels"] == "rule-derived" else []),
        *GENERAL_LIMITS,
        *(LIVEKIT_LIMITS if "livekit" in summary["detectors"] else []),
    ]


def _with_interval(estimate: Summary, form: str) -> str:
    value, low, high = (format(estimate[key], form) for key in ("value", "ci95_low", "ci95_high"))
    return f"{value} (95% interval {low} to {high})"


def _about_points(summary: Summary) -> Iterator[str]:
    unclear = sum(summary["unclear"].values())
    yield (
        f"{summary['n_points']:,} decision points with {summary['labels']} labels in "
        f"{summary['n_recordings']:,} recording(s): {summary['n_eot']:,} ends of turn and "
        f"{summary['n_hold']:,} holds."
        + (f" {unclear:,} unclear silences are left out." if unclear else "")
    )
    if (agreement := summary["agreement"]) and agreement["n_compared"]:
        yield (
            f"The rule-derived label agrees with the given one at {agreement['n_agreed']:,} of the "
            f"{agreement['n_compared']:,} points that have both ({agreement['rate']:.0%})."
        )
    if summary["n_points_outside_silence"]:
        yield (
            f"{summary['n_points_outside_silence']:,} points lie in no silence of the user's, so "
            "the policy sweep leaves them out. If that is a surprise, check --user-channel."
        )
    if not summary["enough_points"]:
        yield (
            f"These are too few points to decide anything: that takes at least "
            f"{MIN_POINTS_PER_LABEL} ends of turn and {MIN_POINTS_PER_LABEL} holds."
        )
    if summary["n_points"] and summary["intervals_resample"] == "points":
        yield "With so few recordings, the intervals hold for these speakers only."


def _about_detector(name: str, summary: Summary) -> Iterator[str]:
    results = summary["detectors"][name]
    first, auc = results["at_threshold"][0], results["auc"]
    errors = [
        f"{verb} {_with_interval(first[rate], '.0%')} of {what}"
        for verb, rate, what in (
            ("takes over in", "false_takeover_rate", "holds"),
            ("misses", "missed_end_rate", "ends"),
        )
        if first[rate]["value"] is not None
    ]
    if errors:
        yield f"At threshold {first['threshold']}, {name} {' and '.join(errors)}."
    if auc["value"] is not None:
        by_chance = (
            ", which chance could give" if auc["ci95_low"] <= 0.5 <= auc["ci95_high"] else ""
        )
        yield f"The AUC of {name} is {_with_interval(auc, '.2f')}{by_chance}."
    own, baseline = (summary["sweep"][key]["latency_at_10pct"] for key in (name, BASELINE))
    if own and baseline:
        yield (
            f"To cut off at most 10% of holds, the best policy for {name} makes users wait "
            f"{1000 * own['mean_latency']:,.0f} ms on average; waiting for silence alone takes "
            f"{1000 * baseline['mean_latency']:,.0f} ms."
        )


def _about_differences(summary: Summary) -> Iterator[str]:
    for difference in summary["differences"]:
        if difference["metric"] == "auc" and difference["value"] is not None:
            verdict = difference["verdict"]
            if verdict in ("higher", "lower"):
                better = difference["detector" if verdict == "higher" else "minus"]
                verdict = f"{better} tells ends from holds better"
            elif verdict == NO_DIFFERENCE:
                verdict = "these points show no clear difference"
            yield (
                f"On the same points, the AUC of {difference['detector']} minus that of "
                f"{difference['minus']} is {_with_interval(difference, '+.2f')}: {verdict}."
            )


def reading(summary: Summary) -> list[str]:
    return [
        *_about_points(summary),
        *(line for name in summary["detectors"] for line in _about_detector(name, summary)),
        *_about_differences(summary),
    ]


def as_markdown(summary: Summary) -> str:
    limit_list = "\n".join(f"- {limit}" for limit in summary["limits"])
    blocks = ["# End-of-turn evaluation", *summary["reading"], "## Limits", limit_list]
    return "\n\n".join(blocks) + "\n"
