"""The cache that stages share: anything that is computed once for a recording.

An entry is found by the hash of the recording's whole content, wherever that lies. A small note
per input file remembers the hash for as long as the file is untouched.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import TimingSource, source_version
from turnnat_ray.errors import InputError, TurnNatError
from turnnat_ray.io import storage
from turnnat_ray.io.cache_folder import CacheFolder, write_entry

T = TypeVar("T")
Source = AudioSource | TimingSource

NOTES_FOLDER = "hashes"


class _Note(NamedTuple):
    """What the cache knows of the file at one path, with one size and modification time."""

    sha256: str = ""
    touch: str = ""
    """The file's `storage.touch_mark` when it was hashed."""
    was_replaced: bool = False
    """Whether it has had another content, to which entries found by its stamp may belong."""
    renewal: str = ""
    """The id of the last run with `--recompute` that used the file."""
    renewed: tuple[str, ...] = ()
    """The keys of the entries that this run has replaced."""


@lru_cache(maxsize=8)
def _sha256(file: File, *_state: object) -> str:
    """Hash a file once in a process, as a read-only cache cannot keep a note of the hash."""
    with file.open() as stream:
        return storage.stream_sha256(stream)


class _Input:
    """One of a recording's files as it is now, and the cache's note on it."""

    def __init__(self, cache_dir: str, file: File) -> None:
        self._cache_dir, self._file, self._touch = cache_dir, file, storage.touch_mark(file.path)
        self._stamp = storage.stamp(file.path)
        key = storage.fingerprint(file.path, file.member, self._stamp)
        self._location = storage.join(cache_dir, NOTES_FOLDER, key[:2], f"{key}.json")
        self.note = _Note()
        with suppress(InputError, TypeError):
            self.note = _Note(**storage.read_json(self._location))

    @property
    def is_hashed(self) -> bool:
        return bool(self.note.sha256) and self.note.touch == self._touch

    def is_unchanged(self) -> bool:
        path = self._file.path
        return (storage.stamp(path), storage.touch_mark(path)) == (self._stamp, self._touch)

    def save(self) -> bool:
        """Write the note, and tell whether the cache took it."""
        with suppress(TurnNatError):  # A finished cache may be read-only, or its disk full.
            content = json.dumps(self.note._asdict()).encode()
            return write_entry(self._cache_dir, self._location, content)
        return False

    def hash(self, renewal: str) -> None:
        """Hash the file unless the note is current. `--recompute` ignores earlier runs' notes."""
        note = self.note
        if self.is_hashed and renewal in ("", note.renewal):
            return
        sha256 = _sha256(self._file, self._stamp, self._touch, renewal)
        was_replaced = note.was_replaced or note.sha256 not in ("", sha256)
        self.note = _Note(sha256, self._touch, was_replaced, renewal)
        self.save()


def _inputs(cache_dir: str, source: Source) -> list[_Input]:
    files = source.files if isinstance(source, AudioSource) else [*map(File, source.paths)]
    return [_Input(cache_dir, file) for file in files]


def _content_identity(source: Source, inputs: list[_Input]) -> list[Any]:
    hashes = [one.note.sha256 for one in inputs]
    if isinstance(source, TimingSource):
        return [storage.stated_fields(replace(source, path=storage.suffix(source.path))), hashes]
    # Of the sidecars only the redactions count, so an edited transcript costs no decoding.
    anywhere = replace(source, paths=(), member="", stated_sidecars=(), session_json="")
    return [storage.stated_fields(anywhere), hashes, source.redactions()]


def _stamped_identity(source: Source) -> list[Any]:
    """Return what 0.1.0 found an entry by: the files' paths, sizes and modification times."""
    if isinstance(source, TimingSource):
        return source_version(source)
    return [
        storage.stated_fields(replace(source, stated_sidecars=(), session_json="")),
        [storage.stamp(path) for path in source.paths],
        source.redactions(),
    ]


@dataclass(frozen=True)
class Artefact(Generic[T]):
    """A kind of cache entry, found by a recording's content and by what else it depends on."""

    name: str
    """The name of its folder in the cache."""
    version: int
    """Raise it when the same inputs would give another content."""
    suffix: str
    to_bytes: Callable[[T], bytes]
    from_bytes: Callable[[bytes], T]
    """Raises `ValueError` for a damaged entry, which is then computed again."""

    def _place(self, cache_dir: str, identity: list[Any], depends_on: tuple[Any, ...]) -> str:
        key = storage.fingerprint(*identity, *depends_on, self.version)
        return storage.join(cache_dir, self.name, key[:2], key + self.suffix)

    def _read(self, location: str) -> T | None:
        with suppress(InputError, ValueError):
            return self.from_bytes(storage.read_bytes(location))
        return None

    def location(self, cache_dir: str, source: Source, *depends_on: Any) -> str:
        """Return where the entry is, as far as that can be told without reading the recording.

        For content that the cache has not seen at this path, nothing is there.
        """
        inputs = _inputs(cache_dir, source)
        if all(one.is_hashed for one in inputs):
            location = self._place(cache_dir, _content_identity(source, inputs), depends_on)
            if storage.exists(location):
                return location
        return self._place(cache_dir, _stamped_identity(source), depends_on)

    def load(
        self,
        cache_dir: str | None,
        source: Source,
        compute: Callable[[], T],
        *depends_on: Any,
        amend: Callable[[T], T] = lambda value: value,
        stores: bool = True,
    ) -> T:
        """Return the entry, computing and storing it if need be. Without a cache, compute it.

        `depends_on` are JSON-like: models, settings. `amend` brings a stored value up to date.
        Nothing new is stored in a cache that is read-only, or if `stores` is false.
        """
        if cache_dir is None:
            return compute()
        renewal = cache_dir.renewal if isinstance(cache_dir, CacheFolder) else ""
        inputs = _inputs(cache_dir, source)
        first, stamped = inputs[0], self._place(cache_dir, _stamped_identity(source), depends_on)
        # A cache of 0.1.0 that can take no notes would cost a reading of the corpus in every run.
        is_new = not (renewal or any(one.note.sha256 for one in inputs))
        is_closed = is_new and storage.exists(stamped) and not first.save()
        if is_closed and (stored := self._read(stamped)) is not None:
            return amend(stored)

        for one in inputs:
            one.hash(renewal)
        location = self._place(cache_dir, _content_identity(source, inputs), depends_on)
        is_due = bool(renewal) and storage.stem(location) not in first.note.renewed
        stored = None if is_due else self._read(location)
        is_in_place = stored is not None
        if not (is_due or is_in_place or any(one.note.was_replaced for one in inputs)):
            stored = self._read(stamped)
        value = compute() if stored is None else amend(stored)
        if is_in_place and value is stored:
            return value

        # What was heard of a file that is still being written belongs to no hash.
        if not all(one.is_unchanged() for one in inputs):
            raise InputError("its file changed while it was being read; run again")
        # A value that was found serves even if the cache's disk is full.
        with suppress(*(() if stored is None else (TurnNatError,))):
            is_stored = stores and write_entry(cache_dir, location, self.to_bytes(value))
            if is_stored and (is_due or stored is not None) and storage.exists(stamped):
                storage.remove(stamped)
        if is_due:
            first.note = first.note._replace(renewed=(*first.note.renewed, storage.stem(location)))
            first.save()
        return value
