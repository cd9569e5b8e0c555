"""Paths and URIs, atomic writes and fingerprints.

A location is a `str`: a local path, or a URI that fsspec knows.
"""

import errno
import hashlib
import json
import os
import posixpath
import re
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from unicodedata import normalize

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import buckets
from turnnat_ray.io.buckets import Stamp, Status

T = TypeVar("T")

PACKAGE = Path(__file__).parents[1]
ASSETS = PACKAGE / "assets"
MAX_NAME_BYTES = 120
MAX_DOCUMENT_MB = 100
MAX_WHOLE_FILE_MB = 1000
PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
"""A file that is being written, or whose writer was killed."""
# `json.dumps` would build an encoder for each of a million fingerprints.
_canonical_json = json.JSONEncoder(sort_keys=True, check_circular=False).encode
_NOT_FILES = {
    stat.S_IFDIR: "a folder",
    stat.S_IFSOCK: "a socket",
    stat.S_IFCHR: "a device",
    stat.S_IFBLK: "a device",
}


def is_uri(location: str) -> bool:
    """Tell a URI, such as `s3://bucket/key`, from a local path."""
    return "://" in location


def absolute(location: str, base: str = "") -> str:
    """Resolve `location` against the folder `base`, or the working directory."""
    location = location.removeprefix("file://")
    if is_uri(location):
        return location.rstrip("/")
    with suppress(ValueError):  # Whoever opens a path that cannot exist says so.
        location = os.path.expanduser(location)
    if is_uri(base) and not os.path.isabs(location):
        scheme, _, folder = base.partition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(folder, location))}"
    return os.path.abspath(os.path.join(base, location))


def join(folder: str, *names: str) -> str:
    """Append names to a path or URI."""
    return posixpath.join(folder, *names)


def parent(location: str) -> str:
    """Return the folder of a path or URI."""
    return os.path.dirname(location)


def stem(location: str) -> str:
    """Return the last name without its suffix: `calls/a.wav` gives `a`."""
    return os.path.splitext(os.path.basename(location.rstrip("/")))[0]


def suffix(location: str) -> str:
    """Return the suffix in lower case: `calls/a.WAV` gives `.wav`."""
    return os.path.splitext(location)[1].lower()


def with_suffix(location: str, new_suffix: str) -> str:
    """Return the location with another suffix, which includes its dot."""
    return os.path.splitext(location)[0] + new_suffix


def _unreadable(location: str, error: OSError | ValueError) -> InputError:
    if isinstance(error, ValueError):
        return InputError(f"{location!a}: no path can hold such a character ({error})")
    cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror or error
    return InputError(f"{location}: {cause}")


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except ValueError:  # No file has a NUL in its name.
        return None
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
            return None
        raise _unreadable(path, error) from None


def status(location: str) -> Status | None:
    """Return the file's status, or None if there is no such file; raise if that cannot be told."""
    if is_uri(location):
        return buckets.status(location)
    if (found := _status(location)) is None:
        return None
    return Status(Stamp(found.st_size, str(found.st_mtime_ns)), found.st_mtime, found.st_ctime_ns)


def stamp(location: str) -> Stamp | None:
    """Return the stamp in the file's `status`."""
    return found.stamp if (found := status(location)) else None


def touch_mark(location: str) -> str:
    """Return what changes when a file is replaced, even by one of equal size and time.

    It also changes with the file's name or permissions. An object's stamp needs no such help.
    """
    status = None if is_uri(location) else _status(location)
    return f"{status.st_ino}-{status.st_ctime_ns}" if status else ""


def is_pipe(location: str) -> bool:
    """Tell whether opening a file would wait for another process to write to it."""
    status = None if is_uri(location) else _status(location)
    return bool(status and stat.S_ISFIFO(status.st_mode))


def exists(location: str) -> bool:
    """Tell whether there is a file at a path or URI."""
    return stamp(location) is not None


def is_folder(location: str) -> bool:
    """Tell whether a path is a directory, or a URI a prefix with objects under it."""
    if is_uri(location):
        # In a bucket, a folder is either nothing or an empty object.
        found = stamp(location)
        return not (found and found.size_bytes) and bool(list_names(location))
    return os.path.isdir(location)


