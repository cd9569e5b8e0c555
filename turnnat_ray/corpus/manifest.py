"""Manifests of recordings and of pairs."""

import heapq
import os
import zlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Pair, Recording, TimingSource
from turnnat_ray.corpus.rows import Row, read_rows
from turnnat_ray.corpus.settings import InputSettings, Partition
from turnnat_ray.corpus.span_corpus import is_span_corpus, list_conversations
from turnnat_ray.errors import InputError

Entry = TypeVar("Entry", Recording, Pair)

SPEAKER_COLUMNS = ("participant1_relpath_abs", "participant2_relpath_abs")
SIDECAR_COLUMNS = ("participant1_json_path", "participant2_json_path")
ID_COLUMNS = ("id", "session_id", "source_natural_stem", "natural_stem")
TYPE_COLUMNS = ("edit_type", "type", "augmentation_type")
INPUT_COLUMNS = frozenset(
    {*SPEAKER_COLUMNS, *SIDECAR_COLUMNS}
    | {f"{side}{kind}_path" for side in ("", "natural_") for kind in ("audio", "timing", "json")}
)


def partition_of(recording_id: str) -> Partition:
    tenth = zlib.crc32(recording_id.encode()) % 10
    return "test" if tenth == 0 else "dev" if tenth == 1 else "train"


def audio_recording(recording_id: str, path: str, settings: InputSettings) -> Recording:
    """Describe a single two-channel file."""
    source = AudioSource((storage.absolute(path),), settings.channels, settings.allow_mono)
    return Recording(recording_id, source)


class _RowReader:
    """Turns one manifest's rows into recordings and pairs."""

    def __init__(self, path: str, settings: InputSettings) -> None:
        self._path = path
        self._folder = storage.parent(path)
        self._settings = settings

    def _error(self, row: Row, message: str) -> InputError:
        return InputError(f"{self._path}, row {row.number}: {message}")

    def _resolve(self, row: Row, location: str) -> str:
        """Find a relative path from the manifest's folder or the working directory."""
        if not location:
            return ""
        beside, here = storage.absolute(location, self._folder), storage.absolute(location)
        if beside == here or not storage.exists(here):
            return beside
        if not storage.exists(beside):
            return here
        if storage.is_uri(beside) or not os.path.samefile(beside, here):
            raise self._error(
                row, f"{location} could be {beside} or {here}; write an absolute path"
            )
        return beside

    def _source(self, row: Row, side: str) -> AudioSource | TimingSource | None:
        speakers = [] if side else [row.first(name) for name in SPEAKER_COLUMNS]
        if any(speakers) and not all(speakers):
            raise self._error(row, f"fill both {' and '.join(SPEAKER_COLUMNS)}")
        audio = speakers if any(speakers) else [row.first(f"{side}audio_path")]
        if all(audio):
            paths = tuple(self._resolve(row, path) for path in audio)
            return AudioSource(paths, self._settings.channels, self._settings.allow_mono)
        timing = row.first(f"{side}timing_path")
        return TimingSource(self._resolve(row, timing)) if timing else None

    def _duration_s(self, row: Row) -> float | None:
        """A stated duration only balances shards, so an unreadable one is ignored."""
        try:
            duration_s = float(row.first("duration_sec", "duration_s"))
        except ValueError:
            return None
        return duration_s if 0 < duration_s < float("inf") else None

    def recording(self, row: Row, id_columns: tuple[str, ...] = ID_COLUMNS) -> Recording:
        source = self._source(row, "")
        if source is None:
            raise self._error(
                row,
                f"needs audio_path, timing_path, or {' and '.join(SPEAKER_COLUMNS)}; "
                f"the columns are {', '.join(row.cells)}",
            )
        paths = source.paths if isinstance(source, AudioSource) else (source.path,)
        recording_id = row.first(*id_columns)
        if not recording_id and (blank := [name for name in id_columns if name in row.cells]):
            raise self._error(row, f"{blank[0]} is blank")
        sidecars = [row.first(name) for name in (SIDECAR_COLUMNS if paths[1:] else ["json_path"])]
        return Recording(
            recording_id or storage.stem(paths[0]),
            source,
            tuple(self._resolve(row, path) for path in sidecars) if any(sidecars) else (),
            self._duration_s(row),
            {name: cell for name, cell in row.cells.items() if name not in INPUT_COLUMNS},
        )

    def pair(self, row: Row) -> Pair:
        edited = self.recording(row, ("session_id", "id", "pair_id"))
        source, edit_type = self._source(row, "natural_"), row.first(*TYPE_COLUMNS)
        if source is None:
            raise self._error(row, "a pair needs natural_audio_path or natural_timing_path")
        if not edit_type:
            raise self._error(row, "a pair needs edit_type")
        return make_pair(
            edited,
            source,
            edit_type,
            pair_id=row.first("pair_id"),
            source_id=row.first("source_natural_stem"),
        )


def make_pair(
    edited: Recording,
    natural_source: AudioSource | TimingSource,
    edit_type: str,
    pair_id: str = "",
    source_id: str = "",
) -> Pair:
    """Name a pair's parts as the reference does."""
    pair_id = pair_id or edited.id
    natural = Recording(
        f"{pair_id}__natural_ref_for__{edited.id}",
        natural_source,
        stated_duration_s=edited.stated_duration_s,
        columns=edited.columns,
    )
    return Pair(pair_id, edit_type, natural, edited, source_id or edited.id.partition("__")[0])


def _select(
    path: str, numbered: Iterable[tuple[int, Entry]], settings: InputSettings
) -> list[Entry]:
    """Refuse duplicates, apply the partition and the limit, and sort by id."""

    def unique() -> Iterator[Entry]:
        rows: dict[str, int] = {}
        for number, entry in numbered:
            key = item_id(entry)
            if rows.setdefault(key, number) != number:
                raise InputError(f"{path}: rows {rows[key]} and {number} have the same id {key!r}")
            group = entry.source_id if isinstance(entry, Pair) else entry.id
            if settings.partition in ("all", partition_of(group)):
                yield entry

    def lot(entry: Entry) -> int:
        return storage.seed_from(settings.sample_seed, item_id(entry))

    taken: Iterable[Entry] = islice(unique(), settings.limit)
    if settings.sample:
        taken = heapq.nsmallest(settings.sample, taken, key=lot)
    entries = sorted(taken, key=item_id)
    if not entries:
        within = "" if settings.partition == "all" else f" in the {settings.partition} partition"
        raise InputError(f"{path} has no rows{within}")
    return entries


def item_id(entry: Recording | Pair) -> str:
    """Return the id that is unique in a manifest; pairs may share a `pair_id`."""
    return entry.edited.id if isinstance(entry, Pair) else entry.id


def read_recordings(manifest: str, settings: InputSettings) -> list[Recording]:
    """Return a manifest's recordings in id order."""
    path = storage.absolute(manifest)
    if is_span_corpus(path):
        return _select(path, enumerate(list_conversations(path), 1), settings)
    reader = _RowReader(path, settings)
    return _select(path, ((row.number, reader.recording(row)) for row in read_rows(path)), settings)


def read_pairs(manifest: str, settings: InputSettings) -> list[Pair]:
    """Return a manifest's pairs in id order."""
    path = storage.absolute(manifest)
    reader = _RowReader(path, settings)
    return _select(path, ((row.number, reader.pair(row)) for row in read_rows(path)), settings)
