"""Bare samples, which state neither their rate nor their coding and so are never guessed at."""

import posixpath
import shlex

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
