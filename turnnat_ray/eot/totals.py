"""An end-of-turn run's figures, summed a recording at a time."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools
from turnnat_ray.corpus.recording import BLANK, Recording
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.metrics import RATES, Scoreboard, pairings
from turnnat_ray.eot.mistakes import Mistakes
from turnnat_ray.eot.point_table import PointTable
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR
from turnnat_ray.eot.policies import (
    BASELINE,
    BaselineSweep,
    DetectorSweep,
    Policy,
    Sweep,
    best_policies,
)
from turnnat_ray.eot.recommendation import (
    ChosenRules,
    HeldOutTotals,
    budget_of,
    recommend,
)
from turnnat_ray.eot.requests import checked_times_us
from turnnat_ray.eot.settings import PLAIN_THRESHOLD, AdviceSettings, DetectorSettings
from turnnat_ray.eot.summary import Agreement, EotResults, Slices
from turnnat_ray.figures import ANY_NAME, Figures, PlannedFigures
from turnnat_ray.io.tables import Row
from turnnat_ray.models.whisper.transcriber import stated_language


def language_of(recording: Recording, settings: DetectorSettings) -> str:
    """Return the language that picks a recording's thresholds."""
    return stated_language(recording, None) or settings.language


class Thresholds:
    """A detector's own comes first. One that has none is judged at the first that another has."""

    def __init__(
        self, specs: Sequence[DetectorSpec], languages: Iterable[str], extra: Sequence[float]
    ) -> None:
        self.names = [spec.name for spec in specs]
        self.languages, self._common = sorted(set(languages)), [PLAIN_THRESHOLD, *extra]
        found = {
            spec.name: {one: level for one in self.languages if (level := spec.threshold(one))}
            for spec in specs
        }
        self.own = {name: by_language for name, by_language in found.items() if by_language}
        self._first = {
            name: by_language or next(iter(self.own.values()), {})
            for name, by_language in found.items()
        }

    def levels(self, name: str) -> list[float | None]:
        """Return a detector's. The first is None where it differs between the recordings."""
        first = set(self._first[name].values())
        return list(dict.fromkeys([*([None] if len(first) > 1 else first), *self._common]))

    def values(self, name: str, language: str) -> list[float]:
        """Return its `levels` as they are in one language."""
        first = self._first[name]
        return [first[language] if level is None else level for level in self.levels(name)]

    def of_all(self, languages: Sequence[str]) -> list[float]:
        """Return those of every detector in some languages, each once."""
        own = (by_language[one] for by_language in self.own.values() for one in languages)
        return list(dict.fromkeys([*own, *self._common]))


class EotTotals(NamedTuple):
    """What is known once every recording is counted."""

    results: EotResults
    policies: dict[str, list[Policy]]
    """All of each detector's, and of the baseline's."""
    mistakes: list[Row]


def _thresholds_in(
    table: PointTable, thresholds: Thresholds, settings: DetectorSettings
) -> dict[str, list[float]]:
    language = language_of(table.recording, settings)
    return {n: thresholds.values(n, language) for n in thresholds.names} | {BASELINE: [1.0]}


