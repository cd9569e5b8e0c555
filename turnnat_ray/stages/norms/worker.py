"""Finding what one recording adds to the norms."""

from dataclasses import dataclass, field

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import AGENT_NAMES, with_role
from turnnat_ray.engine.work import Worker
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.norms_building import NORMS_ROW, norms_row
from turnnat_ray.vad.loading import load_own_voices
from turnnat_ray.vad.settings import VadSettings


@dataclass(frozen=True)
class NormsWorker(Worker[Recording]):
    """Takes both channels' events, or only the human one's."""

    vad: VadSettings
    human_channel: int | None
    cache_dir: str
    rules: Rules = field(default_factory=Rules)

    schema = NORMS_ROW

    def process(self, recording: Recording) -> Row:
        speech = load_own_voices(recording, self.vad, self.cache_dir)
        if speech.is_mono and not recording.reading.trust_timing:
            raise InputError("it is mono, and norms need each voice on a channel of its own")
        agent = with_role(speech.speakers, AGENT_NAMES)
        if agent is not None and agent == self.human_channel:
            raise InputError(
                f"--human-channel {agent} is {speech.speakers[agent]!r} in it, and the other "
                f"speaker is channel {1 - agent}"
            )
        return norms_row(speech, self.rules, self.human_channel)
