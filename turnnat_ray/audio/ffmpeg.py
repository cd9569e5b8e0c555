"""Decoding MP3, Ogg, MP4 and WebM with FFmpeg, with each sample at its timestamp.

WebRTC recorders write no packets during silence, so counting samples would lose the pauses.
"""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from typing import BinaryIO, NamedTuple, TypeAlias

import av
import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decoder import JITTER_S, TIMING_TOLERANCE_S, Decoder
from turnnat_ray.audio.files import ByteRange
from turnnat_ray.errors import InputError

Packet: TypeAlias = "av.Packet[av.AudioStream]"

MAX_MISPLACED_S = 0.2
"""A shorter gap moves only the speech of its own page, and by less than any fault lasts."""


class OggGaps:
    """Finds the stretches without packets in one Opus or Vorbis track.

    An Ogg page may last longer than its packets do, and does not record which of them came before
    the gap. A gap can thus be placed only if its page has one packet. The others are counted.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._unplaced_s: dict[int | None, float] = {}
        """By the page's offset, as a page may be read twice."""

    def _stamped_end(self, page_offset: int, track: av.AudioStream) -> int:
        self._stream.seek(page_offset + 6)
        granule = int.from_bytes(self._stream.read(8), "little", signed=True)
        header = track.codec_context.extradata or b""
        n_pre_skip = int.from_bytes(header[10:12], "little") if header[:4] == b"Opus" else 0
        return granule - n_pre_skip

    def placed(self, packets: Iterable[Packet], track: av.AudioStream) -> Iterator[Packet]:
        """Yield the packets with corrected timestamps, each once the next page has been read."""
        tick_s = float(track.time_base or 0)
        page: list[Packet] = []
        for _, group in groupby(packets, lambda packet: packet.pos):
            following = list(group)
            # FFmpeg starts a page where the one before ended, whatever it does with the rest.
            end = following[0].pts
            if not following[0].size and page and page[0].pos is not None:  # The file's end.
                end = self._stamped_end(page[0].pos, track)
            if page and page[0].pts is not None and end is not None:
                n_held = sum(packet.duration or 0 for packet in page)
                n_missing = end - page[0].pts - n_held
                if n_missing * tick_s > TIMING_TOLERANCE_S:
                    if len(page) == 1:
                        page[0].pts = page[0].dts = page[0].pts + n_missing
                    elif n_held * tick_s > TIMING_TOLERANCE_S:
                        self._unplaced_s[page[0].pos] = n_missing * tick_s
            yield from page
            page = following
        yield from page

    def doubts(self) -> list[str]:
        if max(gaps_s := self._unplaced_s.values(), default=0) <= MAX_MISPLACED_S:
            return []
        return [
            f"{sum(gaps_s):.2f} s without packets lie somewhere inside {len(gaps_s)} long Ogg "
            f"page(s), so speech may be up to {max(gaps_s):.2f} s off, and converting the file "
            "cannot mend that; record with packets in silence (no DTX), with one packet to a "
            "page, or to WebM"
        ]


ROUNDING_S = 0.002
MAX_OVERLAP_S = 1.0
# Decoded before a sought position, so that the codec's state has settled.
RUN_UP_S = 2
MAX_SKIP_S = 10
MAX_RUN_S = 1
N_GUESSING_PACKETS = 3000


class _Run(NamedTuple):
    """Samples with no gap between them."""

    start: int
    samples: Floats

    @property
    def stop(self) -> int:
        return self.start + len(self.samples)


def _n_to_trim(packet: Packet) -> int:
    return int.from_bytes(bytes(packet.get_sidedata("skip_samples"))[:4], "little")