class PolicyTrials:
    """How policies fare on the recordings that they were chosen without."""

    def __init__(
        self,
        choices: Mapping[str, ChosenRules],
        partial: Collection[str],
        thresholds: Thresholds,
        settings: DetectorSettings,
        group_by: str | None,
    ) -> None:
        """`partial` names the detectors that may lack points."""
        self.choices, self._thresholds = choices, thresholds
        self._settings, self._group_by, names = settings, group_by, thresholds.names
        pairs = [*pairings(names, partial), (BASELINE, BASELINE)]
        self.trials = {pair: HeldOutTotals() for pair in pairs}
        self.mistakes = {n: Mistakes(n, rule) for n, own in choices.items() if (rule := own.rule)}
        self.slices = Slices(names, group_by)

    def add(self, table: PointTable, fold: int) -> None:
        """Try the policies of its fold on a recording."""
        if not table.points:
            return
        choices = self.choices
        silences = {name: table.silences(name, self._settings.scans) for name in choices}
        lengths_us = np.array([one.length_us if one else 0 for one in silences[BASELINE]])
        acts_us = {name: one.acts_after_us(silences[name], fold) for name, one in choices.items()}

        def add(trial: HeldOutTotals, name: str, chosen: Bools) -> None:
            chosen = chosen & (acts_us[name][:, 0] > 0)
            trial.add(table.is_eot[chosen], lengths_us[chosen], acts_us[name][chosen])

        for (name, other), trial in self.trials.items():
            add(trial, name, acts_us[other][:, 0] > 0)
        group = (table.recording.columns.get(self._group_by) or BLANK) if self._group_by else None
        thresholds = _thresholds_in(table, self._thresholds, self._settings)
        all_scores = {name: table.scores_at_points(name) for name in choices}
        for is_held, tallies in self.slices.holding(table.points, group):
            for name, tally in tallies.items():
                is_scored = is_held & ~np.isnan(scores := all_scores[name])
                tally.points.add(table.is_eot[is_scored], scores[is_scored], thresholds[name][:1])
                add(tally.trial, name, is_held)
        for name, worst in self.mistakes.items():
            for point, silence in zip(table.points, silences[name], strict=True):
                if silence:
                    worst.add(table.recording.id, point, silence)

    def merge(self, later: "PolicyTrials") -> None:
        """Add what another has counted of later recordings."""
        for pair, trial in self.trials.items():
            trial.merge(later.trials[pair])
        for name, worst in self.mistakes.items():
            worst.merge(later.mistakes[name])
        self.slices.merge(later.slices)


