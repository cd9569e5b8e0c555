"""A conversation as it is judged, and what a manifest's row says about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.roles import agent_channel, named_like_an_agent
from turnnat_ray.scoring.settings import CHANNEL_NAMES, TimingSettings, two_names
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.vad.speech import Speech

SPEAKERS_COLUMN, SCORE_FROM_COLUMN = "speakers", "score_from_s"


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
    """What is said, if that is known."""

    def name_on(self, channel: int) -> str:
        """Return a speaker's given name or, for want of one, an annotation's own."""
        own = self.speech.speakers[channel : channel + 1]
        is_unnamed = tuple(self.speakers) == CHANNEL_NAMES
        return own[0] if is_unnamed and own and not own[0].isdigit() else self.speakers[channel]

    @property
    def agent_and_user(self) -> tuple[str, str]:
        """What sentences call the two, where one is an agent."""
        if self.agent is None or tuple(self.speakers) == CHANNEL_NAMES:
            return "the agent", "the user"
        return self.speakers[self.agent], self.speakers[1 - self.agent]


def given_speakers(cell: str | None, settings: TimingSettings) -> tuple[str, ...]:
    """Return the two names in a manifest's `speakers` cell or, if it is blank, in the settings."""
    if not cell:
        return settings.speakers
    try:
        return two_names(tuple(name.strip() for name in cell.split(",")))
    except ValueError as error:
        raise InputError(f"{SPEAKERS_COLUMN}: {error}") from None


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


def _are_crossed(given: Sequence[str], own: Sequence[str]) -> bool:
    """Tell whether an annotation has the speakers, or their roles, the other way round."""
    if any(a.casefold() == b.casefold() for a, b in zip(given, reversed(own), strict=False)):
        return True
    return {named_like_an_agent(given), named_like_an_agent(own)} == {0, 1}


def _with_words(conversation: Conversation, recording: Recording) -> Conversation:
    speech = conversation.speech
    try:
        words = speech.annotation or read_transcript(recording, speech.activity)
    except InputError as error:
        reason = str(error).partition("; ")[0]
        warnings = (*speech.warnings, f"faults were found without words, as {reason}")
        return replace(conversation, speech=replace(speech, warnings=warnings))
    return replace(conversation, words=words if words and any(words.texts) else None)


def conversation_of(recording: Recording, speech: Speech, settings: TimingSettings) -> Conversation:
    """Join a recording's speech to its names and roles. An annotation's own word counts."""
    speakers_cell, score_from_cell = cells_read(recording)
    names = given_speakers(speakers_cell, settings)
    names = names[::-1] if _are_crossed(names, speech.speakers) else names
    agent = agent_channel(names, speech.speakers, settings.agent)
    conversation = Conversation(speech, names, _score_from_s(score_from_cell, settings), agent)
    return conversation if agent is None else _with_words(conversation, recording)
