"""Stretches that a sidecar's `redacted_segments` say must not be heard."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from turnnat_ray.audio.files import File
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.text import parse_json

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
    """One sidecar speaks for both channels, and each of two for its own."""
    return [
        Redaction(channel, start_s, end_s)
        for speaker, sidecar in enumerate(sidecars)
        for start_s, end_s in _stretches_s(sidecar, sidecar.stamp())
        for channel in ((speaker,) if len(sidecars) == 2 else (0, 1))
    ]
