"""What a manifest's columns mean: from a row to a recording or a pair, and its files."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from turnnat_ray.audio.decode import AUDIO_SUFFIXES, HEADERLESS_SUFFIXES
from turnnat_ray.audio.files import UNREADABLE, File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.catalog import SUFFIXES
from turnnat_ray.corpus.recording import Pair, Reading, Recording, TimingSource, make_pair
from turnnat_ray.corpus.rows import Cells, InputFile, InputRow
from turnnat_ray.corpus.settings import MAX_OFFSET_S, InputSettings, ReadingSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import buckets, storage
from turnnat_ray.io.text import parse_json, read_text

MAX_REMEMBERED_FOLDERS = 100_000


def _with_slashes(location: str) -> str:
    """Read a path from Windows as one from anywhere else."""
    is_windows = "\\" in location and not os.path.exists(location)
    return location.replace("\\", "/") if is_windows else location


def is_there(location: str) -> bool:
    """Tell whether a file can be found at one of the places that a relative path may mean."""
    return File(location).stamp() not in (None, UNREADABLE)


class Locator:
    """Makes a manifest's paths absolute, with as few look-ups in storage as possible."""

    def __init__(self, path_map: Sequence[str]) -> None:
        moves = [_with_slashes(move).partition("=") for move in path_map]
        self._moves = [(old.rstrip("/") + "/", storage.absolute(new)) for old, _, new in moves]
        self._moves.sort(key=lambda move: -len(move[0]))
        self._working_folder = os.getcwd()
        self._names_here = frozenset(os.listdir())
        self._folders: dict[tuple[str, str], str] = {}

    def _absolute(self, location: str, base: str) -> str:
        folder, slash, name = location.rpartition("/")
        if (known := self._folders.get((folder + slash, base))) is None:
            if len(self._folders) == MAX_REMEMBERED_FOLDERS:
                self._folders.clear()
            known = storage.join(storage.absolute(folder + slash or ".", base), "")
            self._folders[folder + slash, base] = known
        return known + name

    def find(self, row: InputRow, location: str, folder: str) -> str:
        """Apply the path map, then start a relative path at `folder` or the working directory."""
        location = _with_slashes(location)
        for old, new in self._moves:
            if location.startswith(old):
                return storage.join(new, location[len(old) :])
        beside = self._absolute(location, folder)
        top = location.partition("/")[0]
        if folder == self._working_folder or not (top in self._names_here or top in (".", "..")):
            return beside
        here = self._absolute(location, self._working_folder)
        if beside == here or not is_there(here):
            return beside
        if not is_there(beside):
            return here
        if storage.is_uri(beside) or not os.path.samefile(beside, here):
            raise row.error(f"{location} could be {beside} or {here}; write an absolute path")
        return beside


def _walk_bucket(folder: str) -> Iterator[str]:
    paths = buckets.list_tree(folder)
    runs = tuple(path.removesuffix("run.json") for path in paths if path.endswith("/run.json"))
    return (path for path in paths if not (path.startswith(runs) or "/." in f"/{path}"))


def walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the paths of the files under a folder, from it. Runs' folders are left out."""
    if storage.is_uri(folder):
        yield from _walk_bucket(folder)
        return
    try:
        names, folders = storage.list_names(folder), set(storage.list_folders(folder))
    except InputError:
        if not above:
            raise
        yield ""
        return
    real = os.path.realpath(folder)
    # A run's output holds clips and activity, which must not join the corpus on the next run.
    if real in above or (above and "run.json" in names):
        return
    for name in names:
        if name.startswith("."):
            continue
        if name in folders:
            inside = walk(storage.join(folder, name), (*above, real))
            yield from (f"{name}/{path}" for path in inside)
        else:
            yield name


