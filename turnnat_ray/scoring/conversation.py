"""A conversation as it is judged, and what a manifest's row says about it."""

from collections.abc import Sequence
from dataclasses import dataclass

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.settings import CHANNEL_NAMES, TimingSettings, two_names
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


def conversation_of(recording: Recording, speech: Speech, settings: TimingSettings) -> Conversation:
    """Join a recording's speech to its names. Where an annotation uses one, its word counts."""
    speakers_cell, score_from_cell = cells_read(recording)
    score_from_s = _score_from_s(score_from_cell, settings)
    names = given_speakers(speakers_cell, settings)
    crossed = zip(names, reversed(speech.speakers), strict=False)
    is_crossed = any(given.casefold() == own.casefold() for given, own in crossed)
    return Conversation(speech, names[::-1] if is_crossed else names, score_from_s)