class FfmpegDecoder(Decoder):
    """Decodes one audio track of a container through PyAV."""

    def __init__(self, stream: BinaryIO, name: str, demuxer: str, track: int) -> None:
        self.name, self._demuxer, self._track = name, demuxer, track
        self._stream, self._n_bytes = stream, stream.seek(0, io.SEEK_END)
        self._n_filled = self._n_damaged = 0
        self._ogg_gaps = OggGaps(stream)
        with self._translating_errors():
            self._container = self._open()
            tracks = self._container.streams.audio
            self.n_tracks = len(tracks)
            packets = self._packets() if tracks else iter(())
            opening = list(islice(packets, 1))
            self.n_trimmed = sum(map(_n_to_trim, opening))
            if (first := next(self._decoded(chain(opening, packets)), None)) is None:
                raise InputError(f"{name} holds no audio that can be decoded")
        own, rate = tracks[track], first.sample_rate
        stated_s = None
        # Matroska states one length, which FFmpeg may hand to a track that ends earlier.
        if own.duration and own.time_base and demuxer != "matroska":
            stated_s = float(own.duration * own.time_base)
        elif self._container.duration and len(self._container.streams) == 1:
            stated_s = self._container.duration / av.time_base
        if demuxer in ("aac", "mp3") and not self.n_trimmed:
            stated_s = None  # No header states it, and FFmpeg guesses from the first bit rate.
        encoding = f"{demuxer.replace('mov', 'mp4')} {own.codec_context.codec.canonical_name}"
        super().__init__(name, encoding, rate, first.layout.nb_channels, stated_s)

        self._origin, self._first_stop = self._stamped_start(first) or 0, first.samples
        # MP3 and some MP4 count the codec's delay, which is dropped, into the first timestamp.
        if self._origin > self.n_trimmed + ROUNDING_S * rate:
            self.clock_s = self._origin / rate
        # Some containers count their length from zero, and none is trusted to say which.
        if self.clock_s > TIMING_TOLERANCE_S and stated_s:
            self.stated_s = stated_s - self.clock_s if stated_s > self.clock_s else None
        self.require_within_limit(self.stated_s or 0)
        self._kept: deque[_Run] = deque()
        self._n_samples: int | None = None
        """Known once the end has been reached."""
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

    def _packets(self) -> Iterator[Packet]:
        track = self._container.streams.audio[self._track]
        packets = self._container.demux(track)
        if self._demuxer == "ogg" and track.codec.canonical_name in ("opus", "vorbis"):
            return self._ogg_gaps.placed(packets, track)
        return packets

    def _decoded(self, packets: Iterator[Packet]) -> Iterator[av.AudioFrame]:
        for packet in packets:
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                self._n_damaged += 1

    def _stamped_start(self, frame: av.AudioFrame) -> int | None:
        if (time_s := frame.time) is None:
            return None
        start = round(time_s * self.sample_rate)
        if self.encoding == "ogg vorbis" and frame.duration > 0:
            # Where the block size changes, only the frame's end is stamped truly.
            start += min(0, frame.duration - frame.samples)
        return start

    def _on_grid(self, start: int, n_frame: int) -> int:
        """Undo Matroska's rounding to milliseconds: whole frames follow the first one."""
        nearest = self._first_stop + round((start - self._first_stop) / n_frame) * n_frame
        is_rounded = abs(nearest - start) <= ROUNDING_S * self.sample_rate
        return nearest if self._demuxer == "matroska" and is_rounded else start

    def _start_of_run(self, frame: av.AudioFrame, stamp: int | None, position: int | None) -> int:
        """Place a frame after the last, which ended at `position`, unless its stamp differs."""
        rate = self.sample_rate
        if (frame.sample_rate, frame.layout.nb_channels) != (rate, self.n_channels):
            raise InputError(
                f"{self.name} changes its sample rate or channels part-way; convert it to WAV"
            )
        if position is not None and self._follows(stamp, position):
            return position
        start = 0 if stamp is None else stamp - self._origin
        if position is not None and position - start > MAX_OVERLAP_S * rate:
            raise InputError(
                f"{self.name}: its clock jumps back at {position / rate:.1f} s, as when files "
                "are joined; if no time was lost there, count its samples instead with "
                "`ffmpeg -i IN -af asetpts=N/SR/TB OUT.wav`"
            )
        start = self._on_grid(start, frame.samples)
        self._n_filled += 0 if position is None else max(0, start - position)
        return start

    def _follows(self, stamp: int | None, position: int) -> bool:
        return stamp is None or abs(stamp - self._origin - position) <= JITTER_S * self.sample_rate

    def _joined_frames(self, n_skipped: int) -> Iterator[tuple[int, av.AudioFifo]]:
        """Join frames that follow one another: handling each would cost more than decoding it."""
        run, start, position, n_most = av.AudioFifo(), 0, None, MAX_RUN_S * self.sample_rate
        for frame in islice(self._decoded(self._packets()), n_skipped, None):
            stamp, frame.pts = self._stamped_start(frame), None
            if position is not None and run.samples < n_most and self._follows(stamp, position):
                try:
                    run.write(frame)
                    position += frame.samples
                    continue
                except ValueError:  # Its format is another, so it starts a run.
                    pass
            yield start, run
            run, start = av.AudioFifo(), self._start_of_run(frame, stamp, position)
            run.write(frame)
            position = start + frame.samples
        yield start, run

    def _placed(self, n_skipped: int = 0) -> Iterator[_Run]:
        to_float = av.AudioResampler(format="fltp")
        for start, run in self._joined_frames(n_skipped):
            if joined := run.read():
                self.require_within_limit((start + joined.samples) / self.sample_rate)
                for one in [joined] if joined.format.name == "fltp" else to_float.resample(joined):
                    yield _Run(start, np.asarray(one.to_ndarray(), np.float32).T)

    def _rewind(self) -> None:
        # Seeking to zero would not restore what the codec skips at the start.
        with self._translating_errors():
            self._container.close()
            self._container = self._open()
        self._runs, self._kept_from, self._n_damaged, self._n_filled = self._placed(), 0, 0, 0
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
            runs = self._placed(n_skipped=1)
            first = next(runs, None)
            if first and first.start <= start - RUN_UP_S * self.sample_rate // 2:
                self._runs = chain([first], runs)
                self._kept.clear()
                return
            run_up *= 4
        self._rewind()

    def read(self, start: int, stop: int) -> Floats:
        if self._n_samples is not None and start >= self._n_samples:
            return np.zeros((0, self.n_channels), np.float32)
        kept = self._kept
        with self._translating_errors():
            reached = kept[-1].stop if kept else 0
            if not self._kept_from <= start <= reached + MAX_SKIP_S * self.sample_rate:
                self._seek(start)
            self._kept_from = start
            while not kept or kept[-1].stop < stop:
                if (run := next(self._runs, None)) is None:
                    self._n_samples = kept[-1].stop if kept else None
                    break
                kept.append(run)
                while len(kept) > 1 and kept[0].stop <= start:
                    kept.popleft()
        stop = min(stop, kept[-1].stop if kept else 0)
        samples = np.zeros((self.n_channels, max(0, stop - start)), np.float32).T
        for run in kept:
            first, last = max(start, run.start), min(stop, run.stop)
            if first < last:
                part = run.samples[first - run.start : last - run.start]
                samples[first - start : last - start] = part
        return samples

    def guess_length_s(self) -> float | None:
        if self.stated_s:
            return self.stated_s
        self._rewind()
        with self._translating_errors():
            last = [one for one in islice(self._packets(), N_GUESSING_PACKETS) if one.size][-1]
        self._rewind()
        if not (last.pos and last.pts and last.time_base):
            return None
        return (float(last.pts * last.time_base) - self.clock_s) * self._n_bytes / last.pos

    @property
    def filled_s(self) -> float:
        return self._n_filled / self.sample_rate

    def doubts(self) -> list[str]:
        return self._ogg_gaps.doubts()

    def warnings(self) -> list[str]:
        found = []
        if self._n_filled and not self.doubts():
            found.append(f"{self.filled_s:.2f} s without packets were filled with silence")
        if self._n_damaged:
            found.append(f"{self._n_damaged} damaged packet(s) were skipped")
        return found

    def close(self) -> None:
        self._container.close()
