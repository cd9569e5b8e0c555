"""An end-of-turn run's figures: summed over recordings, then tabled and displayed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.engine.work import Row
from turnnat_ray.eot.metrics import Scoreboard
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR
from turnnat_ray.eot.sweep import (
    BASELINE,
    CUTOFF_BUDGETS_PERCENT,
    LATENCY_BUDGETS_MS,
    Policy,
    Span,
    Sweep,
    budgets,
)
from turnnat_ray.stages.eot_pool import Scores
from turnnat_ray.stages.eot_survey import Survey
from turnnat_ray.stages.eot_tables import score_columns
from turnnat_ray.stages.outcome import Display, figure, with_interval

Summary = Mapping[str, Any]

RATES = ("false_takeover_rate", "missed_end_rate")
ESTIMATE = ("value", "ci95_low", "ci95_high")
BUDGETS = {f"cutoff_at_{ms}ms": "cutoff_rate" for ms in LATENCY_BUDGETS_MS} | {
    f"latency_at_{percent}pct": "mean_latency" for percent in CUTOFF_BUDGETS_PERCENT
}
_POLICY = (
    "mean_latency", "cutoff_rate", "detect_rate", "timeout_rate", "threshold", "action_delay",
    "timeout",
)  # fmt: skip
TRADEOFF = pa.schema(
    [("detector", pa.string()), *((n, pa.float64()) for n in _POLICY), ("on_front", pa.bool_())]
)
METRICS = pa.schema(
    [
        ("detector", pa.string()),
        ("metric", pa.string()),
        *((name, pa.float64()) for name in ("threshold", *ESTIMATE)),
    ]
)


class Totals:
    """Everything that the summary needs, in memory that does not grow with the corpus."""

    def __init__(
        self, names: Sequence[str], thresholds: Sequence[float], n_with_points: int, scan: bool
    ) -> None:
        self._scan = scan
        self._scoreboard = Scoreboard(names, thresholds, n_with_points)
        self._sweeps = {name: Sweep(first_above=scan) for name in names}
        self._counts = dict.fromkeys(
            ("n_recordings", "n_recordings_with_warnings", "n_points_outside_silence"), 0
        )
        self._unclear: Counter[str] = Counter()
        self._label_pairs: Counter[tuple[str, str | None]] = Counter()

    def add(self, survey: Survey, scores: Scores) -> None:
        points = survey.points
        self._counts["n_recordings"] += 1
        self._counts["n_recordings_with_warnings"] += bool(survey.warnings)
        self._unclear.update(p.reason or "" for p in survey.all_points if p.label == UNCLEAR)
        self._label_pairs.update((point.label, point.rule_label) for point in points)
        self._scoreboard.add(
            np.array([point.label == EOT for point in points]),
            {name: np.array([own[p.time_us] for p in points]) for name, own in scores.items()},
        )
        for point in points:
            times = [
                t for t in point.scored_times_us(self._scan) if point.silence_us(t) is not None
            ]
            if not times:
                self._counts["n_points_outside_silence"] += 1
                continue
            silences_us = np.array([point.silence_us(time_us) for time_us in times])
            for name, sweep in self._sweeps.items():
                own = np.array([scores[name][time_us] for time_us in times])
                sweep.add(Span(point.label == EOT, silences_us, own))

    def _agreement(self) -> dict[str, Any]:
        pairs, labels = self._label_pairs, (EOT, HOLD)
        n_agreed = sum(pairs[label, label] for label in labels)
        n_compared = n_agreed + pairs[EOT, HOLD] + pairs[HOLD, EOT]
        return {
            "n_compared": n_compared,
            "n_agreed": n_agreed,
            "rate": n_agreed / n_compared if n_compared else None,
            "rule_label_by_given_label": {
                given: {rule or "none": pairs[given, rule] for rule in (*labels, UNCLEAR, None)}
                for given in labels
            },
        }

    def results(self, given: bool) -> tuple[dict[str, Any], pa.Table]:
        """Return the summary's figures and the table of all policies."""
        policies: dict[str, list[Policy]] = {n: s.policies() for n, s in self._sweeps.items()}
        policies[BASELINE] = next(iter(self._sweeps.values())).baseline_policies()
        summary = {
            **self._counts,
            "unclear": dict(sorted(self._unclear.items())),
            "agreement": self._agreement() if given else None,
            **self._scoreboard.summary(),
            "sweep": {name: budgets(own) for name, own in policies.items()},
        }
        for name, column in score_columns(list(self._sweeps)).items():
            summary["detectors"][name]["column"] = column
            summary["sweep"][name] |= self._sweeps[name].diagnostics()
        rows = [{"detector": name} | policy for name, own in policies.items() for policy in own]
        return summary, pa.Table.from_pylist(rows, TRADEOFF)


def metric_rows(summary: Summary) -> Iterator[Row]:
    for name, results in summary["detectors"].items():
        yield {"detector": name, "metric": "auc", "threshold": None} | results["auc"]
        for row in results["at_threshold"]:
            for rate in RATES:
                yield {"detector": name, "metric": rate, "threshold": row["threshold"]} | row[rate]


def _budgeted(sweep: Summary) -> dict[str, float | None]:
    return {key: sweep[key] and sweep[key][measure] for key, measure in BUDGETS.items()}


def named_figures(summary: Summary) -> dict[str, float | None]:
    """Name the figures for `--fail-if`; the first detector and threshold may go unnamed."""
    figures: dict[str, float | None] = {key: summary[key] for key in ("n_eot", "n_hold")}

    def add(detector: str, name: str, value: float | None) -> None:
        figures.setdefault(f"{detector}.{name}", value)
        figures.setdefault(name, value)

    for row in metric_rows(summary):
        add(row["detector"], row["metric"], row["value"])
        if row["threshold"]:
            add(row["detector"], f"{row['metric']}@{row['threshold']}", row["value"])
    for detector, sweep in summary["sweep"].items():
        for name, value in _budgeted(sweep).items():
            add(detector, name, value)
    return figures


def displays(summary: Summary) -> list[Display | str]:
    def shown(estimate: Summary) -> str:
        return with_interval(*(estimate[key] for key in ESTIMATE))

    source = f" (the SDK's for {summary['language']} first)" * ("livekit" in summary["detectors"])
    fixed = Display(
        f"At fixed thresholds{source}, with 95% intervals",
        ["Detector", "Threshold", "False take-overs", "Missed ends", "AUC"],
        [
            [name, str(row["threshold"]), *(shown(row[rate]) for rate in RATES), shown(own["auc"])]
            for name, own in summary["detectors"].items()
            for row in own["at_threshold"]
        ],
    )
    swept = Display(
        "Best policy within a budget, tuned on these points",
        [
            "Detector",
            *(f"Cut-offs at {ms} ms" for ms in LATENCY_BUDGETS_MS),
            *(f"Wait (s) at {percent}%" for percent in CUTOFF_BUDGETS_PERCENT),
        ],
        [
            [name, *(figure(value, 2) for value in _budgeted(sweep).values())]
            for name, sweep in summary["sweep"].items()
        ],
    )
    lines = list(summary["reading"])
    if n_warned := summary["n_recordings_with_warnings"]:
        lines.append(f"{n_warned:,} recording(s) have warnings; see recordings.csv.")
    return [fixed, swept, *lines] if summary["n_points"] else lines
