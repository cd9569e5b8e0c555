"""The content of an end-of-turn run's `summary.json`, and its figures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from turnnat_ray import migrations
from turnnat_ray.arrays import Bools
from turnnat_ray.eot.metrics import AUC, RATES, PointResults, PointTally
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.policies import BASELINE, BUDGETS, BestPolicies
from turnnat_ray.eot.recommendation import CUTOFF_RATE, MEAN_WAIT, HeldOutTotals, Recommendation
from turnnat_ray.figures import Coverage, Figure, Figures, FigureValues
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import Estimate
from turnnat_ray.summary.groups import in_natural_order

SLICE_MEASURES = (AUC, *RATES, CUTOFF_RATE, MEAN_WAIT)
TURN_LENGTHS = ("under 1 s", "1 to 3 s", "over 3 s")
TURN_EDGES_US = (1_000_000, 3_000_001)


class SliceFigures(Document):
    """One detector's figures in a slice, at its first threshold and under its held-out policies."""

    n_eot: int
    n_hold: int
    figures: dict[str, Estimate]


class Slice(Document):
    """Some of a run's points."""

    column: str | None
    """None for a length of turn."""
    name: str
    n_recordings: int
    detectors: dict[str, SliceFigures]
    """The baseline has all the slice's points, but only a policy's figures."""


class SliceTally:
    """One detector's sums in one slice."""

    def __init__(self) -> None:
        self.points, self.trial = PointTally([None]), HeldOutTotals()

    def figures(self, has_scores: bool) -> SliceFigures:
        (n_hold, n_eot), of_scores = self.points.n_holds_and_ends(), {}
        if has_scores:
            results = self.points.results()
            rates = {rate.name: results.at_threshold[0].rate(rate) for rate in RATES}
            of_scores = {AUC.name: results.auc, **rates}
        return SliceFigures(n_eot=n_eot, n_hold=n_hold, figures=of_scores | self.trial.estimates())


class Slices:
    """The sums of every slice. A point whose turn's length is not known is in none of those."""

    def __init__(self, names: Sequence[str], column: str | None) -> None:
        self._names, self._column = [*names, BASELINE], column
        self._tallies: dict[tuple[bool, str], dict[str, SliceTally]] = {}

    def _of(self, is_group: bool, name: str) -> Mapping[str, SliceTally]:
        if (is_group, name) not in self._tallies:
            self._tallies[is_group, name] = {one: SliceTally() for one in self._names}
        return self._tallies[is_group, name]

    def holding(
        self, points: Sequence[Point], group: str | None
    ) -> Iterator[tuple[Bools, Mapping[str, SliceTally]]]:
        """Yield which of a recording's points a slice holds, with its sums by detector."""
        turns_us = np.array([point.turn_us or 0 for point in points])
        places = np.where(turns_us, np.searchsorted(TURN_EDGES_US, turns_us, side="right"), -1)
        for place, name in enumerate(TURN_LENGTHS):
            if place in places:
                yield places == place, self._of(False, name)
        if group is not None:
            yield np.ones(len(points), bool), self._of(True, group)

    def merge(self, later: "Slices") -> None:
        """Add what another has counted of later recordings."""
        for key, tallies in later._tallies.items():
            for name, tally in self._of(*key).items():
                tally.points.merge(tallies[name].points)
                tally.trial.merge(tallies[name].trial)

    def results(self) -> list[Slice]:
        groups = sorted(
            (name for is_group, name in self._tallies if is_group), key=in_natural_order
        )
        order = [*((False, name) for name in TURN_LENGTHS), *((True, name) for name in groups)]
        return [
            Slice(
                column=self._column if is_group else None,
                name=name,
                n_recordings=tallies[BASELINE].points.n_recordings,
                detectors={n: own.figures(n != BASELINE) for n, own in tallies.items()},
            )
            for is_group, name in order
            if (tallies := self._tallies.get((is_group, name)))
        ]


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
    """Each language's threshold, for the detectors that have their own."""
    n_recordings_in_default_language: int = 0
    """How many recordings state no language."""
    checks: Literal["all", "sample"] = "all"
    n_points_checked: int | None = None
    """None if all scores were logged."""
    recommendation: Recommendation
    slices: list[Slice] = Field(default_factory=list)

    def estimates(self) -> Iterator[tuple[str, Measure, float | None, Estimate]]:
        """Yield each detector, measure, threshold (None for the AUC) and estimate."""
        for name, results in self.detectors.items():
            yield name, AUC, None, results.auc
            for row in results.at_threshold:
                yield from ((name, rate, row.threshold, row.rate(rate)) for rate in RATES)

    def all_figures(self, n_planned: int) -> Figures:
        """Return the run's figures. Those of the first detector and threshold also go unnamed."""
        values: list[tuple[str, str, float | None]] = []
        for detector, measure, threshold, estimate in self.estimates():
            values.append((detector, measure.name, estimate.value))
            if threshold:
                values.append((detector, f"{measure.name}@{threshold}", estimate.value))
        values += [
            (n, one.name, one.value(best)) for n, best in self.sweep.items() for one in BUDGETS
        ]
        values += [(n, one.name, found.value) for n, one, found in self.recommendation.estimates()]
        named = [("", "n_eot", self.n_eot), ("", "n_hold", self.n_hold)]
        every = [*named, *((owner, *one[1:]) for one in values for owner in (one[0], ""))]
        sides = {"": Coverage(self.n_recordings, n_planned)}
        return Figures(Figure(owner, "", name, value, sides=sides) for owner, name, value in every)


class EotSummary(EotResults):
    """The results with their names, their wording and their origin."""

    upgrade = staticmethod(migrations.eot_summary)

    figures: FigureValues
    reading: list[str]
    """The results in plain sentences."""
    limits: list[str]
    provenance: Provenance
