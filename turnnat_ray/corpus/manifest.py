"""Manifests of recordings and of pairs, and the folders and corpora that stand in for them."""

import gc
import heapq
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from turnnat_ray.audio.decode import AUDIO_SUFFIXES, HEADERLESS_SUFFIXES
from turnnat_ray.corpus.annotations import list_recordings_in
from turnnat_ray.corpus.formats.catalog import SUFFIXES, is_annotation, is_span_table
from turnnat_ray.corpus.recording import Pair, Recording, TimingSource, own_clip
from turnnat_ray.corpus.row_reader import (
    KNOWN_COLUMNS,
    OFFSET_NEEDS_AUDIO,
    RowReader,
    audio_source,
    list_recordings,
    reading_of,
)
from turnnat_ray.corpus.rows import InputFile, InputRow, object_rows, read_rows
from turnnat_ray.corpus.settings import InputSettings, ListedManifest, NamedFiles, Partition
from turnnat_ray.corpus.span_corpus import is_span_corpus, list_conversations
from turnnat_ray.corpus.speakers import names_in_stems
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

Selected = TypeVar("Selected", Recording, Pair)


def partition_of(recording_id: str) -> Partition:
    """Return train, dev or test, about 8:1:1, from a hash of the id alone."""
    tenth = zlib.crc32(recording_id.encode()) % 10
    return "test" if tenth == 0 else "dev" if tenth == 1 else "train"


def item_id(entry: Recording | Pair) -> str:
    """Return the id that is unique in a manifest; pairs may share a `pair_id`."""
    return own_clip(entry).id


def audio_recording(recording_id: str, path: str, settings: InputSettings) -> Recording:
    """Describe a single two-channel file."""
    source = audio_source(settings, (storage.absolute(path),))
    return Recording(recording_id, source, reading=reading_of(settings))


def _without_audio(recordings: Iterable[Recording], settings: InputSettings) -> list[Recording]:
    if settings.track_offset_s:
        raise InputError(f"--track-offset-s: {OFFSET_NEEDS_AUDIO}")
    reading = reading_of(settings)
    return [replace(recording, reading=reading) for recording in recordings]


def _annotated(path: str, recording_id: str) -> list[Recording]:
    """Return the recordings of an annotation, which may be a whole corpus."""
    several = list_conversations(path) if is_span_corpus(path) else list_recordings_in(path)
    return several or [Recording(recording_id, TimingSource(path))]


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Pause the garbage collector, which adds a seventh to the time of reading a large manifest."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def thinned(entries: Iterable[Selected], settings: InputSettings) -> list[Selected]:
    """Apply the limit and the sample, and sort by id."""

    def lot(entry: Selected) -> int:
        return storage.seed_from(settings.sample_seed, item_id(entry))

    taken: Iterable[Selected] = islice(entries, settings.limit)
    if settings.sample:
        taken = heapq.nsmallest(settings.sample, taken, key=lot)
    return sorted(taken, key=item_id)


@_without_collecting()
def select(
    path: str, placed: Iterable[tuple[int | str, Selected]], settings: InputSettings
) -> list[Selected]:
    """Refuse duplicates, apply the partition, the limit and the sample, and sort by id.

    An entry's place is its row's number, or its file's name in a folder.
    """

    def unique() -> Iterator[Selected]:
        places: dict[str, int | str] = {}
        for place, entry in placed:
            key = item_id(entry)
            if places.setdefault(key, place) != place:
                raise InputError(
                    f"{path}: {'rows' if isinstance(place, int) else 'files'} {places[key]} and "
                    f"{place} have the same id {key!r}; give each its own"
                )
            if settings.partition == "all" or settings.partition == partition_of(
                entry.source_id if isinstance(entry, Pair) else entry.id
            ):
                yield entry

    if settings.has_window:  # The window comes first, and may well be empty.
        return sorted(unique(), key=item_id)
    if not (entries := thinned(unique(), settings)):
        within = "" if settings.partition == "all" else f" in the {settings.partition} partition"
        raise InputError(f"{path} has no rows{within}")
    return entries


def _folder_recordings(folder: str, settings: InputSettings) -> Iterator[tuple[str, Recording]]:
    if not ((names := list_recordings(folder)) or settings.has_window):
        raise InputError(f"{folder} holds no audio or annotation files")
    for name in names:
        if re.search("[\udc80-\udcff]", name):
            raise InputError(f"{folder}: the name {name!a} is not UTF-8; rename the file")
        path, recording_id = storage.join(folder, name), storage.with_suffix(name, "")
        if storage.suffix(name) in AUDIO_SUFFIXES | HEADERLESS_SUFFIXES:
            yield name, audio_recording(recording_id, path, settings)
        else:
            yield name, _without_audio([Recording(recording_id, TimingSource(path))], settings)[0]


def _located(manifest: str) -> str:
    return manifest if isinstance(manifest, ListedManifest) else storage.absolute(manifest)


def is_corpus_folder(manifest: str) -> bool:
    """Tell whether a folder stands in for the manifest."""
    return not isinstance(manifest, ListedManifest) and storage.is_folder(
        storage.absolute(manifest)
    )


