"""Where audio and its sidecars lie, and the stretches that a sidecar says must not be heard."""

import io
import math
import posixpath
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple, cast

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.text import parse_json, text_of

UNREADABLE = storage.Stamp(0, "unreadable")


class ByteRange(io.RawIOBase):
    """Part of a stream, read as a file of its own."""

    def __init__(self, stream: BinaryIO, start: int, n_bytes: int) -> None:
        self._stream, self._start, self._n_bytes = stream, start, n_bytes
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._n_bytes)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if (n_wanted := min(len(buffer), self._n_bytes - self._position)) <= 0:
            return 0
        self._stream.seek(self._start + self._position)
        content = self._stream.read(n_wanted)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


@lru_cache(maxsize=8)
def _members(path: str, _stamp: storage.Stamp | None) -> dict[str, tuple[int, int]]:
    """Return each member's offset and size."""
    try:
        with storage.open_read(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            return {
                posixpath.normpath(member.name): (member.offset_data, member.size)
                for member in archive
                if member.isfile() and not member.issparse()
            }
    except tarfile.TarError as error:
        raise InputError(
            f"{path} is not a whole, uncompressed tar archive ({error}); decompress or replace it"
        ) from None


class File(NamedTuple):
    """A file to read: a path or URI, or a member of a tar archive."""

    path: str
    member: str = ""
    """The name inside `path`, if that is a tar archive."""
    is_guess: bool = False
    """Whether the path was only derived from another, so that the file may well be absent."""

    def __str__(self) -> str:
        return f"{self.path}, member {self.member}" if self.member else self.path

    def status(self) -> storage.Status | None:
        """Return the status without raising, so that a bad file fails only its own item."""
        try:
            return storage.status(self.path)
        except InputError:
            # A bucket that may not be listed says "forbidden" of an object that is not there.
            is_absent = self.is_guess and storage.is_uri(self.path)
            return None if is_absent else storage.Status(UNREADABLE, math.nan)

    def stamp(self) -> storage.Stamp | None:
        return found.stamp if (found := self.status()) else None

    def _extent(self) -> tuple[int, int] | None:
        return _members(self.path, self.stamp()).get(posixpath.normpath(self.member))

    def exists(self) -> bool:
        return self.stamp() is not None and (not self.member or self._extent() is not None)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with storage.open_read(self.path) as stream:
            if not self.member:
                yield stream
            elif extent := self._extent():
                yield cast(BinaryIO, ByteRange(stream, *extent))
            else:
                raise InputError(f"{self.path} has no member {self.member}")

    def read_text(self, errors: str = "strict") -> str:
        with self.open() as stream:
            return text_of(stream, str(self), errors=errors)


KEY = "redacted_segments"


class Redaction(NamedTuple):
    """A stretch of one channel that is silenced before anything hears it."""

    channel: int
    start_s: float
    end_s: float


@lru_cache(maxsize=1024)
def _stretches_s(sidecar: File, stamp: storage.Stamp | None) -> list[tuple[float, float]]:
    # Most sidecars are transcripts without the key, whose faults must not hold up the audio.
    if not (stamp and sidecar.exists()) or KEY not in (text := sidecar.read_text("replace")):
        return []
    document = parse_json(text, str(sidecar))
    try:
        entries = (document.get(KEY) if isinstance(document, dict) else None) or []
        stretches = [(float(entry["start_sec"]), float(entry["end_sec"])) for entry in entries]
        if all(-math.inf < start <= end < math.inf for start, end in stretches):
            return stretches
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{sidecar}: each of {KEY} needs a start_sec and a later end_sec")


def read_redactions(sidecars: Sequence[File]) -> list[Redaction]:
    """Return the redactions. One sidecar covers both channels, and each of two its own."""
    return [
        Redaction(channel, start_s, end_s)
        for speaker, sidecar in enumerate(sidecars)
        for start_s, end_s in _stretches_s(sidecar, sidecar.stamp())
        for channel in ((speaker,) if len(sidecars) == 2 else (0, 1))
    ]