def list_names(folder: str) -> list[str]:
    """Return the sorted names in a folder; none if it does not exist."""
    try:
        return sorted(buckets.list_folder(folder) if is_uri(folder) else os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (OSError, ValueError) as error:
        raise _unreadable(folder, error) from None


def list_folders(folder: str) -> list[str]:
    """Return the sorted names of the folders in a folder."""
    if is_uri(folder):
        return sorted(name for name, found in buckets.list_folder(folder).items() if not found)
    return [name for name in list_names(folder) if os.path.isdir(f"{folder}/{name}")]


def for_each(request: Callable[[str], T], locations: Sequence[str]) -> Iterator[T]:
    """Like `map`. Requests to a bucket are made side by side, as each waits for its answer."""
    if locations and is_uri(locations[0]):
        return buckets.in_parallel(request, zip(locations))
    return map(request, locations)


@contextmanager
def _changing(location: str) -> Iterator[None]:
    """Turn a refused write or removal into an error that names the remedy."""
    try:
        yield
    except OSError as error:
        raise_if_full(error, parent(location))
        raise InputError(
            f"cannot write {location}: {error.strerror or error}; "
            "make its folder writable, or choose another place"
        ) from None


def remove(location: str) -> None:
    """Delete a file if it is there."""
    # A read-only disk refuses even to remove what is not there.
    if not (is_uri(location) or os.path.lexists(location)):
        return
    with _changing(location), suppress(FileNotFoundError):
        (buckets.remove if is_uri(location) else os.remove)(location)


def remove_empty_folder(folder: str) -> None:
    """Delete a folder if it is there, and raise if it holds anything. A bucket has none."""
    if os.path.isdir(folder):
        with _changing(folder):
            os.rmdir(folder)


def open_read(location: str) -> BinaryIO:
    """Open a seekable stream; for a URI, reads are ranged."""
    try:
        if is_uri(location):
            return buckets.open_read(location)
        if kind := _NOT_FILES.get(stat.S_IFMT(os.stat(location).st_mode)):
            raise InputError(f"{location} is {kind}, not a file")
        return open(location, "rb")
    except (OSError, ValueError) as error:
        raise _unreadable(location, error) from None


def require_at_most(max_mb: int, n_bytes: int, name: str) -> None:
    """Refuse a file that is too large to be what it is taken for, before it fills the memory."""
    if n_bytes > max_mb * 1_000_000:
        raise InputError(
            f"{name} has {n_bytes / 1e6:,.1f} MB, over the limit of {max_mb} MB; "
            "is it the right file?"
        )


def read_bytes(location: str, max_mb: int = MAX_WHOLE_FILE_MB) -> bytes:
    """Return a file's whole content: the old or the new, if it is being replaced."""
    if is_uri(location):
        try:
            require_at_most(max_mb, n_bytes := buckets.size_bytes(location), location)
            return buckets.read(location, is_empty=not n_bytes)
        except FileNotFoundError as error:
            raise _unreadable(location, error) from None
    with open_read(location) as stream:
        require_at_most(max_mb, os.fstat(stream.fileno()).st_size, location)
        return stream.read()


def raise_if_full(error: BaseException, location: str = "") -> None:
    """End the run if `error` says that a disk or a quota is full."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {location}" if location else ""
        raise RunError(f"the disk is full{where}; free space and run again to resume") from error


@contextmanager
def write_atomically(location: str, by_way_of: str = "") -> Iterator[BinaryIO]:
    """Yield a seekable stream whose content appears at `location` whole or not at all.

    Until then a local file lies beside it, or in the folder `by_way_of` on the same disk.
    """
    # An upload from a finished local file can be repeated; a streamed one cannot.
    folder = tempfile.gettempdir() if is_uri(location) else parent(absolute(location))
    waiting = by_way_of if by_way_of and not is_uri(location) else folder
    temporary = join(waiting, f".{uuid.uuid4().hex}.partial")
    try:
        with _changing(temporary if is_uri(location) else location):
            for needed in {folder, waiting}:
                os.makedirs(needed, exist_ok=True)
            stream = open(temporary, "wb")  # noqa: SIM115
        with stream:
            yield stream
        with _changing(location):
            (buckets.upload if is_uri(location) else os.replace)(temporary, location)
    except OSError as error:
        raise_if_full(error, folder)
        raise
    finally:
        with suppress(OSError):
            os.remove(temporary)


def write_bytes(location: str, content: bytes) -> None:
    """Write a file atomically: a reader finds the old content or the new."""
    with write_atomically(location) as stream:
        stream.write(content)


def write_json(location: str, value: Any) -> None:
    """Write indented UTF-8 JSON atomically. NaN and infinity are errors."""
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_bytes(location, f"{text}\n".encode())


def read_json(location: str, max_mb: int = MAX_DOCUMENT_MB) -> Any:
    """Return a JSON file's value, or raise `InputError`."""
    try:
        return json.loads(read_bytes(location, max_mb))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{location}: not valid JSON ({error})") from None


def stream_sha256(stream: Any) -> str:
    """Return the SHA-256 of a binary stream, in hexadecimal."""
    return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256(location: str) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with open_read(location) as stream:
        return stream_sha256(stream)


def fingerprint(*parts: Any) -> str:
    """Hash JSON-like values into 32 hex digits, the same on every machine."""
    return hashlib.sha256(_canonical_json(parts).encode()).hexdigest()[:32]


def stated_fields(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields that are not at their default, for a fingerprint.

    A release that adds a field thus keeps the fingerprints that users have stored.
    """
    return {
        f.name: value for f in fields(record) if (value := getattr(record, f.name)) != f.default
    }


def seed_from(*parts: Any) -> int:
    """Derive a random seed from ids, so that order and sharding cannot matter."""
    return int(fingerprint(*parts)[:16], 16)


def safe_name(text: str) -> str:
    """Turn an id into a file name. Altered ids gain a hash, so they stay distinct."""
    name = re.sub(r"[^\w.-]|^[.-]", "_", text)
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return name if name and name == text else f"{name}-{fingerprint(text)[:10]}"


def marked(one_id: str) -> str:
    """Return an id with its hash appended, for the file name of an id that clashes with another."""
    return f"{one_id}-{fingerprint(one_id)[:10]}"


def clashing(ids: Iterable[str]) -> frozenset[str]:
    """Return the ids that would share a file on a Mac, so on every system results can be copied.

    >>> sorted(clashing(["A", "a", "B"]))
    ['A', 'a']
    """
    first_by_name: dict[str, str] = {}
    found: set[str] = set()
    for one_id in ids:
        name = normalize("NFD", normalize("NFD", safe_name(one_id)).casefold())
        if (first := first_by_name.setdefault(name, one_id)) != one_id:
            found |= {first, one_id}
    return frozenset(found)


def file_id(one_id: str, clashes: frozenset[str]) -> str:
    """Return what to name an id's files after, given the run's `clashing` ids."""
    return marked(one_id) if one_id in clashes else one_id