def list_recordings(folder: str) -> list[str]:
    """Return the paths, from `folder`, of the audio under it or else of the annotations.

    A folder that cannot be listed is among them, with its slash, so that it ends as a failure.
    """
    paths = list(walk(folder))
    closed = [path for path in paths if path.endswith("/")]
    if audio := [path for path in paths if storage.suffix(path) in AUDIO_SUFFIXES]:
        return audio + closed
    # Tools write one transcript in several formats, of which the most exact is taken.
    annotations: dict[str, str] = {}
    for suffix in map(str.lower, SUFFIXES):
        for path in (path for path in paths if storage.suffix(path) == suffix):
            annotations.setdefault(storage.with_suffix(path, ""), path)
    # These cannot be read, but their refusal says what to do.
    headerless = [path for path in paths if storage.suffix(path) in HEADERLESS_SUFFIXES]
    return (sorted(annotations.values()) or headerless) + closed


log = logging.getLogger(__name__)

SPEAKER_COLUMNS = ("participant1_relpath_abs", "participant2_relpath_abs")
SIDECAR_COLUMNS = ("participant1_json_path", "participant2_json_path")
SPEAKER_KEYS = ("participant1_abs", "participant2_abs")
TAR_COLUMNS = ("tar_path", "member_flac", "member_json")
ID_COLUMNS = ("id", "session_id", "source_natural_stem", "natural_stem")
PAIR_ID_COLUMNS = ("session_id", "id", "pair_id")
TYPE_COLUMNS = ("edit_type", "type", "augmentation_type")
DURATION_COLUMNS = ("duration_sec", "duration_s")
OFFSET_COLUMN = "track_offset_s"
OFFSET_NEEDS_AUDIO = "a track offset moves audio; shift an annotation's times in its file"
INPUT_COLUMNS = frozenset(
    {*SPEAKER_COLUMNS, *SIDECAR_COLUMNS, *TAR_COLUMNS, OFFSET_COLUMN, "log_path"}
    | {f"{side}{kind}_path" for side in ("", "natural_") for kind in ("audio", "timing", "json")}
)
KNOWN_COLUMNS = INPUT_COLUMNS.union(ID_COLUMNS, PAIR_ID_COLUMNS, TYPE_COLUMNS, DURATION_COLUMNS)
MAX_SHARED_CELLS = 100_000


def audio_source(
    settings: ReadingSettings,
    paths: tuple[str, ...],
    sidecars: tuple[str, ...] = (),
    member: str = "",
) -> AudioSource:
    """Return the source that reads `paths` with the run's channel settings."""
    return AudioSource(
        paths,
        settings.channels,
        settings.allow_mono,
        settings.suppress_leakage,
        member,
        sidecars if any(sidecars) else (),
        track_offset_s=settings.track_offset_s,
    )


def reading_of(settings: ReadingSettings) -> Reading:
    """Return what the options say of every recording."""
    return Reading(settings.speakers, settings.trust_timing)


def _read_object(location: str) -> dict[str, Any]:
    if storage.is_pipe(location):  # It would hold up the planning of the whole run.
        raise InputError(f"{location} is a pipe, not a file")
    document = parse_json(read_text(location), location)
    return document if isinstance(document, dict) else {}


def _cause(error: InputError, row: InputRow) -> str:
    return str(error).removeprefix(str(row.error("")))


