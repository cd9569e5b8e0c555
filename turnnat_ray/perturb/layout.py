"""A recording as the perturbations see it: turns, their words, and where it is quiet.

A finder walks a layout and yields, for each place it considers, either a `Site` or the reason
why the place will not do. A holds the floor; B is the partner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import names_by_channel
from turnnat_ray.corpus.transcripts import read_sidecar_vad, read_transcript
from turnnat_ray.errors import InputError
from turnnat_ray.perturb.edit import Edit
from turnnat_ray.perturb.settings import TurnSettings
from turnnat_ray.timing.activity import FRAME_MS, fill, join_close, runs
from turnnat_ray.timing.segments import Segments
from turnnat_ray.timing.words import could_be_backchannel, words
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.profile import AudioProfile
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLES_PER_MS, speech_spans

MAX_BACKCHANNEL_MS = 1120
MIN_SUBSTANTIVE_MS = 960
# A frame outside speech is quiet within 10 dB of its channel's noise floor, 30 dB under that
# channel's speech (a gated line's floor is zero), or 16 dB under the partner, whose voice leaks.
FLOOR_RATIO = 3.2
SPEECH_RATIO = 0.032
LEAK_RATIO = 0.16


@dataclass(frozen=True, slots=True)
class SpokenTurn:
    """A stretch of one channel's speech, with its words if there is a transcript."""

    channel: int
    start_ms: int
    end_ms: int
    text: str

    @property
    def length_ms(self) -> int:
        return self.end_ms - self.start_ms

    @property
    def edges_ms(self) -> tuple[int, int]:
        return self.start_ms, self.end_ms

    def has_words(self, count: int) -> bool:
        """Tell whether the turn has enough words. One without text is judged by timing."""
        return not self.text or len(words(self.text)) >= count

    def says_the_same(self, other: "SpokenTurn") -> bool:
        return bool(self.text) and words(self.text) == words(other.text)

    @property
    def is_backchannel_like(self) -> bool:
        return self.length_ms <= MAX_BACKCHANNEL_MS and could_be_backchannel(self.text)

    @property
    def is_substantive(self) -> bool:
        worded = self.has_words(4) and not (self.text and self.is_backchannel_like)
        return self.length_ms >= MIN_SUBSTANTIVE_MS and worded


