"""Finding the chunks of a file that was made by joining files, and the frames of MP3 and AAC."""

import io
import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from turnnat_ray.audio.files import File
from turnnat_ray.io import storage

MP3_SYNC = rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"
AAC_SYNC = rb"\xff[\xf0\xf1\xf8\xf9]"
ID3 = rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}"
XING = MP3_SYNC + rb"....\x00{7,32}(?:Xing|Info)"
"""The silent first frame in which an encoder states its delay and the file's length."""
N_PROVING_FRAMES = 12
FRAMES_BYTES = 1 << 15
_MPEG1_KBPS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG2_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)


def id3_bytes(head: bytes) -> int:
    """Return the length of the ID3 tag that `head` starts with, or 0."""
    if not head.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))


def stated_bytes(head: bytes) -> int:
    """Return the length of an MP3's frames by the first of them, or 0."""
    stated = re.match(XING + rb"\x00{3}[\x03\x07\x0b\x0f]....(....)", head, re.DOTALL)
    return int.from_bytes(stated[1]) if stated else 0


def _frame(header: bytes) -> tuple[int, tuple[int, ...]]:
    """Return the length of the frame with this header, or 0, and the format that the next must
    share.
    """
    if re.match(AAC_SYNC, header) and header[2] >> 2 & 15 < 13:
        n_bytes = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
        return n_bytes if n_bytes > 7 else 0, (header[1], header[2] >> 2)
    version, rate_index = header[1] >> 3 & 3, header[2] >> 2 & 3
    kbps = (_MPEG1_KBPS if version == 3 else _MPEG2_KBPS)[header[2] >> 4]
    if not re.match(MP3_SYNC, header) or rate_index == 3 or not kbps:
        return 0, ()
    rate = (44_100, 48_000, 32_000)[rate_index] // {3: 1, 2: 2, 0: 4}[version]
    n_bytes = (144_000 if version == 3 else 72_000) * kbps // rate + (header[2] >> 1 & 1)
    return n_bytes, (version, rate_index)


def frames_follow(head: bytes, start: int = 0) -> bool:
    """Tell whether MP3 or AAC frames follow one another from `start`, as raw samples never do."""
    kinds = set()
    for n_frames in range(N_PROVING_FRAMES):
        if len(header := head[start : start + 6]) < 6 or header.startswith(b"TAG"):
            return n_frames > 2
        n_bytes, kind = _frame(header)
        kinds.add(kind)
        if not n_bytes or len(kinds) > 1:
            return False
        start += n_bytes
    return True


def opens_an_mp3(head: bytes) -> bool:
    """Tell whether `head` can be the start of an encoding: its first frame refers to no earlier
    one.
    """
    if re.match(XING, head, re.DOTALL):
        return True
    return frames_follow(head) and not head[4 if head[1] & 1 else 6]


SCANNED_AT_ONCE = 1 << 20
MAX_HEADER_BYTES = 64
MAX_OGG_PAGE_BYTES = 65_307
SMALL_OGG_BYTES = 1 << 22
_EBML = rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}?(?:webm|matroska)"


def find_all(stream: BinaryIO, pattern: bytes, start: int = 0) -> Iterator[int]:
    """Yield each offset from `start` on at which a header matches."""
    header = re.compile(pattern, re.DOTALL)
    for offset in range(start, stream.seek(0, io.SEEK_END), SCANNED_AT_ONCE):
        block = _read(stream, offset, SCANNED_AT_ONCE + MAX_HEADER_BYTES)
        yield from (
            offset + m.start() for m in header.finditer(block) if m.start() < SCANNED_AT_ONCE
        )


def _read(stream: BinaryIO, start: int, n_bytes: int) -> bytes:
    stream.seek(start)
    return stream.read(n_bytes)


def _wav_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    return abs(8 + int.from_bytes(head[4:8], "little") - n_bytes) <= 1


def _aiff_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    return abs(8 + int.from_bytes(head[4:8]) - n_bytes) <= 1


def _w64_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    return abs(int.from_bytes(head[16:24], "little") - n_bytes) < 8


def _sphere_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    factors = re.findall(
        rb"\n(?:sample_count|sample_n_bytes|channel_count) -\w+ (\d+)", head[:1024]
    )
    return 1024 + math.prod(map(int, factors)) == n_bytes


