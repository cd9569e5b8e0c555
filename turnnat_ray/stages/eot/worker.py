"""An end-of-turn run's two steps: finding a recording's points, and asking a detector."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.eot.detectors.base import Detector, DetectorSpec, Instrumented
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import RequestBatch, answer
from turnnat_ray.eot.survey import SURVEY_ROW, Surveyor
from turnnat_ray.io.tables import Row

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


@dataclass
class DetectorWorker(Worker[RequestBatch]):
    """Keeps one detector for as long as its actor lives."""

    spec: DetectorSpec
    device: str
    user_channel: int
    hear_partner: bool

    schema = pa.schema(
        {
            "p_eot": pa.list_(pa.float64()),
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

    def process(self, batch: RequestBatch) -> Row:
        started, before_s = time.perf_counter(), self._inference_s()
        scores = list(
            answer(self.spec.name, self._detector, batch, self.user_channel, self.hear_partner)
        )
        after_s = self._inference_s()
        return {
            "p_eot": scores,
            "runtime": self._runtime,
            "scoring_s": time.perf_counter() - started,
            "inference_s": None if before_s is None or after_s is None else after_s - before_s,
        }
