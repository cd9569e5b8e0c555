"""A conversation as it is judged, and what a manifest's row says about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import (
    AGENT_NAMES,
    CHANNEL_NAMES,
    SPEAKERS_COLUMN,
    Given,
    given_speakers,
    names_by_channel,
    with_role,
)
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.roles import agent_channel
from turnnat_ray.scoring.settings import TimingSettings
from turnnat_ray.settings import name_key
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.vad.speech import Speech

SCORE_FROM_COLUMN = "score_from_s"


@dataclass(frozen=True)
class Conversation:
    """Who speaks when, who they are, and from when it counts."""

    speech: Speech
    speakers: Sequence[str] = CHANNEL_NAMES
    """By channel."""
    score_from_s: float = 0
    """What comes before is a prompt: context, but in no figure."""
    agent: int | None = None
    """The channel of a voice agent, whose faults are then found."""
    words: Annotation | None = None
    """All that is said, if that is known. For figures; what is shown comes from `quotable`."""
    is_transcribed: bool = False
    """Whether Whisper heard it all, in place of any transcript."""
    language: str | None = None
    """A code such as `en`, if it was stated or Whisper detected it."""
    excerpts: Annotation | None = None
    """What is said around its faults or findings, for quoting alone."""
    may_quote: bool = True

    @property
    def quotable(self) -> Annotation | None:
        """The only words that may reach an output; None with `--no-quotes`."""
        return (self.words or self.excerpts) if self.may_quote else None

    @property
    def agent_and_user(self) -> tuple[str, str]:
        """What sentences call the two, where one is an agent."""
        if self.agent is None or tuple(self.speakers) == CHANNEL_NAMES:
            return "the agent", "the user"
        return self.speakers[self.agent], self.speakers[1 - self.agent]


def _score_from_s(cell: str | None, settings: TimingSettings) -> float:
    if not cell:
        return settings.score_from
    try:
        return TimingSettings.model_validate({"score_from": cell.replace(",", ".")}).score_from
    except ValueError:
        raise InputError(f"{SCORE_FROM_COLUMN}: {cell!r} is not a time in seconds") from None


def cells_read(recording: Recording) -> list[str | None]:
    """Return the cells of its row that `conversation_of` reads, for a fingerprint."""
    return [recording.columns.get(name) for name in (SPEAKERS_COLUMN, SCORE_FROM_COLUMN)]


def _with_words(recording: Recording, speech: Speech) -> tuple[Speech, Annotation | None]:
    """Return the speech with what a transcript says of its speakers, and that transcript."""
    if speech.annotation:
        return speech, speech.annotation
    try:
        words = read_transcript(recording, speech.activity)
        names, warnings = (words.speakers, words.warnings) if words else ((), ())
    except InputError as error:
        if recording.reading.transcript_path:
            raise
        words, names, warnings = None, (), (f"it was judged without words, as {error}",)
    names = recording.reading.file_names or names
    return replace(speech, speakers=names, warnings=speech.warnings + warnings), words


def _tied_to_agent(given: list[Given], own_names: Sequence[str], agent: str | None) -> list[Given]:
    """Let `--speakers caller,agent --agent B` say that B is the one to be called agent."""
    place = with_role([one.name for one in given], AGENT_NAMES)
    is_own = agent is not None and name_key(agent) in map(name_key, own_names)
    if place is None or not is_own or any(one.own for one in given):
        return given
    return [one._replace(own=agent or "") if n == place else one for n, one in enumerate(given)]


def conversation_of(recording: Recording, speech: Speech, settings: TimingSettings) -> Conversation:
    """Join a recording's speech to its names, roles and words."""
    speakers_cell, score_from_cell = cells_read(recording)
    speech, words = _with_words(recording, speech)
    given = given_speakers(speakers_cell, settings.speakers)
    has_channels = speech.annotation is None or speech.annotation.has_channels
    if not has_channels:
        given = _tied_to_agent(given, speech.speakers, settings.agent)
    names = names_by_channel(given, speech.speakers, has_channels)
    return Conversation(
        speech,
        names,
        _score_from_s(score_from_cell, settings),
        agent_channel(names, speech.speakers, settings.agent),
        words if words and any(words.texts) else None,
    )
