"""An end-of-turn run's steps: finding a recording's points and words, and asking a detector."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec, Instrumented
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import RequestBatch, answer
from turnnat_ray.eot.spoken import SpokenWords, WordSource
from turnnat_ray.eot.survey import SURVEY_ROW, Surveyor
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row

NO_TRANSCRIPT = "it has no transcript; --transcribe makes one"
SurveyTask = tuple[Recording, Sequence[Point] | None]
"""A recording with its given points, or None to derive them."""


@dataclass(frozen=True)
class PointsWorker(Worker[SurveyTask]):
    """Surveys a recording."""

    surveyor: Surveyor
    cache_dir: str

    schema = SURVEY_ROW

    def process(self, task: SurveyTask) -> Row:
        return self.surveyor.survey(*task, self.cache_dir).as_row()


@dataclass(frozen=True)
class TranscribingWorker(Worker[Recording]):
    """Fills Whisper's cache, so that the actors who share a recording do not each transcribe it."""

    source: WordSource

    schema = pa.schema([])

    def setup(self) -> None:
        if self.source.transcriber:
            self.source.transcriber.setup()

    def process(self, recording: Recording) -> Row:
        with suppress(InputError):  # It costs only the words, which the detectors' step reports.
            self.source.words_of(recording)
        return {}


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
        """As JSON, since each detector describes itself in its own way."""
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
            "p_eot": [scores.get(time_us, math.nan) for time_us in batch.times()],
            "had_words": words is not None,
            "warning": reason and f"{self.spec.name} got no words, as {reason}",
            "runtime": self._runtime,
            "scoring_s": time.perf_counter() - started,
            "inference_s": None if before_s is None or after_s is None else after_s - before_s,
        }
