"""Recordings and pairs: descriptions of input that is read late, by workers."""

import logging
import math
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from turnnat_ray.audio.decode import LOSSY_SUFFIXES
from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.draft import Transcript
from turnnat_ray.corpus.speakers import (
    CHANNEL_NAMES,
    SPEAKERS_COLUMN,
    GivenSpeaker,
    given_speakers,
    user_place,
)
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.settings import plain_key
from turnnat_ray.timing.floor.marks import FaultMark
from turnnat_ray.timing.words import words
from turnnat_ray.work import QuicklyPickled

BLANK = "(blank)"
"""The name of the group whose recordings have an empty cell."""
# Only for balancing shards when the manifest gives no durations.
TYPICAL_AUDIO_BYTES_PER_S = 32_000
TYPICAL_LOSSY_BYTES_PER_S = 8000
TYPICAL_TIMING_BYTES_PER_S = 200


@dataclass(frozen=True, slots=True)
class TimingSource:
    """An annotation file, or one conversation of a corpus of spans."""

    path: str
    conversation: str | None = None
    row_groups: tuple[int, ...] = ()
    """Where a Parquet corpus holds it."""
    second_path: str = ""
    """The second speaker's annotation, if each has a file."""

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, self.second_path) if self.second_path else (self.path,)


@dataclass(frozen=True, kw_only=True)
class HeldTiming(TimingSource):
    """Spans that a program holds. The `path` is only a name."""

    transcript: Transcript = field(compare=False)


@dataclass(frozen=True, slots=True)
class Reading:
    """The options and manifest cells that say how to read a recording."""

    speakers: tuple[str, ...] = CHANNEL_NAMES
    """The value of `--speakers`. The row's own `speakers` cell outranks it."""
    trust_timing: bool = False
    transcript_path: str = ""
    """An annotation that goes with the audio."""
    log_path: str = ""
    """The voice agent's own log of the call."""
    file_names: tuple[str, ...] = ()
    """The speakers, as the names of their two files have them."""
    warnings: tuple[str, ...] = ()
    """Problems with its row in the manifest."""
    heard_agent: int | None = None
    """The agent's channel, if the run's voices show another than was stated. `SWAPPED_SIDES`
    withholds the call for that."""
    marks: tuple[FaultMark, ...] = ()
    """What a listener says of its faults."""


@dataclass(frozen=True, slots=True)
class Recording(QuicklyPickled):
    """One conversation, as audio or as bare timing."""

    id: str
    source: AudioSource | TimingSource
    stated_duration_s: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The manifest row, as text."""
    expected_duration_s: float | None = None
    """The length that the manifest states for this file, to check the decoded length against."""
    reading: Reading = Reading()

    @property
    def paths(self) -> tuple[str, ...]:
        return self.source.paths

    @property
    def has_audio(self) -> bool:
        return isinstance(self.source, AudioSource)

    @property
    def stated_speakers(self) -> str | tuple[str, ...]:
        """Its `speakers` cell or else the option, unparsed, so a bad cell fails only in its row."""
        return self.columns.get(SPEAKERS_COLUMN) or self.reading.speakers

    @property
    def given_speakers(self) -> list[GivenSpeaker]:
        return given_speakers(self.columns.get(SPEAKERS_COLUMN), self.reading.speakers)

    def audio_reference(self) -> "AudioReference | None":
        """Return how its audio can be found again; None for bare timing, or arrays in memory."""
        source = self.source
        return AudioReference.of(source) if type(source) is AudioSource else None

    def user_channel(self, default: int) -> int:
        """Return the user's channel by the speakers' given names, or else the default."""
        place = user_place(self.given_speakers)
        return default if place is None else place

    def version(self) -> list[Any]:
        """Return what must be unchanged for training to reuse this recording's activity."""
        version = [*source_version(self.source), self.expected_duration_s]
        # These count only where they are stated, so that earlier runs are still found.
        picks = self.stated_speakers
        version += [picks] if picks != CHANNEL_NAMES and not self.has_audio else []
        return [*version, "trusted"] if self.reading.trust_timing else version

    def estimated_duration_s(self, size_bytes: int) -> float:
        """Return its stated length, or else one that is guessed from the size of its files."""
        if self.stated_duration_s:
            # A longer one fails as soon as it is read, and must not upset the plan.
            return min(self.stated_duration_s, MAX_DURATION_S)
        if not self.has_audio:
            return size_bytes / TYPICAL_TIMING_BYTES_PER_S
        is_lossy = storage.suffix(self.paths[0]) in LOSSY_SUFFIXES
        return size_bytes / (TYPICAL_LOSSY_BYTES_PER_S if is_lossy else TYPICAL_AUDIO_BYTES_PER_S)


