"""A recording's words and language, through the cache that stages share."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from turnnat_ray.artefacts import Artefact
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.whisper.decoding import load_whisper, transcribe_pieces
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.weights import WhisperInfo, describe_whisper
from turnnat_ray.models.whisper.windows import align_words, pieces_of, speech_around
from turnnat_ray.timing.activity import runs
from turnnat_ray.timing.segments import Segment, Segments
from turnnat_ray.vad.speech import TAKE_ANYWAY, Speech

LANGUAGE_COLUMN = "language"
_UNSTATED = ("", "auto", "und", "unknown", "na", "n/a", "none", "null")
_AS_WHISPER_HAS_IT = {"nb": "no", "fil": "tl", "jv": "jw", "cmn": "zh", "iw": "he"}


def language_code(stated: str | None) -> str | None:
    """Return a language tag's short code, or None if it names no language.

    >>> language_code("en-US"), language_code("ZH_cn"), language_code("unknown")
    ('en', 'zh', None)
    """
    code = re.split("[-_]", (stated or "").strip().lower())[0]
    if code in _UNSTATED:
        return None
    if re.fullmatch("[a-z]{3}", code):  # As ElevenLabs writes them.
        from langcodes import Language

        code = Language.get(code).language or code
    return _AS_WHISPER_HAS_IT.get(code, code)


def stated_language(recording: Recording, option: str | None) -> str | None:
    """Return the code in a recording's row or, failing that, the option's."""
    return language_code(recording.columns.get(LANGUAGE_COLUMN)) or language_code(option)


class Transcription(NamedTuple):
    """What Whisper heard."""

    words: Segments
    """A span for each word, within the speech activity."""
    language: str | None
    """As stated or detected; None if there was no speech to detect it in."""


def _to_bytes(heard: Transcription) -> bytes:
    duration_s, words = heard.words.duration_ms / 1000, heard.words.to_json()
    return json.dumps({"language": heard.language, "duration": duration_s, "words": words}).encode()


def _from_bytes(content: bytes) -> Transcription:
    entry = json.loads(content)
    try:
        rows = [(one["channel"], one["start"], one["end"], one["text"]) for one in entry["words"]]
        return Transcription(Segments.of(rows, entry["duration"]), entry["language"])
    except (KeyError, TypeError) as error:
        raise ValueError("not a transcription") from error


TRANSCRIPTION = Artefact("transcripts", 3, ".json", _to_bytes, _from_bytes)


def why_not_transcribable(speech: Speech) -> str | None:
    """Say why Whisper's words could not be given to the right speakers, if so."""
    if speech.levels is None:
        return "it has no audio"
    if speech.doubts:
        return f"its timing cannot be trusted ({TAKE_ANYWAY})"
    if speech.is_mono and not speech.annotation:
        return "it is mono, and no labels say who speaks when"
    return None


@dataclass(frozen=True)
class Transcriber:
    """Transcribes recordings through the cache. It holds only settings, to be sent to workers."""

    model: WhisperInfo
    cache_dir: str | None = None
    language: str | None = None
    """The language of recordings whose rows state none."""
    device: str = "cpu"
    keeps_words: bool = True
    """Whether it may store transcripts in the cache."""

    @classmethod
    def of(cls, settings: WhisperSettings, cache_dir: str | None = None) -> Self:
        """Check the model and the language that the settings name."""
        model = describe_whisper(settings)
        model.require_language(language := language_code(settings.language))
        return cls(model, cache_dir, language)

    def on(self, device: str, asked_for: str) -> Self:
        """Return a copy for the run's device. Under `--device auto`, a GPU that fails is passed
        over.
        """
        return replace(self, device=asked_for if device == "cuda" else device)

    def setup(self) -> None:
        """Load the model now, so that a fault in it is not put down to a recording."""
        load_whisper(self.model, self.device)

    def describe(self) -> dict[str, dict[str, str]]:
        """Return its entry among the models of `run.json`."""
        return {"whisper": {"source": self.model.source, "version": self.model.version}}

    def transcribe(
        self, recording: Recording, speech: Speech, around: Sequence[Segment] | None = None
    ) -> Transcription:
        """Return all of a recording's words, or only those in and near some stretches."""
        if reason := why_not_transcribable(speech):
            raise InputError(f"cannot be transcribed, as {reason}")
        assert isinstance(recording.source, AudioSource)
        assert speech.levels is not None
        self.model.require_language(language := stated_language(recording, self.language))
        # Neither flag changes the samples of a recording that has come this far.
        source = replace(recording.source, allow_mono=True, suppress_leakage=False)
        wanted = speech.activity if around is None else speech_around(speech.activity, around)
        pieces = pieces_of(wanted, speech.levels, speech.activity if speech.is_mono else None)
        if not pieces:
            return Transcription(Segments.of([], speech.duration_s), language)

        def compute() -> Transcription:
            whisper = load_whisper(self.model, self.device)
            with open_audio(source) as audio:
                heard, spoken = transcribe_pieces(whisper, audio, pieces, language)
            return Transcription(align_words(heard, wanted, speech.duration_s), spoken)

        layout = storage.fingerprint(pieces, [runs(own).tolist() for own in wanted])
        return TRANSCRIPTION.load(
            self.cache_dir,
            source,
            compute,
            self.model.version,
            language,
            layout,
            stores=self.keeps_words,
        )
