"""Who speaks when in the few recordings that an end-of-turn report shows."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from pydantic import Field

from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.eot.survey import user_audio
from turnnat_ray.errors import InputError
from turnnat_ray.io.documents import Document
from turnnat_ray.scoring.timeline import Phrase, phrases, speech_frames
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings

TALKS_FILE = "talks.json"


class Talk(Document):
    """One recording's speech."""

    lanes: list[tuple[str, list[int]]]
    """By channel: a role, and the frames at which its speech starts and ends, in turn."""
    phrases: list[Phrase] = Field(default_factory=list)


class Talks(Document):
    """By recording. One whose speech cannot be trusted is left out."""

    by_id: dict[str, Talk] = Field(default_factory=dict)

    @classmethod
    def of(
        cls,
        recordings: Iterable[Recording],
        user_channel: int,
        vad: VadSettings,
        cache_dir: str,
        with_words: bool,
    ) -> "Talks":
        """Find their speech, which is cached already where a rule derived the points."""
        by_id = {}
        for recording in recordings:
            with suppress(InputError):
                user = recording.user_channel(user_channel)
                by_id[recording.id] = _talk(recording, user, vad, cache_dir, with_words)
        return cls(by_id=by_id)


def _talk(
    recording: Recording, user_channel: int, vad: VadSettings, cache_dir: str, with_words: bool
) -> Talk:
    with open_audio(source := user_audio(recording)) as audio:
        is_alone = audio.is_mono
    speech = load_speech(
        replace(recording, source=source) if is_alone else recording, vad, cache_dir
    )
    if is_alone:
        return Talk(
            lanes=[("user", speech_frames(speech.published_activity, 0, speech.duration_s)[0])]
        )
    roles = ["partner", "user"] if user_channel else ["user", "partner"]
    frames = speech_frames(speech.activity, 0, speech.duration_s)
    talk = Talk(lanes=list(zip(roles, frames, strict=True)))
    with suppress(InputError):
        words = read_transcript(recording, speech.activity) if with_words else None
        talk.phrases = phrases(words, 0, speech.duration_s)
    return talk
