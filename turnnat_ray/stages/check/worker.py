"""Measuring one recording's health."""

from dataclasses import dataclass

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.io.tables import Row
from turnnat_ray.vad.health_table import MEASURED, health_row
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings


@dataclass(frozen=True)
class CheckWorker(Worker[Recording]):
    """Fills the VAD cache on the way."""

    settings: VadSettings
    cache_dir: str

    schema = MEASURED

    def process(self, recording: Recording) -> Row:
        return health_row(recording, find_speech(recording, self.settings, self.cache_dir))