class RunTotals:
    """Everything that the summary needs, in memory that does not grow with the corpus.

    The recordings pass twice: through this, to choose policies, and then through its `trials`.
    """

    def __init__(
        self,
        specs: Sequence[DetectorSpec],
        thresholds: Thresholds,
        settings: DetectorSettings,
        advice: AdviceSettings,
    ) -> None:
        self._thresholds, self._settings = thresholds, DetectorSettings.part_of(settings)
        self._budget, self._group_by, names = budget_of(advice), advice.group_by, thresholds.names
        self._partial = [spec.name for spec in specs if spec.why_it_lacks_points()]
        self._scoreboard = Scoreboard({n: thresholds.levels(n) for n in names}, self._partial)
        self._detector_sweeps = {name: DetectorSweep(acts_on_ties=False) for name in names}
        self._sweeps = {**self._detector_sweeps, BASELINE: BaselineSweep()}
        """The sweeps as eot-bench defines them, in which a tie with the threshold does not act."""
        self._own_sweeps = {name: DetectorSweep() for name in names}
        """The sweeps behind the recommendation, which treat a tie as the frameworks do."""
        self._counts: Counter[str] = Counter()
        self._user_channels: set[int] = set()
        self._unclear: Counter[str] = Counter()
        self._label_pairs: Counter[tuple[str, str | None]] = Counter()

    @property
    def _all_sweeps(self) -> list[tuple[str, Sweep]]:
        return [*self._sweeps.items(), *self._own_sweeps.items()]

    def add(self, table: PointTable, fold: int) -> None:
        """Count one recording."""
        points = table.points
        self._user_channels.add(table.recording.user_channel(self._settings.user_channel))
        self._counts.update(
            recordings=1,
            warned=int(bool(table.warnings)),
            outside_silence=sum(point.silence_start_us is None for point in points),
            checked=len(checked_times_us(table, self._settings)),
            unstated=int(not stated_language(table.recording, None)),
        )
        self._unclear.update(p.reason or "" for p in table.all_points if p.label == UNCLEAR)
        self._label_pairs.update((point.label, point.rule_label) for point in points)
        scores = {name: table.scores_at_points(name) for name in self._thresholds.names}
        thresholds = _thresholds_in(table, self._thresholds, self._settings)
        self._scoreboard.add(table.is_eot, scores, thresholds)
        for name, sweep in self._all_sweeps:
            for silence in filter(None, table.silences(name, self._settings.scans)):
                sweep.add(silence, fold)

    def merge(self, later: "RunTotals") -> None:
        """Add what another has counted of later recordings."""
        self._scoreboard.merge(later._scoreboard)
        for (_, own), (_, other) in zip(self._all_sweeps, later._all_sweeps, strict=True):
            own.merge(other)
        self._counts.update(later._counts)
        self._user_channels |= later._user_channels
        self._unclear.update(later._unclear)
        self._label_pairs.update(later._label_pairs)

    def trials(self) -> PolicyTrials:
        """Choose the policies, and return what tries them."""
        sweeps = self._sweeps | self._own_sweeps
        choices = {name: ChosenRules.of(sweep, self._budget) for name, sweep in sweeps.items()}
        return PolicyTrials(
            choices, self._partial, self._thresholds, self._settings, self._group_by
        )

    def _agreement(self) -> Agreement:
        pairs, labels = self._label_pairs, (EOT, HOLD)
        n_agreed = sum(pairs[label, label] for label in labels)
        n_compared = n_agreed + pairs[EOT, HOLD] + pairs[HOLD, EOT]
        return Agreement(
            n_compared=n_compared,
            n_agreed=n_agreed,
            rate=n_agreed / n_compared if n_compared else None,
            rule_label_by_given_label={
                given: {rule or "none": pairs[given, rule] for rule in (*labels, UNCLEAR, None)}
                for given in labels
            },
        )

    def finish(
        self, specs: Sequence[DetectorSpec], tried: PolicyTrials, labels_are_given: bool
    ) -> EotTotals:
        """Return the run's figures."""
        scans = self._settings.scans
        recommendation = recommend(specs, tried.choices, tried.trials, self._budget, scans)
        mistakes = [row for worst in tried.mistakes.values() for row in worst.rows()]
        policies = {name: sweep.policies() for name, sweep in self._sweeps.items()}
        best = {
            name: sweep.with_diagnostics(best_policies(policies[name]))
            for name, sweep in self._detector_sweeps.items()
        }
        settings, counts, languages = self._settings, self._counts, self._thresholds.languages
        user_channels = set(self._user_channels or [settings.user_channel])
        are_all_logged = all(isinstance(spec, LoggedSpec) for spec in specs)
        results = EotResults(
            **dict(self._scoreboard.results()),
            labels="given" if labels_are_given else "rule-derived",
            language=", ".join(languages),
            user_channel=user_channels.pop() if len(user_channels) == 1 else None,
            hear_partner=settings.hear_partner,
            fire_on=settings.fire_on,
            thresholds=self._thresholds.of_all(languages),
            n_recordings=counts["recordings"],
            n_recordings_with_warnings=counts["warned"],
            n_points_outside_silence=counts["outside_silence"],
            unclear=dict(sorted(self._unclear.items())),
            agreement=self._agreement() if labels_are_given else None,
            sweep=best | {BASELINE: best_policies(policies[BASELINE])},
            thresholds_by_language=self._thresholds.own,
            n_recordings_in_default_language=0 if settings.given_language else counts["unstated"],
            checks=settings.checks,
            n_points_checked=None if are_all_logged else counts["checked"],
            recommendation=recommendation,
            slices=tried.slices.results(),
        )
        return EotTotals(results, policies, mistakes)


def planned_detector_figures(
    totals: RunTotals, specs: Sequence[DetectorSpec], others: Collection[str]
) -> PlannedFigures:
    """Return the figures of a run that has counted nothing yet.

    `others` has "detectors" or "thresholds" if inputs that cannot be read yet may bring more.
    """
    results = totals.finish(specs, totals.trials(), labels_are_given=False).results
    rows = list(results.all_figures(0).by_name.values())
    if "thresholds" in others:
        rates = {rate.name for rate in RATES}
        rows += [
            one._replace(measure=f"{one.measure}@{ANY_NAME}")
            for one in rows
            if one.measure in rates
        ]
    if "detectors" in others:
        rows += [one._replace(group=ANY_NAME) for one in rows if one.group not in ("", BASELINE)]
    return PlannedFigures(Figures(rows), {"detectors": [*(one.name for one in specs), BASELINE]})
