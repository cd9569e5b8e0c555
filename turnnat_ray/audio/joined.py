"""A file of joined chunks, read as one track."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decoder import TIMING_TOLERANCE_S, Decoder
from turnnat_ray.errors import InputError

MEASURED_AT_ONCE = 1 << 20
FRAME_SAMPLES = 1024
# LAME's delay and half a frame of padding, where no header says to drop them.
MP3_SLACK_SAMPLES = 1105 + 288
REMEDY = "record the call as one file, or place the chunks by their own start times"


class _Chunk(NamedTuple):
    start: int
    stop: int
    clock_stop_s: float
    restarts: bool
    """Its clock does not go on from the chunk before, so the time between them is unknown."""


def _n_samples(decoder: Decoder) -> int:
    n_samples = round((decoder.stated_s or 0) * decoder.sample_rate)
    # These state their length to the sample, and FFmpeg may end them a frame early or late.
    n_slack = FRAME_SAMPLES if decoder.encoding.startswith(("ogg vorbis", "mp4")) else 0
    first, last = max(0, n_samples - 1 - n_slack), n_samples + 1 + n_slack
    if n_samples and 0 < len(decoder.read(first, last)) < last - first:
        return n_samples
    n_samples = 0
    while n_read := len(decoder.read(n_samples, n_samples + MEASURED_AT_ONCE)):
        n_samples += n_read
    return n_samples


class JoinedDecoder(Decoder):
    """Decodes each chunk as the file that it was, so that no header or codec delay is heard."""

    def __init__(self, name: str, open_chunk: Callable[[int], Decoder], n_chunks: int) -> None:
        self._open_chunk, self._n_chunks = open_chunk, n_chunks
        self._index, self._open = 0, open_chunk(0)
        first = self._open
        if first.n_tracks > 1:
            first.close()
            raise InputError(f"{name} joins chunks that have several tracks; {REMEDY}")
        super().__init__(name, first.encoding, first.sample_rate, first.n_channels, None)
        self.clock_s = first.clock_s
        self._chunks: list[_Chunk] = []
        """Those measured so far."""
        self._found: dict[int, tuple[list[str], list[str], float]] = {}
        """Each chunk's warnings, doubts and seconds filled."""
        self._cut_s = 0.0
        self._keeps_delay = False

    def _measure_next(self) -> None:
        index, rate = len(self._chunks), self.sample_rate
        with closing(self._open_chunk(index)) as decoder:
            if (decoder.sample_rate, decoder.n_channels) != (rate, self.n_channels):
                raise InputError(
                    f"{self.name} joins chunks that differ in sample rate or channels; "
                    "convert the chunks to one format before joining them"
                )
            n_samples = _n_samples(decoder)
        start, restarts = 0, False
        if self._chunks:
            last = self._chunks[-1]
            # Some recorders repeat the header, and let the clock run on.
            pause_s = decoder.clock_s - last.clock_stop_s
            restarts = decoder.clock_s <= TIMING_TOLERANCE_S or pause_s < -TIMING_TOLERANCE_S
            start = last.stop if restarts else max(last.start, last.stop + round(pause_s * rate))
        self.require_within_limit((start + n_samples) / rate)
        clock_stop_s = decoder.clock_s + n_samples / rate
        self._chunks.append(_Chunk(start, start + n_samples, clock_stop_s, restarts))
        self._keeps_delay |= decoder.encoding == "mp3 mp3" and not decoder.n_trimmed
        # The first header may speak for the whole file, and nothing follows the last chunk.
        if 0 < index < self._n_chunks - 1 and restarts:
            self._cut_s = max(self._cut_s, (decoder.stated_s or 0) - n_samples / rate)

    def read(self, start: int, stop: int) -> Floats:
        chunks = self._chunks
        while len(chunks) < self._n_chunks and (not chunks or chunks[-1].stop < stop):
            self._measure_next()
        stop = min(stop, chunks[-1].stop)
        samples = np.zeros((max(0, stop - start), self.n_channels), np.float32)
        for index, chunk in enumerate(chunks):
            if (first := max(start, chunk.start)) < (last := min(stop, chunk.stop)):
                if index != self._index:
                    self._open.close()
                    self._index, self._open = index, self._open_chunk(index)
                part = self._open.read(first - chunk.start, last - chunk.start)
                samples[first - start :][: len(part)] = part
                self._found[index] = self._open.warnings(), self._open.doubts(), self._open.filled_s
        return samples

    @property
    def has_untimed_joins(self) -> bool:
        return any(chunk.restarts for chunk in self._chunks)

    def warnings(self) -> list[str]:
        how = "were placed by their timestamps"
        if self.has_untimed_joins:
            how = "were read end to end, as any time between them is not recorded"
        own = [warning for warnings, _, _ in self._found.values() for warning in warnings]
        return [f"{self._n_chunks} joined chunks, each with its own header, {how}", *own]

    def doubts(self) -> list[str]:
        found = [doubt for _, doubts, _ in self._found.values() for doubt in doubts][:1]
        if not self.has_untimed_joins:
            return found
        if any(filled_s > TIMING_TOLERANCE_S for _, _, filled_s in self._found.values()):
            found.append(
                f"the joined chunks have no packets in silence, so any at a join is lost; {REMEDY}"
            )
        if self._cut_s > TIMING_TOLERANCE_S:
            found.append(
                f"a joined chunk lacks {self._cut_s:.2f} s of what its header states; {REMEDY}"
            )
        slack_s = MP3_SLACK_SAMPLES / self.sample_rate
        if self._keeps_delay and slack_s > TIMING_TOLERANCE_S:
            found.append(
                "the joined MP3 chunks do not state their encoder's delay, which adds about "
                f"{slack_s:.2f} s at each join; {REMEDY}"
            )
        return found

    def close(self) -> None:
        self._open.close()
