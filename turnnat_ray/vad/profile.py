"""A recording's profile: all that later stages need from its audio, measured in one pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample_blocks, resampled_length
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.errors import InputError
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.vad.weights import SAMPLE_RATE, WINDOW_SAMPLES

FRAME_SAMPLES = SAMPLE_RATE // FRAME_HZ
# A multiple of both the window and the frame. Being fixed, it also keeps results independent
# of how the decoder cuts the stream.
BLOCK_SAMPLES = 1000 * WINDOW_SAMPLES


@dataclass(frozen=True)
class Profile:
    probabilities: Floats
    """Silero's speech probability per 32 ms, [2, windows]."""
    levels: Floats
    """RMS per 20 ms at 16 kHz, [2, frames]; the last frame is zero-padded."""
    sample_rate: int
    n_samples: int
    warnings: tuple[str, ...] = ()

    @property
    def duration_s(self) -> float:
        return self.n_samples / self.sample_rate

    @property
    def n_samples_16k(self) -> int:
        return resampled_length(self.n_samples, self.sample_rate, SAMPLE_RATE)


def _in_fixed_blocks(blocks: Iterable[Floats]) -> Iterator[Floats]:
    pending = np.zeros((2, 0), np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block], axis=1)
        while pending.shape[1] >= BLOCK_SAMPLES:
            yield pending[:, :BLOCK_SAMPLES]
            pending = pending[:, BLOCK_SAMPLES:]
    if pending.size:
        yield pending


def _levels(block: Floats) -> Floats:
    if n_missing := -block.shape[1] % FRAME_SAMPLES:
        block = np.pad(block, ((0, 0), (0, n_missing)))
    frames = block.reshape(2, -1, FRAME_SAMPLES)
    levels: Floats = np.sqrt(np.einsum("cfs,cfs->cf", frames, frames) / FRAME_SAMPLES)
    return levels


def measure(source: AudioSource) -> Profile:
    """Decode the audio once, in blocks, so that memory does not grow with its length."""
    from turnnat_ray.vad.silero import SileroStream

    silero = SileroStream()
    probabilities, levels, n_samples = [], [], 0
    with open_audio(source) as audio:

        def counted() -> Iterator[Floats]:
            nonlocal n_samples
            for block in audio.blocks():
                n_samples += block.shape[1]
                yield block

        for block in _in_fixed_blocks(resample_blocks(counted(), audio.sample_rate, SAMPLE_RATE)):
            levels.append(_levels(block))
            if not np.isfinite(levels[-1]).all():
                raise InputError(f"{source.paths[0]} holds samples that are NaN or infinite")
            probabilities.append(silero.push(block))
    if not n_samples:
        raise InputError(f"{source.paths[0]} holds no audio")
    return Profile(
        np.concatenate(probabilities, axis=1),
        np.concatenate(levels, axis=1),
        audio.sample_rate,
        n_samples,
        tuple(audio.warnings),
    )
