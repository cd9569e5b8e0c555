"""A call under construction: what each side says when, what is true of it, and its sound."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.perturb.splicing.voices import RATE, Phrase, Voice
from turnnat_ray.timing.annotation import Annotation

USER, AGENT = 0, 1
SENTENCE_PAUSE_S = 0.35, 0.55
SOUND_LATENCY_S = 0.5, 1.5


class Placed(NamedTuple):
    """A phrase in a call."""

    channel: int
    start_s: float
    phrase: Phrase
    gain: float = 1
    is_speech: bool = True

    @property
    def end_s(self) -> float:
        return self.start_s + self.phrase.length_s


class TrueFault(NamedTuple):
    """A fault that was spliced in, under its name in `faults.csv`."""

    kind: str
    start_s: float
    end_s: float


class Line(NamedTuple):
    """How one channel sounds."""

    speech_dbfs: float = -23
    noise_below_db: float = 40
    """Infinite for digital silence."""


@dataclass
class Call:
    """Scenes add to it in turn. Each starts when the agent has just finished."""

    voices: tuple[Voice, Voice]
    """The user's, then the agent's."""
    rng: np.random.Generator
    placed: list[Placed] = field(default_factory=list)
    faults: list[TrueFault] = field(default_factory=list)
    replies_s: list[tuple[float, float]] = field(default_factory=list)
    """For the agent's replies, the end of the user's turn and the reply's start."""
    closing_silence_s: float = 1

    def __post_init__(self) -> None:
        self._long: list[Iterator[Phrase]] = [
            islice(cycle(voice.long), int(self.rng.integers(len(voice.long))), None)
            for voice in self.voices
        ]

    @property
    def end_s(self) -> float:
        """When the last sound so far ends."""
        return max((one.end_s for one in self.placed), default=0)

    def between(self, low: float, high: float) -> float:
        """Draw a number."""
        return self.rng.uniform(low, high)

    def either(self) -> bool:
        """Toss a coin."""
        return self.rng.random() < 0.5

    def one_of(self, phrases: list[Phrase]) -> Phrase:
        """Draw a phrase."""
        return phrases[self.rng.integers(len(phrases))]

    def sentence(self, channel: int) -> Phrase:
        """Return a speaker's next long phrase."""
        return next(self._long[channel])

    def say(self, channel: int, start_s: float, phrase: Phrase, gain: float = 1) -> Placed:
        """Place a phrase."""
        self.placed.append(Placed(channel, start_s, phrase, gain))
        return self.placed[-1]

    def go_on(self, earlier: Placed) -> Placed:
        """Add its speaker's next sentence to a phrase."""
        start_s = earlier.end_s + self.between(*SENTENCE_PAUSE_S)
        return self.say(earlier.channel, start_s, self.sentence(earlier.channel))

    def user_speaks(self, after_s: float | None = None) -> Placed:
        """Add a sentence of the user's."""
        start_s = self.end_s + (after_s or self.between(0.3, 1.2))
        return self.say(USER, start_s, self.sentence(USER))

    def agent_replies(
        self, prompt: Placed, latency_s: float | None = None, phrase: Phrase | None = None
    ) -> Placed:
        """Add the agent's reply; by default a sentence, in good time."""
        start_s = prompt.end_s + (latency_s or self.between(*SOUND_LATENCY_S))
        self.replies_s.append((prompt.end_s, start_s))
        return self.say(AGENT, start_s, phrase or self.sentence(AGENT))

    def break_off(self, placed: Placed, at_s: float) -> Placed:
        """Stop a phrase short."""
        (index,) = (n for n, one in enumerate(self.placed) if one is placed)
        self.placed[index] = placed._replace(phrase=placed.phrase.broken_off(at_s - placed.start_s))
        return self.placed[index]

    def note(self, kind: str, start_s: float, end_s: float) -> None:
        """Record a fault."""
        self.faults.append(TrueFault(kind, start_s, end_s))

    def annotation(self) -> Annotation:
        """Return who truly speaks when, and the words."""
        rows = [(p.channel, p.start_s, p.end_s, p.phrase.text) for p in self.placed if p.is_speech]
        return Annotation.of(rows, self.end_s + self.closing_silence_s)

    def render(self, lines: tuple[Line, Line]) -> Floats:
        """Return the [2, n] samples at `RATE`, with noise that falls off toward high pitches."""
        audio = np.zeros((2, round((self.end_s + self.closing_silence_s) * RATE)), np.float32)
        for one in self.placed:
            first, samples = round(one.start_s * RATE), one.phrase.samples
            audio[one.channel, first : first + len(samples)] += one.gain * samples
        for own, line in zip(audio, lines, strict=True):
            white = self.rng.standard_normal(len(own))
            noise = np.convolve(white, self.between(0.3, 0.9) ** np.arange(24), "same")
            own += noise / noise.std() * 10 ** (-line.noise_below_db / 20)
            own *= 10 ** (line.speech_dbfs / 20)
        return np.clip(audio, -1, 1)
