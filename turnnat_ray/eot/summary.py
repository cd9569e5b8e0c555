"""The content of an end-of-turn run's `summary.json`, and the names of its figures."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from turnnat_ray.eot.metrics import AUC, RATES, PointResults
from turnnat_ray.eot.recommendation import Recommendation
from turnnat_ray.eot.slices import Slice
from turnnat_ray.eot.sweep import BUDGETS, BestPolicies
from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Figures, figure_name
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Estimate

SUMMARY_FILE = "summary.json"


class Agreement(Document):
    """How given labels compare with the rule's for the same silences."""

    n_compared: int
    n_agreed: int
    rate: float | None
    rule_label_by_given_label: dict[str, dict[str, int]]


class Provenance(Document):
    """Versions and hashes. Timings differ between equal runs, so they are in `run.json`."""

    packages: dict[str, str]
    detectors: dict[str, dict[str, Any]]
    code_sha256: dict[str, str]
    points_sha256: str
    recordings_sha256_in: str


class EotResults(PointResults):
    """All that is measured in a run."""

    labels: Literal["rule-derived", "given"]
    language: str
    """Several are joined by commas."""
    user_channel: int | None
    """None if it differs between the recordings."""
    hear_partner: bool
    fire_on: str
    thresholds: list[float]
    """The detectors' own first."""
    n_recordings: int
    n_recordings_with_warnings: int
    n_points_outside_silence: int
    unclear: dict[str, int]
    """The silences that were left out, by reason."""
    agreement: Agreement | None
    sweep: dict[str, BestPolicies]
    """By detector, and for the baseline."""
    thresholds_by_language: dict[str, dict[str, float]] = Field(default_factory=dict)
    """Of the detectors that have one of their own."""
    n_recordings_in_default_language: int = 0
    """Those whose language was not stated."""
    checks: Literal["all", "sample"] = "all"
    n_points_checked: int | None = None
    """None if all scores were logged."""
    recommendation: Recommendation | None = None
    slices: list[Slice] = Field(default_factory=list)

    def estimates(self) -> Iterator[tuple[str, Measure, float | None, Estimate]]:
        """Yield each detector, measure, threshold (None for the AUC) and estimate."""
        for name, results in self.detectors.items():
            yield name, AUC, None, results.auc
            for row in results.at_threshold:
                yield from ((name, rate, row.threshold, row.rate(rate)) for rate in RATES)

    def named_figures(self) -> Figures:
        """Name the figures for `--fail-if`; the first detector and threshold may go unnamed."""
        figures: Figures = {"n_eot": self.n_eot, "n_hold": self.n_hold}

        def add(detector: str, name: str, value: float | None) -> None:
            figures.setdefault(figure_name(detector, name), value)
            figures.setdefault(name, value)

        for detector, measure, threshold, estimate in self.estimates():
            add(detector, measure.name, estimate.value)
            if threshold:
                add(detector, f"{measure.name}@{threshold}", estimate.value)
        for detector, best in self.sweep.items():
            for budget in BUDGETS:
                add(detector, budget.name, budget.value(best))
        for detector, measure, estimate in (
            self.recommendation.estimates() if self.recommendation else ()
        ):
            add(detector, measure.name, estimate.value)
        return figures


class EotSummary(EotResults):
    """The results with their names, their wording and their origin."""

    figures: Figures
    reading: list[str]
    """The results in plain sentences."""
    limits: list[str]
    provenance: Provenance
