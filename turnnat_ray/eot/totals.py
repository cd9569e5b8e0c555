"""An end-of-turn run's figures, summed a recording at a time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from turnnat_ray.eot.metrics import Scoreboard
from turnnat_ray.eot.points import EOT, HOLD, UNCLEAR
from turnnat_ray.eot.requests import DetectorScores
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.summary import Agreement, EotResults
from turnnat_ray.eot.survey import Survey
from turnnat_ray.eot.sweep import BASELINE, Policy, ScoredSilence, Sweep, best_policies


class RunTotals:
    """Everything that the summary needs, in memory that does not grow with the corpus."""

    def __init__(
        self,
        names: Sequence[str],
        thresholds: Sequence[float],
        n_with_points: int,
        settings: DetectorSettings,
    ) -> None:
        self._thresholds, self._settings = thresholds, settings
        self._scoreboard = Scoreboard(names, thresholds, n_with_points)
        self._sweeps = {name: Sweep(first_above=settings.scans) for name in names}
        self._n_recordings = self._n_warned = self._n_outside_silence = 0
        self._unclear: Counter[str] = Counter()
        self._label_pairs: Counter[tuple[str, str | None]] = Counter()

    def add(self, survey: Survey, scores: DetectorScores) -> None:
        """Count one recording."""
        points = survey.points
        self._n_recordings += 1
        self._n_warned += bool(survey.warnings)
        self._unclear.update(p.reason or "" for p in survey.all_points if p.label == UNCLEAR)
        self._label_pairs.update((point.label, point.rule_label) for point in points)
        self._scoreboard.add(
            np.array([point.label == EOT for point in points]),
            {name: np.array([own[p.time_us] for p in points]) for name, own in scores.items()},
        )
        for point in points:
            times = [
                t
                for t in point.scored_times_us(self._settings.scans)
                if point.silence_us(t) is not None
            ]
            if not times:
                self._n_outside_silence += 1
                continue
            silences_us = np.array([point.silence_us(time_us) for time_us in times])
            for name, sweep in self._sweeps.items():
                own = np.array([scores[name][time_us] for time_us in times])
                sweep.add(ScoredSilence(point.label == EOT, silences_us, own))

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

    def results(self, labels_are_given: bool) -> tuple[EotResults, dict[str, list[Policy]]]:
        """Return the run's figures, and every policy of each detector and of the baseline."""
        policies = {name: sweep.policies() for name, sweep in self._sweeps.items()}
        best = {
            name: sweep.with_diagnostics(best_policies(policies[name]))
            for name, sweep in self._sweeps.items()
        }
        policies[BASELINE] = next(iter(self._sweeps.values())).baseline_policies()
        results = EotResults(
            **dict(self._scoreboard.results()),
            labels="given" if labels_are_given else "rule-derived",
            language=self._settings.language,
            user_channel=self._settings.user_channel,
            hear_partner=self._settings.hear_partner,
            fire_on=self._settings.fire_on,
            thresholds=list(self._thresholds),
            n_recordings=self._n_recordings,
            n_recordings_with_warnings=self._n_warned,
            n_points_outside_silence=self._n_outside_silence,
            unclear=dict(sorted(self._unclear.items())),
            agreement=self._agreement() if labels_are_given else None,
            sweep=best | {BASELINE: best_policies(policies[BASELINE])},
        )
        return results, policies
