"""Choosing a file's decoder by its first bytes, whatever its name says."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO, cast

from turnnat_ray.audio import headerless, mpeg
from turnnat_ray.audio.chunks import chunks_of
from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.files import ByteRange, File
from turnnat_ray.audio.joined import JoinedDecoder
from turnnat_ray.audio.sndfile import SndfileDecoder
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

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
_SYNC_WORDS = {"aac": mpeg.AAC_SYNC, "mp3": mpeg.MP3_SYNC}


def _head(stream: BinaryIO) -> tuple[bytes, bool]:
    """Return the first bytes after any ID3 tag, and whether there is one."""
    head = stream.read(mpeg.FRAMES_BYTES)
    if tag_bytes := mpeg.id3_bytes(head):
        stream.seek(tag_bytes)
        head = stream.read(mpeg.FRAMES_BYTES)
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
            if is_tagged or any(mpeg.frames_follow(head, start) for start in starts):
                return container
    if suffix in headerless.HEADERLESS_SUFFIXES:
        raise InputError(
            f"{file} is audio without a header, so its rate and coding are not stated; "
            + headerless.remedy(name)
        )
    unknown = f"{file} is not in a known audio format (it starts with {head[:12]!r})"
    if head.isascii() and b"\0" not in head:
        raise InputError(f"{unknown}; convert it to WAV or FLAC")
    raise InputError(
        f"{unknown}; convert it to WAV or FLAC, or if it is audio without a header, "
        + headerless.remedy(name)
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
