"""Choosing a file's decoder by its first bytes, whatever its name says."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.audio import chunks
from turnnat_ray.audio.chunks import chunks_of
from turnnat_ray.audio.decoder import TIMING_TOLERANCE_S, Decoder
from turnnat_ray.audio.files import ByteRange, File
from turnnat_ray.audio.sndfile import SndfileDecoder
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

# By suffix: FFmpeg's name for the usual coding, and the usual rate in Hz and channels.
_USUAL = {
    **dict.fromkeys((".raw", ".pcm", ".s16", ".s16le"), ("s16le", 8000, 2)),
    **dict.fromkeys((".sln", ".slin"), ("s16le", 8000, 1)),
    **{f".sln{khz}": ("s16le", 1000 * khz, 1) for khz in (12, 16, 24, 32, 48, 96, 192)},
    ".sln44": ("s16le", 44_100, 1),
    **dict.fromkeys((".ulaw", ".mulaw", ".ul", ".ulw", ".mu", ".pcmu"), ("mulaw", 8000, 1)),
    **dict.fromkeys((".alaw", ".al", ".alw", ".pcma"), ("alaw", 8000, 1)),
    ".gsm": ("gsm", 0, 0),
    ".g722": ("g722", 0, 0),
    ".g729": ("g729", 0, 0),
}
HEADERLESS_SUFFIXES = frozenset(_USUAL)


def remedy(name: str) -> str:
    """Return how to give a file of this name a header."""
    coding, rate, n_channels = _USUAL.get(storage.suffix(name), _USUAL[".raw"])
    base = posixpath.basename(name)
    target = storage.with_suffix(base, ".flac" if storage.suffix(base) == ".wav" else ".wav")
    layout = f" -ar {rate} -ac {n_channels}" if rate else ""
    command = f"ffmpeg -f {coding}{layout} -i {shlex.quote(base)} {shlex.quote(target)}"
    if not rate:
        return f"give it one with `{command}`"
    return (
        f"give it one with `{command}`, putting in the recorder's own coding (-f s16le, mulaw or "
        "alaw), rate (-ar) and channels (-ac), and listen to the result"
    )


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


LOSSY_SUFFIXES = frozenset(
    {".aac", ".m4a", ".mka", ".mkv", ".mov", ".mp3", ".mp4", ".oga", ".ogg", ".opus", ".webm"}
)
AUDIO_SUFFIXES = LOSSY_SUFFIXES | {".aif", ".aiff", ".au", ".caf", ".flac", ".sph", ".w64", ".wav"}

_SNDFILE_SIGNATURES = {
    "wav": rb"RIFF....WAVE",
    "aiff": rb"FORM....AIF[FC]",
    "w64": rb"riff\x2e\x91",
    "sphere": rb"NIST_1A",
    "other": rb"(RIFX|RF64)....WAVE|fLaC|caff|\.snd",
}
# The rest are FFmpeg's demuxers. Naming one keeps FFmpeg from guessing that a file is a playlist.
_SIGNATURES = {
    **_SNDFILE_SIGNATURES,
    "ogg": rb"OggS",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mov": rb"....(ftyp|moov|mdat|wide|free)",
}
_SYNC_WORDS = {"aac": chunks.AAC_SYNC, "mp3": chunks.MP3_SYNC}


def _head(stream: BinaryIO) -> tuple[bytes, bool]:
    """Return the first bytes after any ID3 tag, and whether there is one."""
    head = stream.read(chunks.FRAMES_BYTES)
    if tag_bytes := chunks.id3_bytes(head):
        stream.seek(tag_bytes)
        head = stream.read(chunks.FRAMES_BYTES)
    return head, bool(tag_bytes)


def _container(head: bytes, is_tagged: bool, file: File) -> str:
    if not head:
        raise InputError(f"{file} is empty")
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        raise InputError(f"{file} is SPHERE with Shorten compression; unpack it with sph2pipe")
    for container, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return container
    name = file.member or file.path
    suffix = storage.suffix(name)
    for container, sync_word in _SYNC_WORDS.items():
        if first := re.match(rb"\x00*" + sync_word, head):
            # Quiet samples spell sync words too. Only where the name agrees may a start be damaged.
            later = re.finditer(sync_word, head[: len(head) // 2])
            starts = [first.end() - 2, *(m.start() for m in later if suffix == f".{container}")]
            if is_tagged or any(chunks.frames_follow(head, start) for start in starts):
                return container
    if suffix in HEADERLESS_SUFFIXES:
        raise InputError(
            f"{file} is audio without a header, so its rate and coding are not stated; "
            + remedy(name)
        )
    unknown = f"{file} is not in a known audio format (it starts with {head[:12]!r})"
    if head.isascii() and b"\0" not in head:
        raise InputError(f"{unknown}; convert it to WAV or FLAC")
    raise InputError(
        f"{unknown}; convert it to WAV or FLAC, or if it is audio without a header, " + remedy(name)
    )


def _decoder(stream: BinaryIO, name: str, container: str, track: int = 0) -> Decoder:
    if container in _SNDFILE_SIGNATURES:
        return SndfileDecoder(stream, name)
    from turnnat_ray.audio.ffmpeg import FfmpegDecoder

    return FfmpegDecoder(stream, name, container, track)


@contextmanager
def open_tracks(file: File) -> Iterator[list[Decoder]]:
    """Yield a decoder for each of the file's audio tracks."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open())
        head, is_tagged = _head(stream)
        container = _container(head, is_tagged, file)
        chunks = chunks_of(file, stream, container, head)

        def open_chunk(index: int) -> Decoder:
            part = cast(BinaryIO, ByteRange(stream, chunks[index].start, len(chunks[index])))
            return _decoder(part, f"{file}, joined chunk {index + 1} of {len(chunks)},", container)

        if len(chunks) > 1:
            yield [stack.enter_context(closing(JoinedDecoder(str(file), open_chunk, len(chunks))))]
            return
        first = stack.enter_context(closing(_decoder(stream, str(file), container)))
        others = [
            stack.enter_context(closing(_decoder(stream, str(file), container, track)))
            for track in range(1, first.n_tracks)
        ]
        yield [first, *others]
