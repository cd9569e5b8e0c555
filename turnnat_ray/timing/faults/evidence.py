"""All that is known of a call with an agent: its turns and, if it has them, its sound and words."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.timing.edges import level_dbfs, over_noise_dbfs
from turnnat_ray.timing.faults.endings import ends_sentence
from turnnat_ray.timing.faults.english import speaks_english
from turnnat_ray.timing.faults.phrases import is_assent
from turnnat_ray.timing.faults.sayings import Saying, Sayings
from turnnat_ray.timing.turns import Floor, Span, Speaker
from turnnat_ray.timing.words import words

# Speech that is stopped falls from its usual level to nothing at once; a sentence's end fades.
CUT_WITHIN_DB = 18
CUT_FALL_DB = 30
CUT_OVER_NOISE_DB = 6
CUT_SEARCH_FRAMES = 8
SOUND_OVER_NOISE_DB = 8
SOUND_UNDER_SPEECH_DB = 15
PUNCTUATED_SHARE = 0.5
MAX_MURMUR_MS, PER_FURTHER_WORD_MS = 3000, 1000
"""Nobody draws out a word for longer. A recogniser has then written "Okay." for something else."""


@dataclass(frozen=True)
class Evidence:
    """What faults are found in."""

    floor: Floor
    agent_channel: int
    end_ms: int
    activity: Bools
    levels: Floats | None = None
    words: Annotation | None = None
    _known_sayings: dict[Span, Saying] = field(default_factory=dict, init=False, compare=False)

    @property
    def agent(self) -> Speaker:
        return self.floor.speakers[self.agent_channel]

    @property
    def user(self) -> Speaker:
        return self.floor.speakers[1 - self.agent_channel]

    @cached_property
    def sayings(self) -> tuple[Sayings, ...]:
        """By channel. Empty without a transcript, and for a speaker of another language."""
        if not (transcript := self.words):
            return Sayings(), Sayings()
        spoken = [words(transcript.text_in(c, 0, self.end_ms)) for c in (0, 1)]
        return tuple(
            Sayings.of(transcript, c, own.utterances)
            if speaks_english(spoken[c], spoken[1 - c])
            else Sayings()
            for c, own in enumerate(self.floor.speakers)
        )

    def saying(self, span: Span) -> Saying:
        """Return the words of an utterance, or of several in a row."""
        if (found := self._known_sayings.get(span)) is None:
            found = self._known_sayings[span] = self.sayings[span.channel].within(span)
        return found

    def text(self, span: Span) -> str:
        """Return what is said in a span; nothing without an English transcript."""
        return self.saying(span).text

    def is_assent(self, span: Span) -> bool:
        """Tell whether words show that all of a span is a listener's murmur."""
        text, is_whole, _ = self.saying(span)
        longest_ms = MAX_MURMUR_MS + PER_FURTHER_WORD_MS * (len(text.split()) - 1)
        return (
            is_whole and is_assent(text) and (self.levels is None or span.length_ms <= longest_ms)
        )

    def next_speech_ms(self, time_ms: int) -> int:
        """Return when either next starts to speak, from a time on, or else the call's end."""
        following = (own.following(time_ms - 1) for own in self.floor.speakers)
        return min((one.start_ms for one in following if one), default=self.end_ms)

    @cached_property
    def is_punctuated(self) -> bool:
        """Whether the transcript marks where the agent's sentences end."""
        texts = list(filter(None, (self.saying(said).ending for said in self.agent.utterances)))
        return bool(texts) and sum(map(ends_sentence, texts)) >= PUNCTUATED_SHARE * len(texts)

    @cached_property
    def _dbfs(self) -> Doubles:
        assert self.levels is not None
        return level_dbfs(self.levels)

    @cached_property
    def _speech_dbfs(self) -> list[float]:
        return [
            float(np.percentile(own[: len(active)][active], 75)) if active.any() else 0
            for own, active in zip(self._dbfs, self.activity, strict=True)
        ]

    @cached_property
    def _over_noise_dbfs(self) -> list[float]:
        return list(map(over_noise_dbfs, self.activity, self._dbfs))

    @cached_property
    def _is_user_sound(self) -> Bools:
        user = 1 - self.agent_channel
        over_noise = self._over_noise_dbfs[user] + SOUND_OVER_NOISE_DB
        return self._dbfs[user] >= max(over_noise, self._speech_dbfs[user] - SOUND_UNDER_SPEECH_DB)

    def ends_abruptly(self, span: Span, within_db: float = CUT_WITHIN_DB) -> bool | None:
        """Tell whether speech was stopped short, near its usual level; None without audio."""
        if self.levels is None:
            return None
        end = span.end_ms // FRAME_MS
        near = self._dbfs[span.channel, max(0, end - CUT_SEARCH_FRAMES) : end + 3]
        before, after = near[:-2], np.maximum.accumulate(near[::-1])[::-1][2:]
        noise = self._over_noise_dbfs[span.channel]
        least = max(self._speech_dbfs[span.channel] - within_db, noise + CUT_OVER_NOISE_DB)
        is_gone = after <= np.maximum(before - CUT_FALL_DB, noise)
        return bool(((before >= least) & is_gone).any())

    def user_makes_noise(self, start_ms: int, end_ms: int) -> bool:
        """Tell whether a loud sound, speech or not, sets in on the user's side in a stretch."""
        if self.levels is None:
            return False
        is_sound = self._is_user_sound[max(0, start_ms // FRAME_MS) : end_ms // FRAME_MS]
        return bool(is_sound.any() and not is_sound[0])
