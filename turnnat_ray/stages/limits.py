"""Holding a run's figures against its `--fail-if` limits."""

import math
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches

from turnnat_ray.stages.options.limits import Limit, LimitSettings
from turnnat_ray.stages.outcome import LIMIT_CROSSED, Outcome, gravest

Figures = Mapping[str, float | None]


def _verdict(text: str, figures: Figures) -> tuple[bool, str]:
    limit = Limit.parse(text)
    if limit.figure not in figures:
        similar = ", ".join(get_close_matches(limit.figure, figures, n=4, cutoff=0))
        return True, f"this run has no such figure; the nearest are {similar or 'none'}"
    value = figures[limit.figure]
    if value is None or math.isnan(value):
        return True, "it could not be measured"
    return limit.is_crossed_by(value), f"it is {value:.4g}"


def apply_limits(outcome: Outcome, figures: Figures, settings: LimitSettings) -> Outcome:
    """Add a line per limit, and exit code 4 if one is crossed or its figure is missing."""
    lines, exit_code = list(outcome.display), outcome.exit_code
    for text in settings.fail_if:
        failed, reason = _verdict(text, figures)
        lines.append(f"{'FAILED' if failed else 'Passed'}: --fail-if {text}: {reason}")
        if failed:
            exit_code = gravest([exit_code, LIMIT_CROSSED])
    return replace(outcome, display=lines, exit_code=exit_code)
