"""Choosing a file's decoder by its first bytes, whatever its name says."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import BinaryIO

from turnnat_ray.audio.decoder import Decoder
from turnnat_ray.audio.files import File
from turnnat_ray.audio.sndfile import SndfileDecoder
from turnnat_ray.errors import InputError

AUDIO_SUFFIXES = frozenset(
    {
        ".aac", ".aif", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mka", ".mkv", ".mov",
        ".mp3", ".mp4", ".oga", ".ogg", ".opus", ".sph", ".w64", ".wav", ".webm",
    }
)  # fmt: skip

SNDFILE = "sndfile"
# The rest are FFmpeg's demuxers. Naming one keeps FFmpeg from guessing that a file is a playlist.
_SIGNATURES = {
    SNDFILE: rb"(RIF[FX]|RF64)....WAVE|riff\x2e\x91|fLaC|NIST_1A|FORM....AIF[FC]|caff|\.snd",
    "ogg": rb"OggS",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mov": rb"....(ftyp|moov|mdat|wide|free)",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
    "mp3": rb"\x00*\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
}
HEAD_BYTES = 4096


def _head(stream: BinaryIO) -> bytes:
    """Return the first bytes after any ID3 tag."""
    head = stream.read(HEAD_BYTES)
    if head.startswith(b"ID3"):
        tag_bytes = sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
        stream.seek(10 + tag_bytes)
        head = stream.read(HEAD_BYTES)
    stream.seek(0)
    return head


def _container(head: bytes, name: str) -> str:
    if not head:
        raise InputError(f"{name} is empty")
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        raise InputError(f"{name} is SPHERE with Shorten compression; unpack it with sph2pipe")
    for container, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return container
    raise InputError(
        f"{name} is not in a known audio format (it starts with {head[:12]!r}); "
        "convert it to WAV or FLAC"
    )


@contextmanager
def open_tracks(file: File) -> Iterator[list[Decoder]]:
    """Yield a decoder for each of the file's audio tracks."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open())
        container = _container(_head(stream), str(file))
        if container == SNDFILE:
            yield [stack.enter_context(closing(SndfileDecoder(stream, str(file))))]
            return
        from turnnat_ray.audio.ffmpeg import FfmpegDecoder

        first = stack.enter_context(closing(FfmpegDecoder(stream, str(file), container, 0)))
        others = [
            stack.enter_context(closing(FfmpegDecoder(stream, str(file), container, track)))
            for track in range(1, first.n_tracks)
        ]
        yield [first, *others]
