"""The frames of MP3 and of AAC in ADTS, whose only signature is a sync word of 11 or 12 bits."""

import re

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
    """Return a frame's length, or 0 if it is none, and what the next frame must have too."""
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
    """Tell whether each frame ends where a like one begins, which bare samples do not do."""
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
    """Tell whether these can be an encoder's first frames, which borrow no earlier bits."""
    if re.match(XING, head, re.DOTALL):
        return True
    return frames_follow(head) and not head[4 if head[1] & 1 else 6]
