"""The phrases of a corpus's speakers, cut exactly where their sound starts and ends."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.excerpt import read_excerpt
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.timing.activity import FRAME_HZ, join_close, runs
from turnnat_ray.timing.events import TURN_BREAK
from turnnat_ray.timing.words import is_backchannel_phrase
from turnnat_ray.vad.loading import load_own_voices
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
    speech = load_own_voices(recording, VadSettings(), cache_dir)
    transcript = read_transcript(recording, speech.activity)
    audio = read_excerpt(recording.source, RATE, 0, round(speech.duration_s * RATE))
    for channel, health in enumerate(speech.health):
        noise_rms, phrases = 10 ** ((health.noise_dbfs or -120) / 20), []
        for start_s, end_s in join_close(runs(speech.activity[channel]), TURN_BREAK) / FRAME_HZ:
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