class RowReader:
    """Turns one manifest's rows into recordings and pairs."""

    def __init__(self, path: str, settings: InputSettings) -> None:
        self._folder = storage.parent(path)
        self._settings = settings
        self._reading = reading_of(settings)
        self._has_warned = False
        self._locator = Locator(settings.path_map)
        self._table: InputFile | None = None
        self._carried_names: tuple[str, ...] = ()
        self._carried_places: dict[str, int] = {}
        self._shared_cells: dict[str, str] = {}
        self.unread_clips: list[InputError] = []
        """An error for each pair whose JSON was needed and could not be read."""

    def _path(self, row: InputRow, column: str) -> str:
        cell = row.cells.get(column)
        return self._locator.find(row, cell, self._folder) if cell else ""

    def _named_in(self, row: InputRow, sidecar: str, location: str) -> str:
        """Resolve a path in a JSON file against that file's folder, or else the manifest's."""
        own, shared = (
            self._locator.find(row, location, folder)
            for folder in (storage.parent(sidecar), self._folder)
        )
        is_shared = own != shared and not is_there(own) and is_there(shared)
        return shared if is_shared else own

    def _speakers_in(self, row: InputRow, sidecar: str) -> AudioSource | None:
        """Return the speakers' own files, if a session's JSON names them."""
        document = _read_object(sidecar)
        named = [document.get(key) for key in SPEAKER_KEYS]
        # A clip's JSON may name the speakers of the recording that it was cut from.
        if "augmentation_type" in document or not all(isinstance(n, str) and n for n in named):
            return None
        paths = (self._named_in(row, sidecar, str(name)) for name in named)
        return replace(audio_source(self._settings, tuple(paths)), session_json=sidecar)

    def with_named_speakers(self, row: InputRow, recording: Recording) -> Recording | None:
        """Return the recording as the speakers' files that its JSON names, if they are there."""
        source = recording.source
        if not isinstance(source, AudioSource) or source.member or len(source.stated_sidecars) != 1:
            return None
        try:
            speakers = self._speakers_in(row, source.stated_sidecars[0])
        except InputError:  # Whoever needs this sidecar reports it, at the cost of one item.
            return None
        if speakers is None or not any(File(path).exists() for path in speakers.paths):
            return None
        return replace(recording, source=replace(speakers, track_offset_s=source.track_offset_s))

    def _source(self, row: InputRow) -> AudioSource | TimingSource:
        cells, settings = row.cells, self._settings
        if row.first(*SPEAKER_COLUMNS):
            paths = tuple(self._path(row, column) for column in SPEAKER_COLUMNS)
            if not all(paths):
                raise row.error(f"fill both {' and '.join(SPEAKER_COLUMNS)}")
            sidecars = tuple(self._path(row, column) for column in SIDECAR_COLUMNS)
            return audio_source(settings, paths, sidecars)
        is_tar = cells.get("source_type", "").lower() == "tar"
        if is_tar or (cells.get("tar_path") and not cells.get("audio_path")):
            archive, member = self._path(row, "tar_path"), row.first("member_flac")
            if not archive or not member:
                raise row.error("a tar row needs tar_path and member_flac")
            return audio_source(settings, (archive,), (row.first("member_json"),), member)
        sidecar = self._path(row, "json_path")
        if audio := self._path(row, "audio_path"):
            return audio_source(settings, (audio,), (sidecar,))
        if timing := self._path(row, "timing_path"):
            return TimingSource(timing, second_path=self._path(row, "second_timing_path"))
        try:
            if sidecar and (speakers := self._speakers_in(row, sidecar)):
                return speakers
        except InputError as error:
            if _cause(error, row) != str(error):
                raise
            # Reading the JSON again in a worker makes this one row fail, with the same reason.
            return TimingSource(sidecar)
        if blank := [name for name in ("audio_path", "timing_path") if name in cells]:
            raise row.error(f"{blank[0]} is blank; fill it or remove the row")
        raise row.error(
            f"needs audio_path, timing_path, or {' and '.join(SPEAKER_COLUMNS)}; "
            f"the columns are {', '.join(row.table.spellings.values())}"
        )

    def _with_offset(
        self, row: InputRow, source: AudioSource | TimingSource
    ) -> AudioSource | TimingSource:
        offset_s = self._settings.track_offset_s
        if row.cells.get(OFFSET_COLUMN):
            if abs(offset_s := row.number_in(OFFSET_COLUMN)) > MAX_OFFSET_S:
                raise row.error(f"{OFFSET_COLUMN} must be seconds within an hour, not {offset_s:g}")
            if isinstance(source, AudioSource):
                return replace(source, track_offset_s=offset_s)
        if (
            offset_s
            and isinstance(source, TimingSource)
            and source.path != self._path(row, "json_path")
        ):
            raise row.error(OFFSET_NEEDS_AUDIO)
        return source

    def _duration_s(self, row: InputRow) -> tuple[float | None, tuple[str, ...]]:
        """Return the stated length. A bad one is only a warning, as the decoded one counts."""
        try:
            duration_s = row.number_in(*DURATION_COLUMNS) if row.first(*DURATION_COLUMNS) else 0
            if duration_s < 0:
                raise row.error(f"{next(filter(row.cells.get, DURATION_COLUMNS))} is negative")
        except InputError as error:
            if not self._has_warned:
                log.warning("%s (such rows are taken without a stated length)", error)
                self._has_warned = True
            return None, (f"its length was not checked, as the manifest's {_cause(error, row)}",)
        return duration_s or None, ()

    def _columns(self, row: InputRow) -> Cells:
        """Return the cells to carry into results; users' own columns keep their spelling."""
        if row.table is not self._table:
            self._table, spellings = row.table, row.table.spellings
            keys = [key for key in spellings if key and key not in INPUT_COLUMNS]
            self._carried_names = tuple(k if k in KNOWN_COLUMNS else spellings[k] for k in keys)
            self._carried_places = {key: place for place, key in enumerate(keys)}
        # Most cells repeat, and a million rows should not each hold a copy.
        if len(self._shared_cells) > MAX_SHARED_CELLS:
            self._shared_cells.clear()
        cells = [row.cells[key] for key in self._carried_places]
        shared = tuple(map(self._shared_cells.setdefault, cells, cells))
        return Cells(self._carried_names, self._carried_places, shared)

    def recording(self, row: InputRow, id_columns: tuple[str, ...] = ID_COLUMNS) -> Recording:
        source, recording_id = self._with_offset(row, self._source(row)), row.first(*id_columns)
        if not recording_id:
            if blank := [name for name in id_columns if name in row.cells]:
                raise row.error(f"{blank[0]} is blank; fill it or remove the row")
            file = (
                source.path
                if isinstance(source, TimingSource)
                else source.member or source.paths[0]
            )
            recording_id = storage.stem(file)
        (duration_s, warnings), reading = self._duration_s(row), self._reading
        transcript = self._path(row, "timing_path") if isinstance(source, AudioSource) else ""
        if (log_path := self._path(row, "log_path")) or transcript or warnings:
            reading = replace(
                reading, transcript_path=transcript, log_path=log_path, warnings=warnings
            )
        return Recording(recording_id, source, duration_s, self._columns(row), duration_s, reading)

    def _natural_source(self, row: InputRow) -> AudioSource | TimingSource | None:
        if audio := self._path(row, "natural_audio_path"):
            sidecar = self._path(row, "natural_json_path")
            return audio_source(self._settings, (audio,), (sidecar,))
        timing = self._path(row, "natural_timing_path")
        return TimingSource(timing) if timing else None

    def pair(self, row: InputRow) -> Pair:
        edited, natural = self.recording(row, PAIR_ID_COLUMNS), self._natural_source(row)
        edit_type, source_id = row.first(*TYPE_COLUMNS), row.first("source_natural_stem")
        if not (natural and edit_type) and (sidecar := self._path(row, "json_path")):
            # The manifests that the published code generates leave all three to the clip's JSON.
            try:
                clip = _read_object(sidecar)
            except InputError as error:
                self.unread_clips.append(error)
                # Reading the JSON again in a worker makes this one pair fail, with the same reason.
                clip, natural = {"augmentation_type": "unknown"}, natural or TimingSource(sidecar)
            if not natural and (named := clip.get("natural_reference_wav")):
                natural = audio_source(self._settings, (self._named_in(row, sidecar, str(named)),))
            edit_type = edit_type or str(clip.get("augmentation_type") or "")
            source_id = source_id or str(clip.get("source_natural_stem") or "")
        if natural is None:
            raise row.error(
                "a pair needs natural_audio_path or natural_timing_path, or natural_reference_wav "
                "in the file at json_path; `turnnat score` takes recordings without pairs"
            )
        if not edit_type:
            raise row.error("a pair needs edit_type, or augmentation_type in the file at json_path")
        return make_pair(
            edited, self._with_offset(row, natural), edit_type, row.first("pair_id"), source_id
        )
