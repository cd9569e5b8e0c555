"""A call that is spliced from recorded phrases, with what is true of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.source import AudioSource, read_excerpt
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.timing.activity import FRAME_HZ, join_close, runs
from turnnat_ray.timing.events import TURN_JOIN_FRAMES
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.words import is_backchannel_phrase
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

RATE = 16_000
SOUND_SHARE_OF_PEAK = 0.02
SOUND_OVER_NOISE = 5
MARGIN_S = 0.06
FADE_SAMPLES = 48
BACKCHANNEL_S = 0.2, 0.55
SHORT_S = 0.8, 1.6
LONG_S = 2.0, 6.0
MIN_LONG_PHRASES = 3


class Phrase(NamedTuple):
    """Sound at `RATE`, with an RMS of 1 when it is whole, and its words if they are known."""

    samples: Floats
    text: str = ""

    @property
    def length_s(self) -> float:
        return len(self.samples) / RATE

    def broken_off(self, after_s: float) -> "Phrase":
        """Return its start, as when playback is stopped, with that share of the words."""
        if after_s >= self.length_s:
            return self
        words = self.text.split()
        kept = words[: max(1, int(len(words) * after_s / self.length_s))]
        return Phrase(_faded(self.samples[: round(after_s * RATE)]), " ".join(kept).rstrip(".,?!"))


@dataclass(frozen=True)
class Voice:
    """One speaker's phrases, in the order in which they were said."""

    backchannels: list[Phrase]
    short: list[Phrase]
    long: list[Phrase]
    # Only a scripted voice has the rest.
    drawn_out: list[Phrase] = field(default_factory=list)
    """Backchannels as long as a barge-in."""
    protests: list[Phrase] = field(default_factory=list)
    unfinished: list[Phrase] = field(default_factory=list)
    finished: list[Phrase] = field(default_factory=list)
    """Whole sentences that end on such words as unfinished ones do."""


def _faded(samples: Floats) -> Floats:
    distance = np.minimum(np.arange(len(samples)), np.arange(len(samples))[::-1]) + 1
    return (samples * np.minimum(distance / FADE_SAMPLES, 1)).astype(np.float32)


def trimmed(samples: Floats, noise_rms: float) -> Floats:
    """Return the sound alone, at an RMS of 1."""
    least = max(SOUND_SHARE_OF_PEAK * np.abs(samples).max(), SOUND_OVER_NOISE * noise_rms)
    if not len(loud := np.flatnonzero(np.abs(samples) > least)):
        return samples[:0]
    sound = samples[loud[0] : loud[-1] + 1]
    return _faded(sound / np.sqrt(np.mean(sound**2)))


def _lasting(phrases: list[Phrase], bounds_s: tuple[float, float]) -> list[Phrase]:
    return [one for one in phrases if bounds_s[0] <= one.length_s <= bounds_s[1]]


def voices_of(recording: Recording, cache_dir: str | None) -> Iterator[Voice]:
    """Yield each speaker of a recording with audio, if they say enough phrases of every length."""
    if not isinstance(recording.source, AudioSource):
        return
    speech = find_speech(recording, VadSettings(), cache_dir)
    speech.require_own_voices()
    transcript = read_transcript(recording, speech.activity)
    audio = read_excerpt(recording.source, RATE, 0, round(speech.duration_s * RATE))
    for channel, health in enumerate(speech.health):
        noise_rms, phrases = 10 ** ((health.noise_dbfs or -120) / 20), []
        for start_s, end_s in (
            join_close(runs(speech.activity[channel]), TURN_JOIN_FRAMES) / FRAME_HZ
        ):
            first, stop = round(max(0, start_s - MARGIN_S) * RATE), round((end_s + MARGIN_S) * RATE)
            span_ms = round(1000 * start_s), round(1000 * end_s)
            text = transcript.text_in(channel, *span_ms) if transcript else ""
            phrases.append(Phrase(trimmed(audio[channel, first:stop], noise_rms), text))
        brief = _lasting(phrases, BACKCHANNEL_S)
        voice = Voice(
            [one for one in brief if not one.text or is_backchannel_phrase(one.text)],
            _lasting(phrases, SHORT_S),
            _lasting(phrases, LONG_S),
        )
        if voice.backchannels and voice.short and len(voice.long) >= MIN_LONG_PHRASES:
            yield voice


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


class LineSound(NamedTuple):
    """How one channel sounds."""

    speech_dbfs: float = -23
    noise_below_db: float = 40
    """Infinite for digital silence."""


@dataclass
class SplicedCall:
    """A call under construction. Each scene adds to it once the agent has finished."""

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

    def annotation(self) -> Segments:
        """Return who truly speaks when, and the words."""
        rows = [(p.channel, p.start_s, p.end_s, p.phrase.text) for p in self.placed if p.is_speech]
        return Segments.of(rows, self.end_s + self.closing_silence_s)

    def render(self, lines: tuple[LineSound, LineSound]) -> Floats:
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
