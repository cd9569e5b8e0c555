"""Finding the files that a manifest names, or that a folder holds."""

import os
from collections.abc import Iterator, Sequence

from turnnat_ray.audio.decode import AUDIO_SUFFIXES
from turnnat_ray.audio.files import UNREADABLE, File
from turnnat_ray.audio.headerless import HEADERLESS_SUFFIXES
from turnnat_ray.corpus.formats.catalog import SUFFIXES
from turnnat_ray.corpus.rows import InputRow
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

MAX_REMEMBERED_FOLDERS = 100_000


def _with_slashes(location: str) -> str:
    """Read a path from Windows as one from anywhere else."""
    is_windows = "\\" in location and not os.path.exists(location)
    return location.replace("\\", "/") if is_windows else location


def is_there(location: str) -> bool:
    """Tell whether a file can be found at one of the places that a relative path may mean."""
    return File(location).stamp() not in (None, UNREADABLE)


class Locator:
    """Makes a manifest's paths absolute. It is asked millions of times, so it rarely looks."""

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


def is_folder(location: str) -> bool:
    """Tell whether a path is a directory, or a URI a prefix with objects under it."""
    if storage.is_uri(location):
        # In a bucket, a folder is either nothing or an empty object.
        stamp = storage.stamp(location)
        return not (stamp and stamp.size_bytes) and bool(storage.list_names(location))
    return os.path.isdir(location)


def walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the paths of the files under a folder, from it. Runs' folders are left out."""
    try:
        names, folders = storage.list_names(folder), set(storage.list_folders(folder))
    except InputError:
        if not above:
            raise
        yield ""
        return
    real = folder if storage.is_uri(folder) else os.path.realpath(folder)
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