@dataclass(frozen=True)
class TurnLayout:
    """Who speaks when in a recording: all that finding an edit's site needs."""

    speech_ms: tuple[Ints, Ints]
    """Each channel's turns, as sorted [start, end) rows."""
    duration_ms: int
    annotation: Segments | None = None
    """The transcript, or for a recording without audio its whole content."""
    levels: Floats | None = None
    quiet_scale: float = 1.0
    warnings: tuple[str, ...] = ()
    """Warnings about the audio, which may explain why it offers no edit."""

    @cached_property
    def turns(self) -> list[SpokenTurn]:
        """Both speakers' turns in order of start."""
        turns = [
            SpokenTurn(
                c, start, end, self.annotation.text_in(c, start, end) if self.annotation else ""
            )
            for c in (0, 1)
            for start, end in self.speech_ms[c].tolist()
        ]
        return sorted(turns, key=lambda turn: (turn.start_ms, turn.channel))

    @cached_property
    def quiet(self) -> Bools:
        """[2, frames]: no speech, and no other sound that a cut would chop."""
        n_frames = self.duration_ms // FRAME_MS
        outward = np.array([0, FRAME_MS - 1])
        silent = ~np.stack([fill((own + outward) // FRAME_MS, n_frames) for own in self.speech_ms])
        if self.levels is None:
            return silent
        levels = self.levels[:, :n_frames]
        limits = np.zeros((2, 1))
        for c in (0, 1):
            if silent[c].any() and not silent[c].all():
                floor, speech = np.median(levels[c, silent[c]]), np.median(levels[c, ~silent[c]])
                limits[c] = self.quiet_scale * max(FLOOR_RATIO * floor, SPEECH_RATIO * speech)
        quiet: Bools = silent & (levels <= np.maximum(limits, LEAK_RATIO * levels[::-1]))
        return quiet

    @cached_property
    def mutual_silences_ms(self) -> Ints:
        """The [start, end) spans in which both channels are quiet."""
        return runs(self.quiet[0] & self.quiet[1]) * FRAME_MS

    def is_silent(self, channel: int, start_ms: int, end_ms: int) -> bool:
        return self.next_speech_ms(channel, start_ms, default=end_ms) >= end_ms

    def next_speech_ms(self, channel: int, time_ms: int, default: int) -> int:
        """Return the first moment of speech at or after `time_ms`."""
        spans = self.speech_ms[channel]
        index = np.searchsorted(spans[:, 1], time_ms, side="right")
        return max(time_ms, int(spans[index, 0])) if index < len(spans) else default

    def last_speech_ms(self, channel: int, time_ms: int) -> int:
        """Return when speech last ended, up to `time_ms`; 0 if there was none."""
        spans = self.speech_ms[channel]
        index = np.searchsorted(spans[:, 0], time_ms) - 1
        return min(time_ms, int(spans[index, 1])) if index >= 0 else 0

    def longest_turn_ms(self, channel: int, start_ms: int, end_ms: int) -> int:
        """Return the length of the longest turn that starts in [start_ms, end_ms)."""
        starts, ends = self.speech_ms[channel].T
        return int((ends - starts)[(starts >= start_ms) & (starts < end_ms)].max(initial=0))

    def quiet_points_ms(self, channels: list[int], start_ms: int, end_ms: int) -> Ints:
        """Return the frame edges in [start_ms, end_ms] that have a quiet frame on each side."""
        first = max(1, -(-start_ms // FRAME_MS))
        quiet = np.logical_and.reduce(
            self.quiet[channels, first - 1 : max(0, end_ms) // FRAME_MS + 1]
        )
        return (first + np.flatnonzero(quiet[:-1] & quiet[1:])) * FRAME_MS

    def is_quiet_at(self, channel: int, time_ms: int) -> bool:
        return bool(self.quiet_points_ms([channel], time_ms, time_ms + FRAME_MS - 1).size)


def _heard_speech_ms(profile: AudioProfile, channel: int, settings: TurnSettings) -> Ints:
    if settings.turn_source == "rms":
        spans = runs(profile.own_levels[channel] >= settings.threshold) * FRAME_MS
        pad = settings.silero_speech_pad_ms
        return np.clip(spans + np.array([-pad, pad]), 0, int(1000 * profile.duration_s))
    spans = speech_spans(
        profile.probabilities[channel],
        profile.n_samples_16k,
        settings.silero_threshold,
        settings.silero_min_speech_ms,
        settings.silero_min_silence_ms,
        settings.silero_speech_pad_ms,
    )
    return spans // SAMPLES_PER_MS


def _words(recording: Recording, heard: Bools) -> Segments | None:
    try:
        return read_transcript(recording, heard)
    except InputError as error:
        raise InputError(f"{error}; mend it, or use --no-transcripts") from None


def load_layout(recording: Recording, settings: TurnSettings, cache_dir: str | None) -> TurnLayout:
    """Return a recording's turns, from its annotation or the source that the settings name."""
    found = load_speech(recording, VadSettings(), cache_dir)
    annotation, profile, warnings = found.annotation, found.profile, found.warnings
    if profile is None:
        assert annotation
        # The clips have channels, by which a doubt about who is who would pass unnoticed.
        names_by_channel(recording.given_speakers, annotation.speakers, annotation.has_channels)
        speech = [annotation.speech_ms(channel) for channel in (0, 1)]
        duration_ms, levels = annotation.duration_ms, None
        if not settings.transcripts:
            annotation = replace(annotation, texts=[""] * len(annotation.texts))
    else:
        duration_ms, levels = int(1000 * profile.duration_s), profile.levels
        speech = [_heard_speech_ms(profile, channel, settings) for channel in (0, 1)]
        heard = np.stack([fill(spans // FRAME_MS, levels.shape[1]) for spans in speech])
        annotation = _words(recording, heard) if settings.transcripts else None
        if settings.turn_source not in ("silero", "rms"):
            stated = (
                read_transcript(recording, heard)
                if settings.turn_source == "metadata"
                else read_sidecar_vad(recording)
            )
            if stated is None:
                raise InputError(
                    f"{' and '.join(recording.paths)} has no sidecar with the times that "
                    f"--turn-source {settings.turn_source} needs"
                )
            speech = [np.minimum(stated.speech_ms(channel), duration_ms) for channel in (0, 1)]
    first, second = (join_close(spans, settings.silero_merge_gap_ms) for spans in speech)
    quiet_scale = settings.threshold / TurnSettings.model_fields["threshold"].default
    return TurnLayout((first, second), duration_ms, annotation, levels, quiet_scale, warnings)


Site = Callable[[np.random.Generator], Edit | str]
"""Draws the amounts of one edit at a place, or gives the reason why that draw fails."""

ALONE_MS = 1000
NOT_CLEAN = "the turns are under 1 s or not spoken alone"
NOT_QUIET = "a cut would fall on a sound"


def draw_ms(rng: np.random.Generator, low_ms: int, high_ms: int) -> int:
    """Draw uniformly from whole frames, so that what follows an edit is framed as before."""
    low, high = -(-low_ms // FRAME_MS), high_ms // FRAME_MS
    return FRAME_MS * int(rng.integers(low, high, endpoint=True)) if low <= high else low_ms


def successions(
    layout: TurnLayout, same_speaker: bool
) -> Iterator[tuple[int, SpokenTurn, SpokenTurn]]:
    """Yield (index of the second, first, second) where one turn takes over from another.

    Turns that lie wholly inside the partner's, such as backchannels, take nothing over.
    """
    floor: list[tuple[int, SpokenTurn]] = []
    for index, turn in enumerate(layout.turns):
        if not floor or turn.end_ms > floor[-1][1].end_ms:
            floor.append((index, turn))
    for (_, first), (index, second) in pairwise(floor):
        if (first.channel == second.channel) == same_speaker:
            yield index, first, second


def is_clean(layout: TurnLayout, first: SpokenTurn, second: SpokenTurn) -> bool:
    """Tell whether each speaks alone for a second on its side of the transition.

    An overlap between the two turns themselves is for the caller to judge.
    """
    closing_ms, opening_ms = sorted((first.end_ms, second.start_ms))
    return (
        min(first.length_ms, second.length_ms) >= ALONE_MS
        and layout.is_silent(1 - first.channel, first.end_ms - ALONE_MS, closing_ms)
        and layout.is_silent(1 - second.channel, opening_ms, second.start_ms + ALONE_MS)
    )


def next_substantive(layout: TurnLayout, after_index: int, channel: int) -> SpokenTurn | None:
    """Return a channel's first substantive turn after `layout.turns[after_index]`, if any."""
    later = (layout.turns[index] for index in range(after_index + 1, len(layout.turns)))
    return next((turn for turn in later if turn.channel == channel and turn.is_substantive), None)


def quiet_middle_ms(layout: TurnLayout, start_ms: int, end_ms: int) -> int | None:
    """Return the point nearest a gap's middle at which both channels can be cut."""
    points = layout.quiet_points_ms([0, 1], start_ms, end_ms)
    return int(points[np.abs(2 * points - start_ms - end_ms).argmin()]) if points.size else None


def edges(name: str, turn: SpokenTurn, shift_ms: int = 0) -> dict[str, int]:
    """Return a turn's start and end, moved by `shift_ms`, as entries of `Edit.times_ms`."""
    return {f"{name}_start_ms": turn.start_ms + shift_ms, f"{name}_end_ms": turn.end_ms + shift_ms}


def roles(speaker: SpokenTurn, responder: SpokenTurn) -> dict[str, str]:
    """Return both turns' channels and words, as entries of `Edit.details`."""
    return {
        "speaker_channel": "ab"[speaker.channel],
        "responder_channel": "ab"[responder.channel],
        "speaker_text": speaker.text,
        "responder_text": responder.text,
    }
