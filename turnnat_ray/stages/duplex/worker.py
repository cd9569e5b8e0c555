"""Finding what the model says in one sample, and judging that."""

from dataclasses import dataclass

from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.duplex_bench import Task, Trial
from turnnat_ray.engine.work import Worker
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.scoring.conversation import Conversation, conversation_of
from turnnat_ray.scoring.duplex.rules import RESULT, Said, backchannels, said_after, takeover
from turnnat_ray.scoring.settings import TimingSettings
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.vad.loading import load_own_voices
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.spans import SAMPLES_PER_MS, speech_spans
from turnnat_ray.vad.speech import Speech

# Silero's own defaults, with which the benchmark counts backchannels.
MIN_SPEECH_MS, MIN_SILENCE_MS = 250, 100
END_SLACK_S = 1
"""An annotation ends with its last word, which may be a little before the stated time."""


def _said(spans_ms: Ints) -> list[Said]:
    return [Said(start_ms / 1000, end_ms / 1000) for start_ms, end_ms in spans_ms.tolist()]


def _segments(speech: Speech, channel: int) -> list[Said]:
    if (profile := speech.profile) is None:
        return _said(speech.edges_ms[channel])
    spans = speech_spans(
        profile.probabilities[channel], profile.n_samples_16k, 0.5, MIN_SPEECH_MS, MIN_SILENCE_MS
    )
    spans_ms, own = spans // SAMPLES_PER_MS, speech.activity[channel]
    # The user's echo is no backchannel.
    return _said(spans_ms[[own[start:end].any() for start, end in spans_ms // FRAME_MS]])


def _words(conversation: Conversation, channel: int) -> list[Said]:
    if (words := conversation.words) is None:
        return []
    spans = zip(words.channels, words.spans_ms.tolist(), words.texts, strict=True)
    return [
        Said(start_ms / 1000, end_ms / 1000, len(text.split()))
        for own, (start_ms, end_ms), text in spans
        if own == channel and text
    ]


@dataclass(frozen=True)
class DuplexWorker(Worker[Trial]):
    """The model is the speaker who is named as an agent, or else the second."""

    roles: TimingSettings
    cache_dir: str

    schema = RESULT

    def _heard(self, trial: Trial) -> Conversation:
        speech = load_own_voices(trial.recording, VadSettings(), self.cache_dir)
        if not trial.folder:
            return conversation_of(trial.recording, speech, self.roles)
        if not speech.is_mono:
            raise InputError(f"{trial.recording.paths[0]} has two channels; keep the model's alone")
        return Conversation(speech)

    def process(self, trial: Trial) -> Row:
        row: Row = {"task_time_s": (time_s := trial.time_s())}
        if trial.task is not Task.BACKCHANNEL and (words_s := trial.words_s()) is not None:
            said = [Said(*span_s, n_words=1) for span_s in words_s]
            return row | {"judged_from": "words"} | takeover(trial.task, said, time_s)

        conversation = self._heard(trial)
        speech, from_s = conversation.speech, conversation.score_from_s
        channel = 1 if conversation.agent is None else conversation.agent
        if time_s and time_s > speech.duration_s + END_SLACK_S and not trial.folder:
            raise InputError(f"its task_time_s of {time_s:g} is past its end; give it in seconds")
        if trial.task is Task.BACKCHANNEL:
            later = said_after(_segments(speech, channel), from_s)
            return row | {"judged_from": "speech"} | backchannels(later, speech.duration_s - from_s)
        words = _words(conversation, channel)
        later = said_after(words or _said(speech.edges_ms[channel]), from_s)
        row["judged_from"] = "words" if words else "speech"
        return row | takeover(trial.task, later, time_s)