def _matroska_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    # Muxers that can go back to state the segment's size leave 8 bytes for it.
    size = re.search(rb"\x18\x53\x80\x67\x01(.{7})", head[:128], re.DOTALL)
    return bool(size and size.end() + int.from_bytes(size[1]) == n_bytes)


def _ogg_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    # Each chunk should have a serial number of its own. A small file is not taken on that trust.
    if n_bytes < SMALL_OGG_BYTES:
        return False
    tail = _read(stream, max(0, n_bytes - MAX_OGG_PAGE_BYTES), MAX_OGG_PAGE_BYTES)
    serials = re.findall(rb"OggS\x00.{9}(.{4})", tail, re.DOTALL)
    return bool(serials) and serials[-1] == head[14:18]


def _mp3_is_whole(stream: BinaryIO, head: bytes, n_bytes: int) -> bool:
    # The head holds the first frame, and an ID3v1 tag of 128 bytes may follow the last.
    return abs(n_bytes - stated_bytes(head)) <= 128


def _ogg_starts(stream: BinaryIO, found: list[int]) -> Iterator[int]:
    """Leave out the first pages of a chunk's further tracks, which follow its first at once."""
    stop = -1
    for start in found:
        if start != stop:
            yield start
        page = _read(stream, start, 27 + 255).ljust(27, b"\0")
        stop = start + 27 + page[26] + sum(page[27 : 27 + page[26]])


def _mp3_starts(stream: BinaryIO, found: list[int]) -> Iterator[int]:
    """Leave out what lies in or just after a tag, and tags in the middle of one encoder's work."""
    first_frame = -1
    for start in found:
        if start > first_frame:
            frame = start + id3_bytes(_read(stream, start, 10))
            if not start or opens_an_mp3(_read(stream, frame, FRAMES_BYTES)):
                first_frame = frame
                yield start


class _Format(NamedTuple):
    header: bytes
    is_whole: Callable[[BinaryIO, bytes, int], bool]
    """Whether the first header accounts for the whole file, which spares reading it."""
    sift: Callable[[BinaryIO, list[int]], Iterator[int]] = lambda _, found: iter(found)


_FORMATS = {
    "wav": _Format(rb"RIFF....WAVE(?:fmt |JUNK|LIST|bext)", _wav_is_whole),
    "aiff": _Format(rb"FORM....AIF[FC]", _aiff_is_whole),
    "w64": _Format(rb"riff\x2e\x91\xcf\x11", _w64_is_whole),
    "sphere": _Format(rb"NIST_1A\n", _sphere_is_whole),
    "matroska": _Format(_EBML, _matroska_is_whole),
    "ogg": _Format(rb"OggS\x00\x02\x00{8}....\x00{4}", _ogg_is_whole, _ogg_starts),
    "mp3": _Format(ID3 + b"|" + XING, _mp3_is_whole, _mp3_starts),
}


def _mp4_starts(stream: BinaryIO, n_bytes: int) -> Iterator[int]:
    position = 0
    while position < n_bytes:
        box = _read(stream, position, 16)
        if box[4:8] == b"ftyp":
            yield position
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if size < 8:
            return
        position += size


@lru_cache(maxsize=1024)
def _scanned(file: File, _stamp: storage.Stamp | None, container: str) -> list[int]:
    with file.open() as stream:
        if container == "mov":
            return list(_mp4_starts(stream, stream.seek(0, io.SEEK_END)))
        header, _, sift = _FORMATS[container]
        return list(sift(stream, list(find_all(stream, header))))


def chunks_of(file: File, stream: BinaryIO, container: str, head: bytes) -> list[range]:
    """Return the bytes of each chunk. `head` is the file's start, after any ID3 tag."""
    n_bytes = stream.seek(0, io.SEEK_END)
    if container != "mov":
        if container not in _FORMATS:
            return [range(n_bytes)]
        header, is_whole, _ = _FORMATS[container]
        n_tag = id3_bytes(_read(stream, 0, 10))
        has_another = any(m.start() for m in re.finditer(header, head, re.DOTALL))
        if not has_another and is_whole(stream, head, n_bytes - n_tag):
            return [range(n_bytes)]
    starts = [0, *filter(None, _scanned(file, file.stamp(), container))]
    return list(map(range, starts, [*starts[1:], n_bytes]))
