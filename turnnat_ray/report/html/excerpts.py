"""The bounded excerpts of audio that a report can play.

They are 8 kHz FLAC, which current browsers play and which, unlike MP3 or Opus, takes next to no
time to encode. They are kept in the run's folder, so that a second report decodes no audio.
"""

import base64
import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import soundfile

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.report.html.page import Drawing
from turnnat_ray.report.moments import SpanS
from turnnat_ray.timing.activity import join_close

SAMPLE_RATE = 8000
BITS = 10
"""FLAC stores nothing for the unused bits of its 16, and speech then takes about 5 kB a second."""
BUDGET_S = 1200
MAX_BYTES = 8_500_000
"""Only noise reaches this within the budget. As base64 it is a third more."""
PEAK, MAX_GAIN = 0.9, 10
FOLDER = "excerpts"
_NAME = re.compile(r"([0-9a-f]{32})-(\d+)-(\d+)\.(?:flac|wav)")

Seconds = tuple[int, int]
"""A start and an end, in whole seconds."""


class ExcerptRequest(NamedTuple):
    """What a report would like to play of one recording."""

    audio: AudioReference | None
    """None for a recording without audio."""
    whole: SpanS
    moments: Sequence[tuple[int, SpanS]]
    """Each with its place in the report's list."""


def _wishes(requests: Sequence[ExcerptRequest]) -> list[tuple[int, SpanS]]:
    """Order them: each recording's first moment, then the list from its top, then whole ones."""
    ranked = [
        ((turn > 0, place), number, (max(span[0], one.whole[0]), min(span[1], one.whole[1])))
        for number, one in enumerate(requests)
        for turn, (place, span) in enumerate(one.moments)
    ]
    wishes = [wish[1:] for wish in sorted(ranked)] + [(n, r.whole) for n, r in enumerate(requests)]
    return [(n, span) for n, span in wishes if requests[n].audio and span[0] < span[1]]


def plan(requests: Sequence[ExcerptRequest]) -> list[list[Seconds]]:
    """Share out the budget. A moment gets all its audio or none, and no second counts twice."""
    chosen, left_s = [np.zeros((0, 2), np.int64) for _ in requests], BUDGET_S
    for number, (start_s, end_s) in _wishes(requests):
        own = chosen[number]
        joined = join_close(np.vstack([own, [math.floor(start_s), math.ceil(end_s)]]), 0)
        if (cost_s := int(np.diff(joined).sum() - np.diff(own).sum())) <= left_s:
            chosen[number], left_s = joined, left_s - cost_s
    return [[(start_s, end_s) for start_s, end_s in own.tolist()] for own in chosen]


def _encode(mixed: Floats) -> bytes:
    gain = PEAK / max(float(np.abs(mixed).max()), PEAK / MAX_GAIN)
    steps = np.rint(gain * 2 ** (BITS - 1) * mixed).astype(np.int16) << (16 - BITS)
    buffer = io.BytesIO()
    soundfile.write(buffer, steps, SAMPLE_RATE, "PCM_16", format="FLAC")
    return buffer.getvalue()


class Excerpts:
    """The excerpts in a run's folder."""

    def __init__(self, run_folder: str) -> None:
        self._folder = storage.join(run_folder, FOLDER)
        self._stored = {name for name in storage.list_names(self._folder) if _NAME.fullmatch(name)}
        self._used: set[str] = set()
        self.problems: list[str] = []

    def _read(self, name: str) -> bytes:
        self._used.add(name)
        content = storage.read_bytes(storage.join(self._folder, name))
        if name.endswith(".wav"):  # As the first release stored them.
            return _encode(soundfile.read(io.BytesIO(content), dtype="float32")[0])
        return content

    def _cut(
        self, audio: AudioReference, spans: Sequence[Seconds]
    ) -> Iterator[tuple[Seconds, bytes]]:
        with ExitStack() as stack:
            opened = None
            for start_s, end_s in spans:
                if (name := f"{audio.version}-{start_s}-{end_s}.flac") in self._stored:
                    yield (start_s, end_s), self._read(name)
                    continue
                opened = opened or stack.enter_context(open_audio(audio.unchanged()))
                rate = opened.sample_rate
                if (samples := opened.read(start_s * rate, end_s * rate)).size:
                    mixed = resample(samples.sum(axis=0, keepdims=True), rate, SAMPLE_RATE)[0]
                    content = _encode(mixed)
                    self._used.add(name)
                    with suppress(InputError):  # The run's folder may be read-only.
                        storage.write_bytes(storage.join(self._folder, name), content)
                    yield (start_s, end_s), content

    def _of(self, audio: AudioReference, spans: Sequence[Seconds]) -> list[tuple[Seconds, bytes]]:
        """Unreadable audio costs only its own, and what was cut from it earlier still plays."""
        try:
            return list(self._cut(audio, spans))
        except InputError as error:
            self.problems.append(str(error))
        earlier = (_NAME.fullmatch(n) for n in sorted(self._stored) if n.startswith(audio.version))
        return [((int(one[2]), int(one[3])), self._read(one[0])) for one in earlier if one]

    def fetch(self, requests: Sequence[ExcerptRequest]) -> list[list[Drawing]]:
        """Return each recording's excerpts, as the page holds them."""
        found: list[list[Drawing]] = [[] for _ in requests]
        left_bytes = MAX_BYTES
        for own, one, spans in zip(found, requests, plan(requests), strict=True):
            for span_s, content in self._of(one.audio, spans) if one.audio else ():
                if len(content) <= left_bytes:
                    left_bytes -= len(content)
                    own.append({"span_s": span_s, "flac": base64.b64encode(content).decode()})
        with suppress(InputError):
            self.remove_unused()
        return found

    def remove_unused(self) -> None:
        """Remove those that were stored earlier and have not been fetched since."""
        for name in self._stored - self._used:
            storage.remove(storage.join(self._folder, name))
