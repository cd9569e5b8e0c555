"""Reading the audio around decision times, and cutting off all that comes later.

Times are whole microseconds, so that turning them into samples is exact.

The cached activity of a whole recording will not do for a detector: its padding and cleaning
look ahead.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.source import ConversationAudio
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import clean
from turnnat_ray.vad.profile import FRAME_SAMPLES, AudioProfile, raw_activity
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE, SileroStream

US_PER_S = 1_000_000
MAX_EXCERPT_S = 60


def prefix_length(time_us: int, sample_rate: int) -> int:
    """Return how many whole samples lie before a time."""
    return time_us * sample_rate // US_PER_S


class Word(NamedTuple):
    """A word, or a whole utterance where the transcript times nothing shorter."""

    text: str
    start_s: float
    end_s: float
    is_user: bool


@dataclass(frozen=True)
class Heard:
    """All that a detector gets. Samples are float32 in [-1, 1], and end at the decision time."""

    user: Floats
    partner: Floats
    """As long as `user`; zeros unless the run lets detectors hear the partner."""
    sample_rate: int
    """The recording's own."""
    start: int = 0
    """The first sample's place in the recording."""
    id: str = ""
    """The recording's, as in the manifest."""
    time_s: float = 0
    """The decision time, from the recording's start."""
    words: tuple[Word, ...] | None = None
    """The words that have ended by then, in order; None if the recording has none."""


@dataclass(frozen=True)
class Excerpt:
    """A stretch of a recording's audio that begins at its sample number `start`."""

    samples: Floats
    """[2, n], the user first."""
    sample_rate: int
    start: int

    def _place(self, time_us: int) -> int:
        return prefix_length(time_us, self.sample_rate) - self.start

    def around(self, time_us: int, before_s: float, after_s: float) -> "Excerpt":
        place = self._place(time_us)
        first = max(0, place - math.ceil(before_s * self.sample_rate))
        stop = place + math.ceil(after_s * self.sample_rate)
        return Excerpt(self.samples[:, first:stop], self.sample_rate, self.start + first)

    def zeroed_from(self, time_us: int) -> "Excerpt":
        samples = self.samples.copy()
        samples[:, self._place(time_us) :] = 0
        return replace(self, samples=samples)

    def heard_by(self, time_us: int, with_partner: bool) -> Heard:
        # Copies, since a view would still lead to the later samples.
        user, partner = self.samples[:, : self._place(time_us)].copy()
        if not with_partner:
            partner[:] = 0
        return Heard(user, partner, self.sample_rate, self.start, time_s=time_us / US_PER_S)


def _neighbours(times_us: Sequence[int], reach_s: float) -> Iterator[list[int]]:
    """Group rising times whose surroundings touch, so that no audio is decoded over and over."""
    group: list[int] = []
    for time_us in times_us:
        if group and (
            time_us - group[-1] > reach_s * US_PER_S
            or time_us - group[0] > MAX_EXCERPT_S * US_PER_S
        ):
            yield group
            group = []
        group.append(time_us)
    if group:
        yield group


def read_around(
    audio: ConversationAudio,
    user_channel: int,
    times_us: Sequence[int],
    before_s: float,
    after_s: float,
    alignment_s: int = 0,
) -> Iterator[tuple[list[int], Excerpt]]:
    """Yield rising times in groups, each with an excerpt that covers their surroundings."""
    rate = audio.sample_rate
    for group in _neighbours(times_us, before_s + after_s + alignment_s):
        start = max(0, prefix_length(group[0], rate) - math.ceil(before_s * rate))
        start -= start % (alignment_s * rate or 1)
        samples = audio.read(start, prefix_length(group[-1], rate) + math.ceil(after_s * rate))
        for time_us in group:
            if prefix_length(time_us, rate) > start + samples.shape[1]:
                raise InputError(
                    f"the point at {time_us / US_PER_S} s lies after the recording's end; "
                    "time_s is in seconds"
                )
        if not np.isfinite(samples).all():
            raise InputError(f"samples near {group[0] / US_PER_S} s are NaN or infinite")
        samples = samples[[user_channel, 1 - user_channel]]
        if audio.is_mono:
            samples[1] = 0
        yield group, Excerpt(samples, rate, start)


def excerpt_activity(samples_16k: Floats, settings: VadSettings) -> Bools:
    """Return cleaned [2, frames] activity for [2, n] samples."""
    n_frames = samples_16k.shape[1] // FRAME_SAMPLES
    frames = samples_16k[:, : n_frames * FRAME_SAMPLES].reshape(2, n_frames, FRAME_SAMPLES)
    profile = AudioProfile(
        probabilities=SileroStream().push(samples_16k),
        levels=np.sqrt(np.square(frames).mean(axis=2)),
        sample_rate=SAMPLE_RATE,
        n_samples=samples_16k.shape[1],
    )
    raw = raw_activity(profile, settings)
    return clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