def _rows(path: str) -> Iterator[InputRow]:
    if isinstance(path, ListedManifest):
        return object_rows("the manifest", enumerate(path.rows, 1))
    if storage.suffix(path) in AUDIO_SUFFIXES:
        raise InputError(f"{path} is audio, not a manifest; name its folder or list it in a CSV")
    return read_rows(path, *KNOWN_COLUMNS)


def _holds_spans(path: str) -> bool:
    """Tell a corpus of spans from a manifest of files. JSON may be either."""
    if isinstance(path, ListedManifest):
        return False
    is_annotation = storage.suffix(path) in {suffix.lower() for suffix in SUFFIXES} - {".json"}
    return is_annotation or is_span_corpus(path) or is_span_table(path)


def _in_named_files(files: NamedFiles, recording_id: str | None) -> list[Recording]:
    if files.manifest:
        return read_recordings(files.manifest, files)
    timing = storage.absolute(files.timing) if files.timing else ""
    paths = tuple(map(storage.absolute, files.locations))
    if len(paths) == 2 and (
        files.second_timing or (files.second_audio and all(map(is_annotation, paths)))
    ):
        name = recording_id or "+".join(map(storage.stem, paths))
        return _without_audio(
            [Recording(name, TimingSource(paths[0], second_path=paths[1]))], files
        )
    if not files.audio:
        found = _without_audio(_annotated(timing, recording_id or storage.stem(timing)), files)
        if len(found) == 1:
            return [replace(found[0], id=recording_id or storage.stem(timing))]
        named = [recording for recording in found if recording.id == recording_id]
        if recording_id and not named:
            raise InputError(f"--segment-id: {timing} holds no recording {recording_id!r}")
        return named or select(timing, enumerate(found, 1), files)
    paths = tuple(map(storage.absolute, filter(None, (files.audio, files.second_audio))))
    if storage.suffix(paths[-1]) in map(str.lower, SUFFIXES):
        raise InputError(f"{paths[-1]} is no audio; give an annotation or transcript with --timing")
    stems = [*map(storage.stem, paths)]
    names = names_in_stems(stems) if files.second_audio else ()
    reading = replace(reading_of(files), transcript_path=timing, file_names=names)
    return [Recording(recording_id or "+".join(stems), audio_source(files, paths), reading=reading)]


def with_log(recording: Recording, log: str | None) -> Recording:
    """Give a recording the log that an option names, if any."""
    reading = replace(recording.reading, log_path=storage.absolute(log) if log else "")
    return replace(recording, reading=reading)


def named_recordings(files: NamedFiles, recording_id: str | None = None) -> list[Recording]:
    """Return the recordings that a command's options name: one, unless a file holds a corpus."""
    recordings = _in_named_files(files, recording_id)
    if files.log and recordings[1:]:
        raise InputError(f"--log is for one recording, and {files.timing} holds several")
    return [with_log(recordings[0], files.log)] if files.log else recordings


def read_recordings(manifest: str, settings: InputSettings) -> list[Recording]:
    """Return the recordings of a manifest, a corpus of spans or a folder, in id order."""
    path = _located(manifest)
    if is_corpus_folder(path):
        return select(path, _folder_recordings(path, settings), settings)
    if _holds_spans(path):
        recordings = _without_audio(_annotated(path, storage.stem(path)), settings)
        return select(path, enumerate(recordings, 1), settings)
    reader = RowReader(storage.absolute(path), settings)
    recordings = select(path, ((r.number, reader.recording(r)) for r in _rows(path)), settings)
    # Sidecars are opened here only if the first shows that they name the speakers' files.
    anywhere = InputRow(0, {}, InputFile(path, {}))
    if recordings and reader.with_named_speakers(anywhere, recordings[0]):
        return [reader.with_named_speakers(anywhere, r) or r for r in recordings]
    return recordings


def has_pairs(manifest: str) -> bool:
    """Tell whether a manifest's first row names a natural clip."""
    path = _located(manifest)
    first = None if is_corpus_folder(path) or _holds_spans(path) else next(_rows(path), None)
    return bool(first and first.first("natural_audio_path", "natural_timing_path"))


def read_pairs(manifest: str, settings: InputSettings) -> list[Pair]:
    """Return a manifest's pairs in id order."""
    path = _located(manifest)
    if is_corpus_folder(path):
        raise InputError(f"{path} is a folder; pairs need a manifest, such as `perturb` writes")
    reader, n_rows = RowReader(storage.absolute(path), settings), 0

    def pairs() -> Iterator[tuple[int, Pair]]:
        nonlocal n_rows
        for row in _rows(path):
            n_rows += 1
            yield row.number, reader.pair(row)

    selected = select(path, pairs(), settings)
    if len(reader.unread_clips) == n_rows:
        raise InputError(
            f"{path} leaves each pair's type or natural clip to its JSON, and none can be read "
            f"({reader.unread_clips[0]}); if the files were moved, use --path-map OLD=NEW"
        )
    return selected
