"""Finding what one recording adds to the norms."""

from dataclasses import dataclass, field

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.norms_building import NORMS_ROW, norms_row
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech


@dataclass(frozen=True)
class NormsWorker(Worker[Recording]):
    """Takes both channels' events, or only the human one's."""

    vad: VadSettings
    human_channel: int | None
    cache_dir: str
    rules: Rules = field(default_factory=Rules)

    schema = NORMS_ROW

    def process(self, recording: Recording) -> Row:
        speech = load_speech(recording, self.vad, self.cache_dir)
        return norms_row(speech, self.rules, self.human_channel)
