"""Asking a detector for scores, in batches of times that one actor answers together."""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.context import read_around
from turnnat_ray.eot.detectors.base import FUTURE_S, Detector, DetectorSpec, Instrumented, score_at
from turnnat_ray.eot.point_table import PointTable, user_audio
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.words import SpokenWords, WordSource
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io.tables import Row
from turnnat_ray.work import Worker

GRID_US = 200_000
# Short batches spread one recording over many actors; long ones keep a corpus's plan small.
BATCHES_PER_RECORDING = 16
MIN_BATCH_TIMES, MAX_BATCH_TIMES = 50, 800
CHECKED_SHARE = 0.02


class RequestBatch(NamedTuple):
    """Rising times in one recording."""

    recording: Recording
    times_us: Ints | range
    """A range on the timeline's grid."""
    is_checked: Bools | None = None
    """Where a second request checks the score; None on the grid."""

    def times(self) -> list[int]:
        """Return all its times, in microseconds."""
        return [int(time_us) for time_us in self.times_us]

    def checked(self) -> list[int]:
        """Return the times at which a second request checks the score."""
        is_checked = self.is_checked
        return [] if is_checked is None else np.asarray(self.times_us)[is_checked].tolist()


def _cuts(n_times: int) -> list[slice]:
    size = math.ceil(n_times / BATCHES_PER_RECORDING)
    size = min(max(size, MIN_BATCH_TIMES), MAX_BATCH_TIMES)
    return [slice(start, start + size) for start in range(0, n_times, size)]


def grid_us(table: PointTable) -> range:
    """Return the times of a recording's timeline."""
    return range(GRID_US, (table.duration_us or 0) + 1, GRID_US)


def _is_sampled(recording_id: str, time_us: int) -> bool:
    """Tell whether a point is in the checked sample, which is the same in every run."""
    digest = hashlib.sha256(f"{recording_id} {time_us}".encode()).digest()
    return int.from_bytes(digest[:4]) < CHECKED_SHARE * 2**32


def checked_times_us(table: PointTable, settings: DetectorSettings) -> list[int]:
    """Return the times of the points whose scores are checked."""
    times_us, name = (point.time_us for point in table.points), table.recording.id
    return [t for t in times_us if settings.checks == "all" or _is_sampled(name, t)]


def request_batches(
    table: PointTable, settings: DetectorSettings, timelines: bool
) -> list[RequestBatch]:
    """Return the grid's batches and then the points', so that new points do not redo the grid."""
    recording, grid = table.recording, grid_us(table) if timelines else range(0)
    scan, with_end = settings.scans, settings.asks_at_silence_ends
    times = np.unique([t for point in table.points for t in point.scored_times_us(scan, with_end)])
    is_checked = np.isin(times, checked_times_us(table, settings))
    return [
        *(RequestBatch(recording, grid[cut]) for cut in _cuts(len(grid))),
        *(RequestBatch(recording, times[cut], is_checked[cut]) for cut in _cuts(len(times))),
    ]


def answer(
    name: str,
    detector: Detector,
    batch: RequestBatch,
    times_us: list[int],
    user_channel: int,
    with_partner: bool,
    words: SpokenWords | None,
) -> Iterator[float]:
    """Yield the score at some of a batch's times, having read only the audio around those."""
    checked, recording = set(batch.checked()), batch.recording
    with open_audio(user_audio(recording)) as audio:
        for near, excerpt in read_around(
            audio, user_channel, times_us, detector.context_s, FUTURE_S
        ):
            try:
                for t in near:
                    said = words.until(t, with_partner) if words else None
                    yield score_at(
                        detector, excerpt, t, with_partner, t in checked, recording.id, said
                    )
            except RunError as error:
                raise RunError(f"the detector {name} failed in {recording.id} {error}") from error


NO_TRANSCRIPT = "it has no transcript; --transcribe makes one"


@dataclass
class DetectorWorker(Worker[RequestBatch]):
    """Keeps one detector for its whole step."""

    spec: DetectorSpec
    device: str
    user_channel: int
    hear_partner: bool
    word_source: WordSource | None = None

    schema = pa.schema(
        {
            "time_us": pa.list_(pa.int64()),
            "p_eot": pa.list_(pa.float64()),
            "had_words": pa.bool_(),
            "warning": pa.string(),
            "runtime": pa.string(),
            "scoring_s": pa.float64(),
            "inference_s": pa.float64(),
        }
    )

    def modules(self) -> list[str]:
        return [*super().modules(), type(self.spec).__module__]

    @cached_property
    def _detector(self) -> Detector:
        return self.spec.load(self.device)

    @cached_property
    def _runtime(self) -> str | None:
        """Return the detector's description of itself as JSON, since each has its own fields."""
        detector = self._detector
        return json.dumps(detector.runtime()) if isinstance(detector, Instrumented) else None

    def _inference_s(self) -> float | None:
        return self._detector.inference_s if isinstance(self._detector, Instrumented) else None

    def setup(self) -> None:
        _ = self._runtime
        self._last_words: dict[str, tuple[SpokenWords | None, str | None]] = {}

    def _find_words(self, recording: Recording) -> tuple[SpokenWords | None, str | None]:
        """Return the words that the detector can use, or else any reason to warn of."""
        try:
            words = self.word_source.words_of(recording) if self.word_source else None
        except InputError as error:
            return None, str(error)
        if not self.spec.needs_words:
            return words, None
        reason = self.spec.why_unreadable(words) if words else NO_TRANSCRIPT
        return None if reason else words, reason

    def process(self, batch: RequestBatch) -> Row:
        started, before_s, recording = time.perf_counter(), self._inference_s(), batch.recording
        if recording.id not in self._last_words:
            self._last_words = {recording.id: self._find_words(recording)}
        (words, reason), asked_us = self._last_words[recording.id], batch.times()
        if self.spec.needs_words:
            asked_us = [time_us for time_us in asked_us if words and words.are_current(time_us)]
        hearing = recording.user_channel(self.user_channel), self.hear_partner
        answers = answer(self.spec.name, self._detector, batch, asked_us, *hearing, words)
        scores = dict(zip(asked_us, answers, strict=True))
        after_s = self._inference_s()
        return {
            "time_us": batch.times(),
            "p_eot": [scores.get(time_us, math.nan) for time_us in batch.times()],
            "had_words": words is not None,
            "warning": reason and f"{self.spec.name} got no words, as {reason}",
            "runtime": self._runtime,
            "scoring_s": time.perf_counter() - started,
            "inference_s": None if before_s is None or after_s is None else after_s - before_s,
        }
