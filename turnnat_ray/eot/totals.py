"""An end-of-turn run's figures, summed a recording at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.held_out import Choice, Trial
from turnnat_ray.eot.metrics import Scoreboard, pairings
from turnnat_ray.eot.mistakes import Mistakes
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR
from turnnat_ray.eot.policy import ScoredSilence
from turnnat_ray.eot.recommendation import Recommendation, budget_of, recommend
from turnnat_ray.eot.requests import DetectorScores, checked_times_us
from turnnat_ray.eot.settings import AdviceSettings, DetectorSettings
from turnnat_ray.eot.slices import Slices
from turnnat_ray.eot.summary import Agreement, EotResults
from turnnat_ray.eot.survey import Survey
from turnnat_ray.eot.sweep import (
    BASELINE,
    N_FOLDS,
    BaselineSweep,
    DetectorSweep,
    Policy,
    best_policies,
)
from turnnat_ray.eot.thresholds import Thresholds, language_of
from turnnat_ray.io.tables import Row
from turnnat_ray.models.whisper.languages import stated_language

Scored = Iterable[tuple[Survey, DetectorScores]]


class _Points(NamedTuple):
    """One recording's. Its mappings are by detector, and have the baseline too."""

    survey: Survey
    fold: int
    is_eot: Bools
    scores: dict[str, Doubles]
    thresholds: dict[str, list[float]]
    silences: dict[str, list[ScoredSilence | None]]


class Totals(NamedTuple):
    """What is known once every recording is counted."""

    results: EotResults
    policies: dict[str, list[Policy]]
    """All of each detector's, and of the baseline's."""
    mistakes: list[Row]


class RunTotals:
    """Everything that the summary needs, in memory that does not grow with the corpus.

    It goes through the recordings twice: to choose policies, and then to try them.
    """

    def __init__(
        self,
        specs: Sequence[DetectorSpec],
        thresholds: Thresholds,
        settings: DetectorSettings,
        advice: AdviceSettings,
        groups: Mapping[str, str],
    ) -> None:
        """`groups` has each recording's, by its id, if there are any."""
        self._specs, self._thresholds, self._settings = specs, thresholds, settings
        self._budget, self._groups = budget_of(advice), groups
        self._names = names = [spec.name for spec in specs]
        self._partial = [spec.name for spec in specs if spec.why_it_lacks_points()]
        self._scoreboard = Scoreboard({n: thresholds.levels(n) for n in names}, self._partial)
        self._detector_sweeps = {name: DetectorSweep(acts_on_ties=False) for name in names}
        self._sweeps = {**self._detector_sweeps, BASELINE: BaselineSweep()}
        """As eot-bench defines them. The recommendation treats a tie as the frameworks do."""
        self._own_sweeps = {name: DetectorSweep() for name in names}
        self._slices = Slices(names, advice.group_by)
        self._counts: Counter[str] = Counter()
        self._user_channels: set[int] = set()
        self._unclear: Counter[str] = Counter()
        self._label_pairs: Counter[tuple[str, str | None]] = Counter()

    def _points(self, survey: Survey, scores: DetectorScores, n_earlier: int) -> _Points:
        """`n_earlier` counts the recordings with points before this one."""
        points, language = survey.points, language_of(survey.recording, self._settings)
        at_points = {n: np.array([own[p.time_us] for p in points]) for n, own in scores.items()}
        silences = {
            name: [ScoredSilence.of(point, own, self._settings.scans) for point in points]
            for name, own in scores.items()
        }
        return _Points(
            survey,
            n_earlier % N_FOLDS,
            np.array([point.label == EOT for point in points], bool),
            at_points | {BASELINE: np.zeros(len(points))},
            {name: self._thresholds.values(name, language) for name in scores} | {BASELINE: [1.0]},
            silences | {BASELINE: [*map(ScoredSilence.unscored, points)]},
        )

    def add(self, survey: Survey, scores: DetectorScores) -> None:
        """Count one recording."""
        own, points = self._points(survey, scores, self._counts["with_points"]), survey.points
        self._user_channels.add(survey.recording.user_channel(self._settings.user_channel))
        self._counts.update(
            recordings=1,
            with_points=int(bool(points)),
            warned=int(bool(survey.warnings)),
            outside_silence=sum(point.silence_start_us is None for point in points),
            checked=len(checked_times_us(survey, self._settings)),
            unstated=int(not stated_language(survey.recording, None)),
        )
        self._unclear.update(p.reason or "" for p in survey.all_points if p.label == UNCLEAR)
        self._label_pairs.update((point.label, point.rule_label) for point in points)
        self._scoreboard.add(own.is_eot, own.scores, own.thresholds)
        for name, sweep in (*self._sweeps.items(), *self._own_sweeps.items()):
            for silence in filter(None, own.silences[name]):
                sweep.add(silence, own.fold)

    def _try(
        self, own: _Points, choices: Mapping[str, Choice], trials: Mapping[tuple[str, str], Trial]
    ) -> None:
        """Apply to a recording the policies that were chosen without it."""
        lengths_us = np.array([one.length_us if one else 0 for one in own.silences[BASELINE]])
        acts_us = {n: one.acts_after_us(own.silences[n], own.fold) for n, one in choices.items()}

        def add(trial: Trial, name: str, chosen: Bools) -> None:
            chosen = chosen & (acts_us[name][:, 0] > 0)
            trial.add(own.is_eot[chosen], lengths_us[chosen], acts_us[name][chosen])

        for (name, other), trial in trials.items():
            add(trial, name, acts_us[other][:, 0] > 0)
        group = self._groups.get(own.survey.recording.id)
        for is_held, tallies in self._slices.holding(own.survey.points, group):
            for name, tally in tallies.items():
                scores, first = own.scores[name], own.thresholds[name][:1]
                is_scored = is_held & ~np.isnan(scores)
                tally.points.add(own.is_eot[is_scored], scores[is_scored], first)
                add(tally.trial, name, is_held)

    def _recommendation(self, scored: Scored) -> tuple[Recommendation, list[Row]]:
        sweeps = self._sweeps | self._own_sweeps
        choices = {name: Choice.of(sweep, self._budget) for name, sweep in sweeps.items()}
        pairs = [*pairings(self._names, self._partial), (BASELINE, BASELINE)]
        trials = {pair: Trial() for pair in pairs}
        mistakes = {n: Mistakes(n, rule) for n in self._names if (rule := choices[n].rule)}
        for n_earlier, (survey, scores) in enumerate(one for one in scored if one[0].points):
            self._try(own := self._points(survey, scores, n_earlier), choices, trials)
            for name, worst in mistakes.items():
                for point, silence in zip(survey.points, own.silences[name], strict=True):
                    if silence:
                        worst.add(survey.recording.id, point, silence)
        found = recommend(self._specs, choices, trials, self._budget, self._settings.scans)
        return found, [row for worst in mistakes.values() for row in worst.rows()]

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

    def finish(self, scored: Scored, labels_are_given: bool) -> Totals:
        """Go through the same recordings again, and return the run's figures."""
        recommendation, mistakes = self._recommendation(scored)
        policies = {name: sweep.policies() for name, sweep in self._sweeps.items()}
        best = {
            name: sweep.with_diagnostics(best_policies(policies[name]))
            for name, sweep in self._detector_sweeps.items()
        }
        settings, counts, languages = self._settings, self._counts, self._thresholds.languages
        user_channels = set(self._user_channels or [settings.user_channel])
        are_all_logged = all(isinstance(spec, LoggedSpec) for spec in self._specs)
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
            slices=self._slices.results(),
        )
        return Totals(results, policies, mistakes)
