"""A recording's words, and those that a detector may know at a time."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import joined_transcripts, one_per_speaker, transcripts_of
from turnnat_ray.eot.context import Word
from turnnat_ray.eot.point_table import user_audio
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.models.whisper.transcriber import Transcriber, stated_language
from turnnat_ray.models.words.tokens import MAX_WORDLESS_MS
from turnnat_ray.timing.activity import FRAME_MS, runs
from turnnat_ray.timing.segments import LOOSE_EDGE_MS, Segments
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech

# A transcript's spans and the VAD's speech do not meet exactly.
SLACK_MS = 100


def _trimmed_ends_ms(said: Segments, activity: Bools) -> Ints:
    """Return each span's end, without a short overhang into its speaker's silence.

    Many transcripts end a word late, which would hide just the last word before a pause.
    """
    starts_ms, ends_ms = said.spans_ms.T.copy()
    for channel, active in enumerate(activity):
        own, speech_ms = said.channels == channel, FRAME_MS * runs(active)
        stops_ms = np.r_[-np.inf, speech_ms[:, 1]][np.searchsorted(speech_ms[:, 0], ends_ms)]
        overhangs = own & (stops_ms < ends_ms) & (ends_ms - stops_ms <= LOOSE_EDGE_MS)
        ends_ms[overhangs] = np.maximum(starts_ms + 1, stops_ms)[overhangs]
    return ends_ms


class SpokenWords:
    """Gives out a span only once it has ended, so no word is ever a later one."""

    def __init__(
        self, said: Segments, activity: Bools, user_channel: int, language: str | None
    ) -> None:
        self.said, self.activity, self.language = said, activity, language
        spans_ms = np.c_[said.spans_ms[:, 0], _trimmed_ends_ms(said, activity)]
        order = np.argsort(spans_ms[:, 1], kind="stable")
        order = order[np.array([bool(said.texts[n]) for n in order], bool)]
        spans_ms, self._is_user = spans_ms[order], said.channels[order] == user_channel
        self._starts_ms, self._ends_ms = spans_ms.T
        self._words = [
            Word(said.texts[n], start_ms / 1000, end_ms / 1000, is_user)
            for n, (start_ms, end_ms), is_user in zip(
                order, spans_ms.tolist(), self._is_user.tolist(), strict=True
            )
        ]
        self._spoken_ms = FRAME_MS * np.r_[0, np.cumsum(activity[user_channel])]

    def _split(self, time_us: int) -> tuple[int, int | None]:
        """Return how many spans have ended by a time, and the last of the user's among them."""
        n_ended = int(np.searchsorted(self._ends_ms, time_us // 1000, side="right"))
        users = np.flatnonzero(self._is_user[:n_ended])
        return n_ended, int(users[-1]) if len(users) else None

    def until(self, time_us: int, with_partner: bool) -> tuple[Word, ...]:
        """Return the words so far. The partner's stop where the user's last span began.

        A reply that has already begun would give the label away, as the partner's audio does.
        """
        n_ended, last = self._split(time_us)
        if with_partner:
            return tuple(self._words[:n_ended])
        if last is None:
            return ()
        n_before = int(np.searchsorted(self._ends_ms[:last], self._starts_ms[last], side="right"))
        later = (word for word in self._words[n_before:n_ended] if word.is_user)
        return (*self._words[:n_before], *later)

    def _speech_ms(self, start_ms: int, end_ms: int) -> int:
        first, last = self._spoken_ms.take([start_ms // FRAME_MS, end_ms // FRAME_MS], mode="clip")
        return int(last - first)

    def are_current(self, time_us: int) -> bool:
        """Tell whether the words so far are the last that the user has said."""
        (n_ended, last), time_ms = self._split(time_us), time_us // 1000
        if last is None:
            return False
        open_from_ms = self._starts_ms[n_ended:][self._is_user[n_ended:]].min(initial=time_ms)
        return (
            self._speech_ms(self._ends_ms[last], time_ms) <= MAX_WORDLESS_MS
            and self._speech_ms(open_from_ms, time_ms) <= SLACK_MS
        )


@dataclass(frozen=True)
class WordSource:
    """Finds a recording's words, in its transcript or through Whisper's cache."""

    user_channel: int
    vad: VadSettings
    cache_dir: str
    language: str | None = None
    """The language of recordings whose rows state none."""
    transcriber: Transcriber | None = None
    ignores_transcripts: bool = False

    def _speech(self, recording: Recording) -> Speech:
        alone = replace(recording, source=user_audio(recording))
        return find_speech(alone, self.vad, self.cache_dir)

    def _written(self, recording: Recording, user: int) -> tuple[Segments, Speech] | None:
        found = [] if self.ignores_transcripts else transcripts_of(recording)
        spans = [span for transcript in found if transcript for span in transcript.spans]
        if not any(span.text for span in spans):
            return None
        if not (speech := self._speech(recording)).is_mono:
            said = joined_transcripts(recording, found, speech.activity)
        elif len({(span.channel, span.speaker) for span in spans}) == 1:
            sides = [found[0] if channel == user else None for channel in (0, 1)]
            said = one_per_speaker(sides, user_audio(recording))
        else:
            raise InputError("it is mono, and its transcript has others' words beside the user's")
        return (said, speech) if said else None

    def words_of(self, recording: Recording) -> SpokenWords | None:
        """Return None if it has no words, and raise `InputError` if they cannot be read."""
        language = stated_language(recording, self.language)
        user = recording.user_channel(self.user_channel)
        if written := self._written(recording, user):
            return SpokenWords(written[0], written[1].activity, user, language)
        if not self.transcriber:
            return None
        if (speech := self._speech(recording)).is_mono:  # Here that is the user alone.
            is_user = np.arange(2)[:, None] == user
            speech = replace(speech, activity=speech.activity.any(axis=0) & is_user, is_mono=False)
        said, language = self.transcriber.transcribe(recording, speech)
        return SpokenWords(said, speech.activity, user, language)


def transcribe_ahead(recording: Recording, source: WordSource) -> Row:
    """Fill Whisper's cache, so that the actors who share a recording do not each transcribe it."""
    with suppress(InputError):  # It costs only the words, which the detectors' step reports.
        source.words_of(recording)
    return {}
