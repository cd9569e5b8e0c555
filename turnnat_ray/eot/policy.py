"""A policy: when a detector's scores in a silence end the user's turn."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from turnnat_ray.eot.points import EOT, LONGEST_HOLD_US, SCORE_POINT_US, Point


class ScoredSilence(NamedTuple):
    """A silence, with the scores on which a policy may act."""

    is_eot: bool
    length_us: int
    asked_us: Sequence[int] = ()
    """Rising times from its start."""
    scores: Sequence[float] = ()

    @classmethod
    def unscored(cls, point: Point) -> "ScoredSilence | None":
        """Return a point's silence; None if it has none, or is a hold of over 5 s."""
        if point.silence_start_us is None or point.silence_end_us is None:
            return None
        silence = cls(point.label == EOT, point.silence_end_us - point.silence_start_us)
        return silence if silence.is_eot or silence.length_us <= LONGEST_HOLD_US else None

    @classmethod
    def of(cls, point: Point, scores: Mapping[int, float], scans: bool) -> "ScoredSilence | None":
        """Add a detector's scores, which are by time and NaN where it has none."""
        silence, start_us = cls.unscored(point), point.silence_start_us or 0
        if silence is None or math.isnan(scores[point.time_us]):
            return None
        times_us = point.scored_times_us(scans) if scans else [start_us + SCORE_POINT_US]
        asked = {
            silence_us: scores[time_us]
            for time_us in times_us
            if (silence_us := point.silence_us(time_us)) is not None
            and not math.isnan(scores[time_us])
        }
        # A log may have the point's own score alone, on which nothing can act before its time.
        asked = asked or {max(point.time_us - start_us, SCORE_POINT_US): scores[point.time_us]}
        return silence._replace(asked_us=list(asked), scores=list(asked.values()))


class Rule(NamedTuple):
    """Acts once a score reaches the threshold and the delay has passed, or else at the timeout.

    Both count from the start of the silence. Without a threshold it only waits.
    """

    threshold: float | None
    delay_us: int | None
    timeout_us: int

    def acts_after_us(self, silence: ScoredSilence) -> int:
        """Return how far into a silence it ends the turn, if the user has not gone on by then.

        >>> Rule(0.5, 300_000, 2_000_000).acts_after_us(ScoredSilence(True, 0, [200_000], [0.6]))
        300000
        """
        if self.threshold is not None and self.delay_us is not None:
            for asked_us, score in zip(silence.asked_us, silence.scores, strict=True):
                if score >= self.threshold:
                    return min(max(asked_us, self.delay_us), self.timeout_us)
        return self.timeout_us
