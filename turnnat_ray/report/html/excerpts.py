"""The bounded excerpts of audio that a report can play.

They are 8 kHz μ-law, which the page expands to plain WAV. MP3 and Opus would slow a short run, and
Chromium cannot seek in the tail of a FLAC. They are kept in the run's folder, so that a second
report decodes no audio.
"""

import base64
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import NamedTuple

import numpy as np
import soundfile

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.audio.resample import resample
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.report.page import Drawing, Explorer
from turnnat_ray.scoring.moments import Moment, SpanS, by_severity, faults_or_all, heard_around
from turnnat_ray.timing.activity import join_close

SAMPLE_RATE = 8000
BUDGET_S = 1080
"""How much audio a report may embed. As base64 that is 11.5 MB."""
PEAK, MAX_GAIN = 0.9, 10
DECODING_THREADS = 4
FOLDER = "excerpts"
_NAME = re.compile(r"([0-9a-f]{32})-(\d+)-(\d+)\.wav")

Seconds = tuple[int, int]
"""A start and an end, in whole seconds."""


class Wish(NamedTuple):
    """A stretch that a report would like to play."""

    audio: AudioReference
    span_s: SpanS


def wishes(explorer: Explorer) -> list[Wish]:
    """Order them: the examples, each clip's edit or worst moment, the list, and whole clips."""
    clips = {
        (row.id, row.group, side): clip
        for row in explorer.rows
        for side, clip in enumerate(row.clips)
    }

    def heard(moments: Iterable[Moment]) -> list[tuple[tuple[str, str, int], SpanS]]:
        return [((one.id, one.group, one.side), one.heard_s) for one in moments]

    firsts = {key: heard_around(clip.focus_s) for key, clip in clips.items() if clip.focus_s}
    for key, span_s in heard(by_severity(faults_or_all(explorer.moments))):
        firsts.setdefault(key, span_s)
    every = [
        *heard(explorer.examples),
        *firsts.items(),
        *heard(faults_or_all(explorer.moments)),
        *heard(explorer.moments),
        *((key, clip.span_s) for key, clip in clips.items()),
    ]
    return [
        Wish(clip.audio, (max(start_s, clip.span_s[0]), min(end_s, clip.span_s[1])))
        for key, (start_s, end_s) in every
        if (clip := clips.get(key)) and clip.audio
    ]


def plan(wishes: Iterable[Wish]) -> dict[str, list[Seconds]]:
    """Grant wishes in turn, by their audio's version: each whole or not at all, no second twice."""
    chosen: dict[str, Ints] = defaultdict(lambda: np.zeros((0, 2), np.int64))
    left_s = BUDGET_S
    for audio, (start_s, end_s) in wishes:
        own = chosen[audio.version]
        joined = join_close(np.vstack([own, [math.floor(start_s), math.ceil(end_s)]]), 0)
        if (
            start_s < end_s
            and (cost_s := int(np.diff(joined).sum() - np.diff(own).sum())) <= left_s
        ):
            chosen[audio.version], left_s = joined, left_s - cost_s
    return {version: [(a, b) for a, b in own.tolist()] for version, own in chosen.items()}


def _encode(samples: Floats, sample_rate: int) -> bytes:
    mixed = resample(samples.sum(axis=0, keepdims=True), sample_rate, SAMPLE_RATE)[0]
    gain = PEAK / max(float(np.abs(mixed).max()), PEAK / MAX_GAIN)
    soundfile.write(wav := io.BytesIO(), gain * mixed, SAMPLE_RATE, "ULAW", format="WAV")
    return wav.getvalue()


def _without_header(wav: bytes) -> bytes:
    _, _, chunk = wav.partition(b"data")
    return chunk[4 : 4 + int.from_bytes(chunk[:4], "little")]


class AudioExcerpts:
    """The excerpts in a run's folder."""

    def __init__(self, run_folder: str, other_runs: Sequence[str] = ()) -> None:
        """The excerpts of `other_runs` stand in for audio that is gone."""
        self._folder = storage.join(run_folder, FOLDER)
        folders = [*(storage.join(one, FOLDER) for one in other_runs), self._folder]
        self._stored = {
            name: folder
            for folder in folders
            for name in storage.list_names(folder)
            if _NAME.fullmatch(name)
        }
        self._used: set[str] = set()
        self.problems: list[str] = []

    def _read(self, name: str) -> bytes:
        self._used.add(name)
        return storage.read_bytes(storage.join(self._stored[name], name))

    def _cut(
        self, audio: AudioReference, spans: Sequence[Seconds]
    ) -> Iterator[tuple[Seconds, bytes]]:
        with ExitStack() as stack:
            opened = None
            for start_s, end_s in spans:
                if (name := f"{audio.version}-{start_s}-{end_s}.wav") in self._stored:
                    yield (start_s, end_s), self._read(name)
                    continue
                opened = opened or stack.enter_context(open_audio(audio.unchanged()))
                rate = opened.sample_rate
                if (samples := opened.read(start_s * rate, end_s * rate)).size:
                    content = _encode(samples, rate)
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

    def fetch(self, wishes: Sequence[Wish]) -> dict[str, list[Drawing]]:
        """Return the excerpts as the page holds them, by their audio's version."""
        found: dict[str, list[Drawing]] = defaultdict(list)
        audio, left_s = {one.audio.version: one.audio for one in wishes}, BUDGET_S
        planned = plan(wishes)
        with ThreadPoolExecutor(DECODING_THREADS) as pool:
            each = list(pool.map(self._of, map(audio.__getitem__, planned), planned.values()))
        self.problems.sort()
        for version, own in zip(planned, each, strict=True):
            for (start_s, end_s), wav in own:
                if end_s - start_s <= left_s:  # Earlier excerpts may be longer than those planned.
                    left_s -= end_s - start_s
                    codes = base64.b64encode(_without_header(wav)).decode()
                    found[version].append({"span_s": (start_s, end_s), "mulaw": codes})
        with suppress(InputError):
            self.remove_unused()
        return found

    def remove_unused(self) -> None:
        """Remove those that were stored earlier and have not been fetched since."""
        for name in self._stored.keys() - self._used:
            if self._stored[name] == self._folder:
                storage.remove(storage.join(self._folder, name))
