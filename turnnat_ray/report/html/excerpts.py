"""The few bounded excerpts of audio that a report can play.

They are 8 kHz μ-law WAV, which browsers play and which costs nothing to encode. They are kept
in the run's folder, so that writing the report again decodes no audio.
"""

import base64
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import soundfile

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.timing.activity import join_close

SAMPLE_RATE = 8000
BUDGET_S = 720
"""As base64, 7.7 MB."""
BEFORE_S, AFTER_S, MAX_MOMENT_S = 3, 2, 20
PEAK, MAX_GAIN = 0.9, 10
FOLDER = "excerpts"
_NAME = re.compile(r"[0-9a-f]{32}-\d+-\d+\.wav")

SpanS = tuple[float, float]
"""A start and an end, in seconds."""


class ExcerptRequest(NamedTuple):
    """What a report would like to play of one recording."""

    audio: AudioReference | None
    """None for a recording without audio."""
    whole: SpanS
    moments: Sequence[SpanS]
    """The most important first."""


def plan(requests: Sequence[ExcerptRequest]) -> list[list[tuple[int, int]]]:
    """Share the budget: all of everything if it fits, else each recording's moments in turn."""
    lengths_s = [one.whole[1] - one.whole[0] + 1 if one.audio else 0 for one in requests]
    fits, left_s = sum(lengths_s) <= BUDGET_S, float(BUDGET_S)
    spans: list[list[SpanS]] = [[one.whole] if fits and one.audio else [] for one in requests]
    for moments in zip_longest(
        *(one.moments if one.audio and not fits else () for one in requests)
    ):
        for own, moment in zip(spans, moments, strict=True):
            if moment is not None:
                start_s, end_s = moment
                span = (max(0, start_s - BEFORE_S), min(end_s, start_s + MAX_MOMENT_S) + AFTER_S)
                if (left_s := left_s - (np.ceil(span[1]) - np.floor(span[0]))) >= 0:
                    own.append(span)
    whole_seconds = [[(np.floor(start), np.ceil(end)) for start, end in own] for own in spans]
    return [join_close(np.array(own, np.int64).reshape(-1, 2), 0).tolist() for own in whole_seconds]


def _encode(samples: Floats, sample_rate: int) -> bytes:
    mixed = resample(samples.sum(axis=0, keepdims=True), sample_rate, SAMPLE_RATE)[0]
    gain = PEAK / max(float(np.abs(mixed).max()), PEAK / MAX_GAIN)
    buffer = io.BytesIO()
    soundfile.write(buffer, gain * mixed, SAMPLE_RATE, "ULAW", format="WAV")
    return buffer.getvalue()


def _unchanged(audio: AudioReference) -> AudioSource:
    if AudioReference.of(audio.source) != audio:
        raise InputError(f"{audio.source.paths[0]} has changed or gone since it was scored")
    return replace(audio.source, allow_mono=True)


class Excerpts:
    """The excerpts in a run's folder."""

    def __init__(self, run_folder: str) -> None:
        self._folder = storage.join(run_folder, FOLDER)
        self._stored = set(storage.list_names(self._folder))
        self._used: set[str] = set()
        self.problems: list[str] = []

    def _of(self, audio: AudioReference, spans: Sequence[tuple[int, int]]) -> Iterator[Any]:
        with ExitStack() as stack:
            opened = None
            for start_s, end_s in spans:
                name = f"{audio.version}-{start_s}-{end_s}.wav"
                if name in self._stored:
                    content = storage.read_bytes(storage.join(self._folder, name))
                else:
                    opened = opened or stack.enter_context(open_audio(_unchanged(audio)))
                    rate = opened.sample_rate
                    if not (samples := opened.read(start_s * rate, end_s * rate)).size:
                        continue
                    content = _encode(samples, rate)
                    with suppress(InputError):  # The run's folder may be read-only.
                        storage.write_bytes(storage.join(self._folder, name), content)
                self._used.add(name)
                yield {"start": start_s, "end": end_s, "wav": base64.b64encode(content).decode()}

    def fetch(self, requests: Sequence[ExcerptRequest]) -> list[list[dict[str, Any]]]:
        """Return each recording's excerpts. Unreadable audio costs only its own."""
        found: list[list[dict[str, Any]]] = []
        for one, spans in zip(requests, plan(requests), strict=True):
            try:
                found.append(list(self._of(one.audio, spans)) if one.audio else [])
            except InputError as error:
                self.problems.append(str(error))
                found.append([])
        with suppress(InputError):
            self.remove_unused()
        return found

    def remove_unused(self) -> None:
        """Remove those that were stored earlier and have not been fetched since."""
        for name in self._stored - self._used:
            if _NAME.fullmatch(name):
                storage.remove(storage.join(self._folder, name))
