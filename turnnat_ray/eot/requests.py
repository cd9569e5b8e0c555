"""The times at which detectors are asked, in batches that one actor answers together."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.context import read_around
from turnnat_ray.eot.detectors.base import FUTURE_S, Detector, score_at
from turnnat_ray.eot.survey import Survey, user_audio
from turnnat_ray.errors import RunError

GRID_US = 200_000
# Short batches spread one recording over many actors; long ones keep a corpus's plan small.
BATCHES_PER_RECORDING = 16
MIN_BATCH_TIMES, MAX_BATCH_TIMES = 50, 800

DetectorScores = dict[str, dict[int, float]]
"""By detector, then by time in microseconds."""


class RequestBatch(NamedTuple):
    """Rising times in one recording."""

    recording: Recording
    times_us: Ints | range
    """A range on the timeline's grid."""
    is_point: Bools | None = None
    """Which of them are decision points; None on the grid."""

    def times(self) -> list[int]:
        """Return all its times, in microseconds."""
        return [int(time_us) for time_us in self.times_us]

    def points(self) -> list[int]:
        """Return those of decision points, where a second request checks the score."""
        return [] if self.is_point is None else np.asarray(self.times_us)[self.is_point].tolist()


def _cuts(n_times: int) -> list[slice]:
    size = math.ceil(n_times / BATCHES_PER_RECORDING)
    size = min(max(size, MIN_BATCH_TIMES), MAX_BATCH_TIMES)
    return [slice(start, start + size) for start in range(0, n_times, size)]


def grid_us(survey: Survey) -> range:
    """Return the times of a recording's timeline."""
    return range(GRID_US, (survey.duration_us or 0) + 1, GRID_US)


def request_batches(survey: Survey, scans: bool, timelines: bool) -> list[RequestBatch]:
    """Return the grid's batches and then the points', so that new points do not redo the grid."""
    points, grid = survey.points, grid_us(survey) if timelines else range(0)
    times = np.unique([t for point in points for t in point.scored_times_us(scans)])
    is_point = np.isin(times, [point.time_us for point in points])
    return [
        *(RequestBatch(survey.recording, grid[cut]) for cut in _cuts(len(grid))),
        *(RequestBatch(survey.recording, times[cut], is_point[cut]) for cut in _cuts(len(times))),
    ]


def answer(
    name: str, detector: Detector, batch: RequestBatch, user_channel: int, hear_partner: bool
) -> Iterator[float]:
    """Yield the detector's score at each time, having read only the audio around those."""
    points = set(batch.points())
    with open_audio(user_audio(batch.recording)) as audio:
        excerpts = read_around(audio, user_channel, batch.times(), detector.context_s, FUTURE_S)
        for times_us, excerpt in excerpts:
            try:
                for time_us in times_us:
                    yield score_at(detector, excerpt, time_us, hear_partner, time_us in points)
            except RunError as error:
                raise RunError(
                    f"the detector {name} failed in {batch.recording.id} {error}"
                ) from error
