"""WAV, FLAC, SPHERE and the other plain formats, decoded by libsndfile."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.chunks import find_all, id3_bytes
from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.files import ByteRange
from turnnat_ray.errors import InputError

UNKNOWN_FRAMES = 2**63 - 1
SYSTEM_ERROR = 2
# Recorders that cannot seek back write 0, or a size at the limit of a signed or unsigned field.
PLACEHOLDER_SIZES = (range(1), range(0x7FFF0000, 0x80000001), range(0xFFFFFF00, 0x100000000))
MAX_WAV_CHUNKS = 100
SKIPPED_AT_ONCE = 1 << 20
# Formats whose chunks are not looked for on opening: in FLAC that would take reading it all.
LATER_HEADERS = {
    "FLAC": rb"fLaC[\x00\x80]\x00\x00\x22",
    "AU": rb"\.snd\x00\x00.{6}\x00\x00\x00",
    "CAF": rb"caff\x00\x01\x00\x00desc",
    "RF64": rb"RF64....WAVE",
}
# More than libFLAC reads ahead of the samples it has given.
READ_AHEAD_BYTES = 1 << 17


class _WavData(NamedTuple):
    start: int
    is_unfinished: bool
    """The samples run on past the size in the header, to the end of the file."""
    stated_s: float | None


def _wav_data(stream: BinaryIO, n_bytes: int) -> _WavData | None:
    """Find a WAV file's samples. libsndfile would stop at the stated size without a word."""
    stream.seek(0)
    if stream.read(4) != b"RIFF":
        return None
    position, bytes_per_s = 12, 0
    for _ in range(MAX_WAV_CHUNKS):
        stream.seek(position)
        kind, size, byte_rate = struct.unpack("<4sI8xI", stream.read(20).ljust(20, b"\0"))
        position += 8
        if kind == b"fmt ":
            bytes_per_s = byte_rate
        if kind == b"data":
            break
        position += size + size % 2
    else:
        return None
    if any(size in sizes for sizes in PLACEHOLDER_SIZES):
        return _WavData(position, not size or position + size < n_bytes, None)
    is_unfinished = False
    if (n_left := n_bytes - position - size) > 8:
        stream.seek(position + size)
        # The pad byte after an odd size is often left out.
        after = stream.read(9)
        after = after[1:] if size % 2 and not after[:1].isalpha() else after[:8]
        is_chunk = re.match(rb"[\w ]{4}", after) and int.from_bytes(after[4:], "little") < n_left
        is_unfinished = not is_chunk and not after.startswith((b"ID3", b"TAG"))
    return _WavData(position, is_unfinished, size / bytes_per_s if bytes_per_s else None)


class _Callbacks(ByteRange):
    """An exception cannot cross libsndfile, to which a lost connection would look like the end."""

    error: BaseException | None = None

    def readinto(self, buffer: Any) -> int:
        try:
            return super().readinto(buffer)
        except BaseException as error:
            self.error = error
            return 0


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stop soundfile from seeking after each read, which fails at a streamed FLAC's end."""
        return False


