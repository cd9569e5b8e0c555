"""A recording's profile: all that later stages need from its audio, measured in one pass."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.resample import resample_blocks, resampled_length
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import FRAME_HZ, clean, fill, lengths, runs
from turnnat_ray.vad.crosstalk import (
    Leak,
    Steps,
    find_echo,
    find_leak,
    is_one_signal,
    muting_gains,
    own_sound,
)
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE, WINDOW_SAMPLES, SileroStream, speech_spans
from turnnat_ray.voices.encoder import N_DIMENSIONS, edition
from turnnat_ray.voices.prints import cell_prints

MIN_OFFSET = 10 ** (-62 / 20)
"""Ordinary telephone lines have up to this much, and it counts as their noise."""


def offsets(samples: Floats, rate: int) -> Floats:
    """Return each channel's DC offset in a block, ignoring the zeros of padding and redactions."""
    n_frame = rate // FRAME_HZ
    frames = samples[:, : samples.shape[1] // n_frame * n_frame].reshape(2, -1, n_frame)
    found = [means[means != 0] for means in np.einsum("cfs->cf", frames) / n_frame]
    # The means of a few frames of speech are no offset.
    return np.array([np.median(own) if len(own) >= FRAME_HZ else 0 for own in found], np.float32)


def centred(samples: Floats, rate: int, before: Floats) -> tuple[Floats, Floats]:
    """Return a block without its DC offsets, and the offsets. A short one reuses `before`."""
    found = offsets(samples, rate)
    found = np.where(found == 0, before, found)
    result = samples - found[:, None]
    for own, original in zip(result, samples, strict=True):
        zeros = runs(original == 0)
        own[fill(zeros[lengths(zeros) >= rate // FRAME_HZ], len(own))] = 0
    return result, found


FRAME_SAMPLES = SAMPLE_RATE // FRAME_HZ
# A multiple of the window, the frame and the cell. Being fixed, it also keeps results independent
# of how the decoder cuts the stream.
BLOCK_SAMPLES = 1000 * WINDOW_SAMPLES


@dataclass(frozen=True)
class AudioProfile:
    """All that is kept of a recording's audio after its one decoding."""

    probabilities: Floats
    """Silero's speech probability per 32 ms, [2, windows]."""
    levels: Floats
    """RMS per 20 ms at 16 kHz, [2, frames]; the last frame is zero-padded."""
    sample_rate: int
    n_samples: int
    warnings: tuple[str, ...] = ()
    encoding: str = ""
    n_channels: int = 2
    """How many channels the files have. Two of them were measured."""
    leaks: tuple[Leak | None, Leak | None] = (None, None)
    """For each channel, the leak into it from the other."""
    is_one_signal: bool = False
    leaks_are_suppressed: bool = False
    """Whether the probabilities were measured with the leaks muted. The levels never are."""
    doubts: tuple[str, ...] = ()
    """Why the decoded timing cannot be trusted."""
    leak_steps: tuple[Steps, Steps] = ((), ())
    """For each leak whose delay changes during the call."""
    has_offset: bool | None = None
    """Whether the samples may have a DC offset that matters. None in an entry of 0.1.0."""
    is_centred: bool = False
    """Whether the offset was taken out before all else was measured."""
    prints: Floats = field(default_factory=lambda: np.zeros((2, 0, N_DIMENSIONS), np.float32))
    """The voice print of each 160 ms, [2, cells, dimensions]; zero where nobody speaks."""
    prints_edition: str = ""
    """Blank in an entry of an earlier release, which has no prints."""

    @property
    def own_levels(self) -> Floats:
        """The levels, with zero where a suppressed leak is all there is."""
        if not self.leaks_are_suppressed:
            return self.levels
        return self.levels * own_sound(self.levels, self.leaks, self.leak_steps)

    @property
    def is_mono(self) -> bool:
        return self.n_channels == 1 or self.is_one_signal

    @property
    def duration_s(self) -> float:
        return self.n_samples / self.sample_rate

    @property
    def n_samples_16k(self) -> int:
        return resampled_length(self.n_samples, self.sample_rate, SAMPLE_RATE)


def _in_fixed_blocks(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yield blocks of `BLOCK_SAMPLES`. They share one buffer, so each overwrites the last."""
    fixed, n_filled = np.empty((2, BLOCK_SAMPLES), np.float32), 0
    for block in blocks:
        while n_taken := min(block.shape[1], BLOCK_SAMPLES - n_filled):
            fixed[:, n_filled : n_filled + n_taken], block = block[:, :n_taken], block[:, n_taken:]
            if (n_filled := n_filled + n_taken) == BLOCK_SAMPLES:
                yield fixed
                n_filled = 0
    if n_filled:
        yield fixed[:, :n_filled]


def _levels(block: Floats) -> Floats:
    if n_missing := -block.shape[1] % FRAME_SAMPLES:
        block = np.pad(block, ((0, 0), (0, n_missing)))
    frames = block.reshape(2, -1, FRAME_SAMPLES)
    levels: Floats = np.sqrt(np.einsum("cfs,cfs->cf", frames, frames) / FRAME_SAMPLES)
    return levels


def _centred(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    found = np.zeros(2, np.float32)
    for block in blocks:
        without, found = centred(block, rate, found)
        yield without


def _heard_blocks(blocks: Iterable[Floats], rate: int, is_centred: bool) -> Iterator[Floats]:
    # An offset goes first, since resampling would turn some of it into a tone.
    taken = _centred(blocks, rate) if is_centred else blocks
    return _in_fixed_blocks(resample_blocks(taken, rate, SAMPLE_RATE))


MIN_PRINT_PROBABILITY = 0.3
"""Only the windows that may be speech enter a voice print."""


def _prints(block: Floats, probabilities: Floats) -> Floats:
    return cell_prints(block, probabilities >= MIN_PRINT_PROBABILITY, WINDOW_SAMPLES)


def measure(source: AudioSource, is_centred: bool = False) -> AudioProfile:
    """Decode the audio once, in blocks, so that memory does not grow with its length."""
    silero = SileroStream()
    probabilities, levels, prints, n_samples, has_offset = [], [], [], 0, False
    with open_audio(source) as audio:

        def counted() -> Iterator[Floats]:
            nonlocal n_samples
            for block in audio.blocks():
                n_samples += block.shape[1]
                yield block

        for block in _heard_blocks(counted(), audio.sample_rate, is_centred):
            levels.append(_levels(block))
            if not np.isfinite(levels[-1]).all():
                raise InputError(f"{source.name} holds samples that are NaN or infinite")
            has_offset |= bool(np.abs(offsets(block, SAMPLE_RATE)).max() >= MIN_OFFSET)
            probabilities.append(silero.push(block))
            prints.append(_prints(block, probabilities[-1]))
    if not n_samples:
        raise InputError(f"{source.name} holds no audio")
    profile = AudioProfile(
        np.concatenate(probabilities, axis=1),
        np.concatenate(levels, axis=1),
        audio.sample_rate,
        n_samples,
        tuple(audio.warnings),
        audio.encoding,
        audio.n_channels,
        doubts=tuple(audio.doubts),
        has_offset=has_offset,
        is_centred=is_centred,
        prints=np.concatenate(prints, axis=1),
        prints_edition=edition(),
    )
    return profile if audio.is_mono else with_crosstalk(profile)


def decoded_again(source: AudioSource, profile: AudioProfile) -> Iterator[Floats]:
    """Yield the blocks of `BLOCK_SAMPLES` at 16 kHz that a profile was measured on."""
    with open_audio(source) as audio:
        yield from _heard_blocks(audio.blocks(), audio.sample_rate, profile.is_centred)


def with_prints(source: AudioSource, profile: AudioProfile) -> AudioProfile:
    """Decode the audio again, to add today's voice prints to a stored profile."""
    n_windows = BLOCK_SAMPLES // WINDOW_SAMPLES
    prints = [
        _prints(block, profile.probabilities[:, start : start + n_windows])
        for start, block in zip(count(0, n_windows), decoded_again(source, profile))
    ]
    return replace(profile, prints=np.concatenate(prints, axis=1), prints_edition=edition())


def _regrid(values: NDArray[Any], n_own: int, n_new: int, n_steps: int) -> NDArray[Any]:
    """Return, for `n_steps` steps of `n_new` samples, the value at the middle of each."""
    middles = np.arange(n_steps) * n_new + n_new // 2
    return values[:, np.minimum(middles // n_own, values.shape[1] - 1)]


def frame_probabilities(profile: AudioProfile) -> Floats:
    """Return Silero's probabilities for the frames of the levels."""
    return _regrid(profile.probabilities, WINDOW_SAMPLES, FRAME_SAMPLES, profile.levels.shape[1])


def _with_echoes(
    profile: AudioProfile, speaks: Bools, steady: Sequence[Leak | None]
) -> AudioProfile:
    """Add the echoes. A `steady` leak is measured more finely, so it stays unless its delay
    changes.
    """
    levels, found = profile.levels, []
    for c in (0, 1):
        leak, steps = find_echo(levels[c], levels[1 - c], speaks[1 - c]) or (None, ())
        found.append((leak, steps) if len(steps) > 1 else (steady[c] or leak, ()))
    leaks, leak_steps = zip(*found, strict=True)
    return replace(profile, leaks=leaks, leak_steps=leak_steps)


def with_crosstalk(profile: AudioProfile) -> AudioProfile:
    """Return the profile with what its levels show of either channel in the other."""
    levels, speaks = profile.levels, frame_probabilities(profile) > 0.5
    steady = [find_leak(levels[c], levels[1 - c], speaks[1 - c]) for c in (0, 1)]
    if is_one_signal(levels, speaks, steady):
        return replace(profile, is_one_signal=True)
    found = _with_echoes(profile, speaks, steady)
    if not any(found.leaks):
        return found
    # The echo of one channel is not the other's speech, and hides an echo that runs the other way.
    return _with_echoes(profile, speaks & own_sound(levels, found.leaks, found.leak_steps), steady)


def measure_without_leaks(source: AudioSource, profile: AudioProfile) -> AudioProfile:
    """Measure the speech probabilities again, with the leaks muted.

    Masking the first result would not do: with a leak beside it, Silero takes a cough or a
    keystroke for speech.
    """
    silero, parts = SileroStream(), []
    gains = muting_gains(profile.levels, profile.leaks, profile.leak_steps)
    n_block = BLOCK_SAMPLES // FRAME_SAMPLES
    for start, block in zip(count(0, n_block), decoded_again(source, profile)):
        own = gains[:, start : start + n_block]
        parts.append(silero.push(block * own.repeat(FRAME_SAMPLES, axis=1)[:, : len(block[0])]))
    probabilities = np.concatenate(parts, axis=1)
    kept = own_sound(profile.levels, profile.leaks, profile.leak_steps)
    probabilities *= _regrid(kept, FRAME_SAMPLES, WINDOW_SAMPLES, probabilities.shape[1])
    return replace(profile, probabilities=probabilities, leaks_are_suppressed=True)


def raw_activity(profile: AudioProfile, settings: VadSettings) -> Bools:
    """Return [2, frames] activity from Silero or from levels, before any cleaning."""
    if settings.vad_source == "rms":
        return profile.own_levels >= settings.rms_threshold
    n_samples = profile.n_samples_16k
    spans = [
        speech_spans(
            probabilities,
            n_samples,
            settings.silero_threshold,
            settings.silero_min_speech_ms,
            settings.silero_min_silence_ms,
        )
        for probabilities in profile.probabilities
    ]
    return np.stack([fill(own // FRAME_SAMPLES, n_samples // FRAME_SAMPLES) for own in spans])


def cleaned(raw: Bools, settings: VadSettings) -> Bools:
    """Return activity without the speech and silences that the settings call too short."""
    return clean(raw, settings.clean_min_speech_ms, settings.clean_min_silence_ms)
