"""A conversation's audio as two aligned channels, whatever files hold it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decode import Decoder, open_decoder
from turnnat_ray.errors import InputError

BLOCK_S = 16


@dataclass(frozen=True, slots=True)
class AudioSource:
    """Where the audio is: one two-channel file, or one file per speaker."""

    paths: tuple[str, ...]
    channels: tuple[int, ...] | None = None
    allow_mono: bool = False


class ConversationAudio:
    """Open audio. Samples are float32 [2, n], at `sample_rate`, with no gain change."""

    def __init__(self, source: AudioSource, decoders: list[Decoder]) -> None:
        self._decoders = decoders
        self.sample_rate = decoders[0].sample_rate
        self.warnings: list[str] = []
        if len(decoders) == 1:
            self._channels = self._pick_channels(source, decoders[0].n_channels)
        elif decoders[1].sample_rate != self.sample_rate:
            raise InputError(f"{' and '.join(source.paths)} have different sample rates")

    def _pick_channels(self, source: AudioSource, n_channels: int) -> list[int]:
        path = source.paths[0]
        if source.channels:
            if max(source.channels) >= n_channels:
                raise InputError(
                    f"{path} has {n_channels} channel(s), so no channel {max(source.channels)}"
                )
            return list(source.channels)
        if n_channels > 2:
            raise InputError(f"{path} has {n_channels} channels; pick two with --channels I,J")
        if n_channels == 2:
            return [0, 1]
        if not source.allow_mono:
            raise InputError(
                f"{path} is mono, and turn-taking needs one speaker per channel "
                "(--allow-mono doubles the channel)"
            )
        self.warnings.append("mono audio was doubled, so all speech counts as overlap")
        return [0, 0]

    def read(self, start: int, stop: int) -> Floats:
        """Return samples [start, stop), fewer where the recording ends first."""
        parts = [decoder.read(start, stop) for decoder in self._decoders]
        if len(parts) == 1:
            return parts[0].T[self._channels]
        samples = np.zeros((2, max(len(part) for part in parts)), np.float32)
        for channel, part in enumerate(parts):
            samples[channel, : len(part)] = part[:, 0]
        return samples

    def blocks(self) -> Iterator[Floats]:
        """Yield the whole recording in order, a few seconds at a time."""
        n_block, start = BLOCK_S * self.sample_rate, 0
        while (block := self.read(start, start + n_block)).size:
            yield block
            start += n_block


@contextmanager
def open_audio(source: AudioSource) -> Iterator[ConversationAudio]:
    with ExitStack() as stack:
        decoders = [stack.enter_context(open_decoder(path)) for path in source.paths]
        yield ConversationAudio(source, decoders)
