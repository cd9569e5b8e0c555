"""MP3, Ogg, MP4 and WebM, decoded by FFmpeg and laid on the file's own clock.

WebRTC recorders write no packets during silence, so counting samples would lose the pauses.
"""

import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import av
import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.files import ByteRange
from turnnat_ray.errors import InputError

# Timestamps jitter by less than this, and one lost packet moves them by more.
JITTER_S = 0.015
ROUNDING_S = 0.002
MAX_OVERLAP_S = 1.0
# A first timestamp below this is the codec's delay; above the other, an arbitrary clock.
CODEC_DELAY_S, MAX_LATE_START_S = 0.1, 600
# Decoded before a sought position, so that the codec's state has settled.
RUN_UP_S = 2
MAX_SKIP_S = 10


class _Frame(NamedTuple):
    start: int
    samples: Floats

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)


class FfmpegDecoder(Decoder):
    """Decodes one audio track of a container through PyAV."""

    def __init__(self, stream: BinaryIO, name: str, demuxer: str, track: int) -> None:
        self.name, self._demuxer, self._track = name, demuxer, track
        self._stream, self._n_bytes = stream, stream.seek(0, io.SEEK_END)
        self._n_filled = self._n_damaged = 0
        with self._translating_errors():
            self._container = self._open()
            tracks = self._container.streams.audio
            self.n_tracks = len(tracks)
            if not tracks or (first := next(self._decoded(), None)) is None:
                raise InputError(f"{name} holds no audio that can be decoded")
        own, rate = tracks[track], first.sample_rate
        stated_s = None
        if own.duration and own.time_base:
            stated_s = float(own.duration * own.time_base)
        elif self._container.duration and len(self._container.streams) == 1:
            stated_s = self._container.duration / av.time_base
        encoding = f"{demuxer.replace('mov', 'mp4')} {own.codec_context.codec.canonical_name}"
        super().__init__(name, encoding, rate, first.layout.nb_channels, stated_s)

        first_start = self._stamped_start(first) or 0
        self._starts_at_s = first_start / rate
        # Tracks of one call share a clock, so one that starts late starts with silence.
        self._origin = 0 if CODEC_DELAY_S < self._starts_at_s < MAX_LATE_START_S else first_start
        self._first_stop = first_start + first.samples - self._origin
        if self._starts_at_s < MAX_LATE_START_S:
            self.require_within_limit(stated_s or 0)
        else:
            self.stated_s = None
        self._kept: deque[_Frame] = deque()
        self._rewind()

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise InputError(
                f"{self.name} cannot be decoded ({error.strerror}); it may be damaged or unfinished"
            ) from None

    def _open(self) -> av.container.InputContainer:
        return av.open(
            ByteRange(self._stream, 0, self._n_bytes),
            "r",
            format=self._demuxer,
            # No protocol is allowed, so nothing but this stream can be opened.
            container_options={"protocol_whitelist": "none"},
            metadata_errors="ignore",
        )

    def _decoded(self) -> Iterator[av.AudioFrame]:
        for packet in self._container.demux(self._container.streams.audio[self._track]):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self._n_damaged += 1

    def _stamped_start(self, frame: av.AudioFrame) -> int | None:
        if frame.time is None:
            return None
        start = round(frame.time * self.sample_rate)
        if self.encoding == "ogg vorbis" and frame.duration > 0:
            # Where the block size changes, only the frame's end is stamped truly.
            start += min(0, frame.duration - frame.samples)
        return start

    def _on_grid(self, start: int, n_frame: int) -> int:
        """Undo Matroska's rounding to milliseconds: whole frames follow the first one."""
        nearest = self._first_stop + round((start - self._first_stop) / n_frame) * n_frame
        is_rounded = abs(nearest - start) <= ROUNDING_S * self.sample_rate
        return nearest if self._demuxer == "matroska" and is_rounded else start

    def _placed(self, n_skipped: int = 0) -> Iterator[_Frame]:
        """Yield frames in order, each after the last unless its timestamp clearly differs."""
        to_float, rate = av.AudioResampler(format="fltp"), self.sample_rate
        position = None
        for frame in islice(self._decoded(), n_skipped, None):
            if (frame.sample_rate, frame.layout.nb_channels) != (rate, self.n_channels):
                raise InputError(
                    f"{self.name} changes its sample rate or channels part-way; convert it to WAV"
                )
            stamp = self._stamped_start(frame)
            start = (position or 0) if stamp is None else stamp - self._origin
            if position is None:
                start = self._on_grid(start, frame.samples)
            elif abs(start - position) <= JITTER_S * rate:
                start = position
            elif position - start > MAX_OVERLAP_S * rate:
                raise InputError(
                    f"{self.name}: its clock jumps back at {position / rate:.1f} s, as when files "
                    "are joined; convert it to WAV"
                )
            else:
                start = self._on_grid(start, frame.samples)
                self._n_filled += max(0, start - position)
            position = start + frame.samples
            self.require_within_limit(position / rate)
            for converted in [frame] if frame.format.name == "fltp" else to_float.resample(frame):
                yield _Frame(start, np.asarray(converted.to_ndarray(), np.float32).T)

    def _rewind(self) -> None:
        # Seeking to zero would not restore what the codec skips at the start.
        with self._translating_errors():
            self._container.close()
            self._container = self._open()
        self._frames, self._kept_from, self._n_damaged, self._n_filled = self._placed(), 0, 0, 0
        self._kept.clear()

    def _seek(self, start: int) -> None:
        """Go to well before `start`. A seek can land late, so it is checked."""
        track, run_up = self._container.streams.audio[self._track], RUN_UP_S * self.sample_rate
        while (target := start - run_up) > 0 and track.time_base:
            time_s = (target + self._origin) / self.sample_rate
            try:
                self._container.seek(int(time_s / track.time_base), stream=track)
            except av.PermissionError:  # FFmpeg's -1: nothing is found there.
                break
            # The codec may trim the first frame as if it began the file.
            frames = self._placed(n_skipped=1)
            first = next(frames, None)
            if first and first.start <= start - RUN_UP_S * self.sample_rate // 2:
                self._frames = chain([first], frames)
                self._kept.clear()
                return
            run_up *= 4
        self._rewind()

    def read(self, start: int, stop: int) -> Floats:
        kept = self._kept
        with self._translating_errors():
            reached = kept[-1].stop if kept else 0
            if not self._kept_from <= start <= reached + MAX_SKIP_S * self.sample_rate:
                self._seek(start)
            self._kept_from = start
            while not kept or kept[-1].stop < stop:
                if (frame := next(self._frames, None)) is None:
                    break
                kept.append(frame)
                while len(kept) > 1 and kept[0].stop <= start:
                    kept.popleft()
        stop = min(stop, kept[-1].stop if kept else 0)
        samples = np.zeros((self.n_channels, max(0, stop - start)), np.float32).T
        for frame in kept:
            first, last = max(start, frame.start), min(stop, frame.stop)
            if first < last:
                part = frame.samples[first - frame.start : last - frame.start]
                samples[first - start : last - start] = part
        return samples

    def warnings(self) -> list[str]:
        found = []
        if self._starts_at_s > CODEC_DELAY_S:
            mended = "that was ignored" if self._origin else "silence was put before it"
            found.append(f"the audio's clock starts at {self._starts_at_s:.2f} s, and {mended}")
        if self._n_filled:
            filled_s = self._n_filled / self.sample_rate
            found.append(f"{filled_s:.2f} s without packets were filled with silence")
        if self._n_damaged:
            found.append(f"{self._n_damaged} damaged packet(s) were skipped")
        return found

    def close(self) -> None:
        self._container.close()