class SndfileDecoder(Decoder):
    """Decodes a file through libsndfile."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self.name, self._stream = name, stream
        self._n_bytes = stream.seek(0, io.SEEK_END)
        self._callbacks: _Callbacks | None = None
        wav = _wav_data(stream, self._n_bytes)
        stream.seek(0)
        head = stream.read(1024)
        sphere = re.match(rb"NIST_1A.*?sample_count -i (\d+)", head, re.DOTALL)
        file = self._file = self._open()
        self._later_header, self._n_tag = LATER_HEADERS.get(file.format), id3_bytes(head)
        encoding = f"{file.format} {file.subtype}".lower()
        if wav and wav.is_unfinished:
            file.close()
            layout = {key: getattr(file, key) for key in ("samplerate", "channels", "subtype")}
            if not soundfile.check_format("RAW", file.subtype) or "GSM" in file.subtype:
                raise InputError(f"{name} has an unfinished header; convert it to PCM WAV")
            file = self._file = self._open(wav.start, format="RAW", endian="LITTLE", **layout)
        self._n_frames: int = file.frames
        self._position = 0
        known_s = None if file.frames == UNKNOWN_FRAMES else file.frames / file.samplerate
        stated_s = wav.stated_s if wav else int(sphere[1]) / file.samplerate if sphere else known_s
        super().__init__(name, encoding, file.samplerate, file.channels, stated_s)
        self.require_within_limit(known_s or 0)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            cause = error.error_string.rstrip(".")
            raise InputError(
                f"{self.name} cannot be decoded ({cause}); convert it to PCM WAV"
            ) from None
        finally:
            if self._callbacks and self._callbacks.error:
                raise self._callbacks.error

    def _open(self, start: int = 0, **layout: Any) -> _SoundFile:
        with self._translating_errors():
            if isinstance(getattr(self._stream, "raw", None), io.FileIO):
                # Seeking to the end first keeps the stream's buffer from trusting a descriptor
                # that libsndfile has moved.
                self._stream.seek(0, io.SEEK_END)
                if not start:
                    # A descriptor spares libsndfile a Python callback for every read.
                    descriptor = os.dup(self._stream.fileno())
                    os.lseek(descriptor, 0, os.SEEK_SET)
                    return _SoundFile(descriptor)
            self._callbacks = _Callbacks(self._stream, start, self._n_bytes - start)
            return _SoundFile(self._callbacks, **layout)

    def _reopen(self) -> None:
        self._file.close()
        self._file, self._position = self._open(), 0

    def _go_to(self, start: int) -> None:
        if start == self._position:
            return
        if soundfile.SoundFile.seekable(self._file):
            self._file.seek(start)
            return
        # GSM, which phone switches write, can only be decoded from its beginning.
        if start < self._position:
            self._reopen()
        for position in range(self._position, start, SKIPPED_AT_ONCE):
            self._file.read(min(SKIPPED_AT_ONCE, start - position), "int16")

    def read(self, start: int, stop: int) -> Floats:
        samples = np.empty((max(0, min(stop, self._n_frames) - start), self.n_channels), np.float32)
        if not len(samples):
            if start < stop and self._position == self._n_frames:
                self._refuse_if_joined()
            return samples
        with self._translating_errors():
            try:
                self._go_to(start)
                samples = self._file.read(out=samples)
                self._position = start + len(samples)
                if self._position < stop:
                    self._refuse_if_joined()
            except soundfile.LibsndfileError as error:
                if self._file.format != "FLAC" or error.code == SYSTEM_ERROR:
                    raise
                self._refuse_if_joined()
                samples = samples[: self._end_at_damage(start) - start]
        self.require_within_limit((start + len(samples)) / self.sample_rate)
        return samples

    def _refuse_if_joined(self) -> None:
        """Look for another header in what is left where the samples end, once."""
        if not (header := self._later_header):
            return
        self._later_header = None
        stream = self._stream
        reached = (
            self._callbacks.tell() if self._callbacks else os.lseek(stream.fileno(), 0, os.SEEK_CUR)
        )
        # As in `_open`, the stream's buffer must not trust a descriptor that libsndfile has moved.
        stream.seek(0, io.SEEK_END)
        is_joined = any(find_all(stream, header, max(self._n_tag + 1, reached - READ_AHEAD_BYTES)))
        if not self._callbacks:
            os.lseek(stream.fileno(), reached, os.SEEK_SET)
        if is_joined:
            raise InputError(
                f"{self.name} is several files joined byte by byte, each with its own header; if "
                "no time was lost between them, join the original chunks with "
                "`sox CHUNK1 CHUNK2 ... call.wav`"
            )

    def _end_at_damage(self, start: int) -> int:
        """Make a truncated FLAC file end where it broke off. The handle is of no more use."""
        if self._callbacks and self._callbacks.error:
            raise self._callbacks.error
        self._n_frames = max(start, self._file.tell())
        self._reopen()
        return self._n_frames

    def close(self) -> None:
        self._file.close()