@dataclass(frozen=True, slots=True)
class Pair(QuicklyPickled):
    """A natural clip and its perturbed twin."""

    id: str
    edit_type: str
    natural_source: AudioSource | TimingSource
    edited: Recording
    stated_source_id: str = ""

    @property
    def natural(self) -> Recording:
        """The natural clip, under the published code's name. Made on demand, it saves memory."""
        edited = self.edited
        name = f"{self.id}__natural_ref_for__{edited.id}"
        reading = Reading(edited.reading.speakers, edited.reading.trust_timing)
        source, duration_s = self.natural_source, edited.stated_duration_s
        return Recording(name, source, duration_s, edited.columns, reading=reading)

    @property
    def stated_edit_s(self) -> tuple[float, float] | None:
        """Where the manifest says that the edit lies."""
        with suppress(KeyError, ValueError):
            start_s, end_s = (float(self.edited.columns[n]) for n in ("edit_start_s", "edit_end_s"))
            return (start_s, end_s) if math.isfinite(start_s + end_s) else None
        return None

    @property
    def sidecar(self) -> File:
        """The edited clip's JSON, which may describe the edit."""
        source = self.edited.source
        return source.sidecars[0] if isinstance(source, AudioSource) else File(source.path)

    @property
    def source_id(self) -> str:
        """The recording that both were cut from; intervals resample by it."""
        return self.stated_source_id or self.edited.id.partition("__")[0]


def make_pair(
    edited: Recording,
    natural_source: AudioSource | TimingSource,
    edit_type: str,
    pair_id: str = "",
    source_id: str = "",
) -> Pair:
    """Pair an edited recording with its natural source; the pair's id defaults to the former's."""
    return Pair(pair_id or edited.id, sys.intern(edit_type), natural_source, edited, source_id)


def source_version(source: AudioSource | TimingSource) -> list[Any]:
    """Return a source's settings and its files' stamps, for a fingerprint."""
    stated = storage.stated_fields(source)
    if isinstance(source, TimingSource):
        return [stated, [File(path).stamp() for path in source.paths]]
    # A sidecar may redact the audio.
    stamps = [file.stamp() for file in (*source.files, *source.sidecars)]
    return [stated, stamps, source.session_json and File(source.session_json).stamp()]


Entry = Recording | Pair
"""What a row of a manifest describes."""


def clips_of(entry: Entry) -> tuple[Recording, ...]:
    """Return a recording alone, or a pair's natural clip and then its edited one."""
    return (entry.natural, entry.edited) if isinstance(entry, Pair) else (entry,)


def own_clip(entry: Entry) -> Recording:
    """Return the recording that has the entry's row: itself, or a pair's edited clip."""
    return entry.edited if isinstance(entry, Pair) else entry


class AudioReference(Document):
    """Where scored audio is and which version of it was scored, so that a report can play it."""

    source: AudioSource
    version: str

    @classmethod
    def of(cls, source: AudioSource) -> "AudioReference":
        """Refer to the audio as it is now."""
        return cls(source=source, version=storage.fingerprint(source_version(source)))

    def unchanged(self) -> AudioSource:
        """Return what to listen to, mono or not, or raise if it is no longer what was scored."""
        if AudioReference.of(self.source) != self:
            raise InputError(f"{self.source.paths[0]} has changed or gone since it was scored")
        return replace(self.source, allow_mono=True)


log = logging.getLogger(__name__)

_SPEECH_WORD = re.compile(
    r"(?<!con)text|transcri|utterance|content|annotation|said|says|sentence|(?<![a-z])words?|caption"
    r"|message|quote|summary|answer|question|reply|response"
)
MAX_LABEL_WORDS = 3


def _is_sentence(cell: str) -> bool:
    """Tell running text, of any script, from a label, a date or a path."""
    return len(cell.split() if cell.isascii() else words(cell)) > MAX_LABEL_WORDS


def may_hold_words(recordings: Sequence[Recording], needed: Collection[str | None]) -> list[str]:
    """Return the columns that may hold what was said, by their names or their cells, and say which.

    The `needed` ones, which name groups or pairs, and paths are never among them.
    """
    found = {
        key
        for recording in recordings
        for name, cell in recording.columns.items()
        if _SPEECH_WORD.search(key := plain_key(name)) or _is_sentence(cell)
    }
    kept = {"id", SPEAKERS_COLUMN, *map(plain_key, filter(None, needed))}
    left_out = sorted(key for key in found - kept if not key.endswith(("path", "_abs")))
    if others := sorted({plain_key(name) for name in recordings[0].columns} - {*left_out}):
        dropped = f", and leaves out {', '.join(left_out)}" if left_out else ""
        log.info("--no-quotes keeps the manifest's columns %s%s", ", ".join(others), dropped)
    return left_out


def column_names(recordings: Iterable[Recording]) -> list[str]:
    """Return the names of the manifest's own columns, in order."""
    return list({name: None for recording in recordings for name in recording.columns})


class CarriedColumns:
    """A manifest's own columns, carried into a result table as text."""

    def __init__(self, columns: Iterable[str], own: pa.Schema, skip: Sequence[str] = ()) -> None:
        names = [name for name in columns if name and plain_key(name) not in skip]
        # A table of ours may be the manifest, and have both `version` and `manifest_version`.
        taken = {*own.names, *map(plain_key, names)}
        self._names = dict(zip(names, names, strict=True))
        for name in (name for name in names if plain_key(name) in own.names):
            while plain_key(self._names[name]) in taken:
                self._names[name] = f"manifest_{self._names[name]}"
            taken.add(plain_key(self._names[name]))
        self.schema = pa.schema([*own, *((name, pa.string()) for name in self._names.values())])

    def added_to(self, table: pa.Table, recordings: Sequence[Recording]) -> pa.Table:
        """Return `table`, which has a row per recording, with the columns appended."""
        for name, shown_as in self._names.items():
            cells = [recording.columns.get(name) for recording in recordings]
            table = table.append_column(shown_as, pa.array(cells, pa.string()))
        return table
