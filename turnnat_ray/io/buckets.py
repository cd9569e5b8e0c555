"""Object storage through fsspec, waiting out outages. Other modules go through `storage`."""

import errno
import io
import itertools
import logging
import math
import os
import posixpath
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO, NamedTuple, TypeVar

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io.redaction import redact

log = logging.getLogger(__name__)

T = TypeVar("T")

EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}
DEFAULT_PATIENCE_S = 120
MAX_PAUSE_S = 8
READ_AHEAD_BYTES = 1 << 20
PARALLEL_REQUESTS = 16
# One request lists a thousand objects, but a folder may hold millions that nobody asks about.
MIN_NAMES_PER_LISTING, MAX_NAMES_PER_LISTING = 10, 300
# By name, because botocore and aiohttp are optional.
_TRANSIENT_ERRORS = {
    "ConnectionError", "TimeoutError", "HTTPClientError", "ClientConnectionError",
    "ClientPayloadError", "IncompleteReadError",
}  # fmt: skip
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


class Stamp(NamedTuple):
    """What tells that a file changed, without reading it."""

    size_bytes: int
    revision: str


class Status(NamedTuple):
    """A file's stamp, and when it was written."""

    stamp: Stamp
    modified_s: float
    """In seconds since the epoch; NaN if the store does not say."""
    changed_ns: int = 0
    """When a local file was last replaced or changed, which no copy can set."""


def filesystem(uri: str) -> Any:
    """Return the fsspec filesystem of a URI, which remembers no listings."""
    import fsspec

    scheme, _, path = uri.partition("://")
    if scheme in EXTRAS and ":" in path.partition("/")[0]:
        raise InputError(
            f"{redact(uri)}: give credentials in the environment or by a role, not in the URI"
        )
    # Left on, gcsfs asks a metadata server where it runs, to report that with its requests.
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "1")
    # Its experimental client opens no file without a gRPC service that proxies often block.
    os.environ.setdefault("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    try:
        # Other processes write to the same folders, so a remembered listing would mislead.
        return fsspec.filesystem(scheme, use_listings_cache=False)
    except ImportError as error:
        advice = f"pip install 'turnnat-ray[{EXTRAS[scheme]}]'" if scheme in EXTRAS else error
        raise RunError(f"{scheme}:// needs another package: {advice}") from None
    except ValueError as error:
        raise InputError(f"{redact(uri)}: {error}") from None


def for_arrow(uri: str) -> tuple[Any, str]:
    """Return a PyArrow filesystem and a path in it, for a library that insists on one.

    PyArrow's own clients would read other settings, and ask AWS for a bucket's region.
    """
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    class WithoutFolders(FSSpecHandler):
        def create_dir(self, path: str, recursive: bool) -> None:
            """Objects need none, and s3fs would try to create a bucket that it may not inspect."""

    handler = WithoutFolders if uri.partition("://")[0] in EXTRAS else FSSpecHandler
    return PyFileSystem(handler(filesystem(uri))), uri.partition("://")[2]


def _is_transient(error: BaseException) -> bool:
    # s3fs turns a response into an OSError, and keeps the original as its cause.
    response = getattr(error.__cause__, "response", None)
    s3_status = isinstance(response, dict) and response["ResponseMetadata"].get("HTTPStatusCode")
    return bool(
        _TRANSIENT_ERRORS & {kind.__name__ for kind in type(error).__mro__}
        or _TRANSIENT_STATUSES & {s3_status, getattr(error, "code", None)}
    )


def _with_retries(uri: str, request: Callable[[], T]) -> T:
    """Repeat a request through an outage. One that lasts ends the run and blames no item."""
    patience_s = float(os.environ.get("TURNNAT_STORAGE_PATIENCE_S") or DEFAULT_PATIENCE_S)
    deadline = time.monotonic() + patience_s
    attempts = itertools.count()
    while True:
        try:
            return request()
        except FileNotFoundError:
            raise
        except Exception as error:
            problem = redact(f"{uri}: {error}")
            if "Credential" in type(error).__name__:
                raise RunError(problem) from None
            if not _is_transient(error):
                raise InputError(problem) from None
            if time.monotonic() >= deadline:
                raise RunError(
                    f"storage did not answer for {patience_s:g} s ({problem}); "
                    "run again to resume when it is back"
                ) from None
        if not (attempt := next(attempts)):
            log.warning("Storage does not answer; trying for %g s (%s)", patience_s, problem)
        time.sleep(min(0.2 * 2**attempt, MAX_PAUSE_S) * random.uniform(0.5, 1))


def _status_of(info: dict[str, Any]) -> Status:
    stamp = Stamp(info["size"], str(info.get("ETag") or info.get("etag") or info.get("mtime")))
    modified = info.get("LastModified") or info.get("mtime") or math.nan
    return Status(stamp, modified.timestamp() if isinstance(modified, datetime) else modified)


def list_folder(uri: str) -> dict[str, Status | None]:
    """Return a folder's files with their statuses, and its folders with None."""
    try:
        entries = _with_retries(uri, partial(filesystem(uri).ls, uri, detail=True))
    except FileNotFoundError:
        return {}
    own = uri.partition("://")[2].strip("/")
    return {
        posixpath.basename(path): _status_of(entry) if entry["type"] == "file" else None
        for entry in entries
        if (path := entry["name"].strip("/")) != own
    }


def list_tree(uri: str) -> list[str]:
    """Return the paths, from a folder, of all files below it. A request lists a thousand."""
    own = uri.partition("://")[2].strip("/")
    found = _with_retries(uri, partial(filesystem(uri).find, uri))
    return sorted(path.lstrip("/")[len(own) + 1 :] for path in found if not path.endswith("/"))


def _prefixes(starts: Sequence[str]) -> Iterator[str]:
    """Yield the prefixes to list, to see the names that begin in these sorted ways."""
    shared = os.path.commonprefix(starts)  # noqa: RUF071
    if len(starts) < MIN_NAMES_PER_LISTING:
        yield from starts
    elif len(starts) <= MAX_NAMES_PER_LISTING:
        yield shared
    else:
        for _, own in itertools.groupby(starts, lambda start: start[: len(shared) + 1]):
            yield from _prefixes(list(own))


def _list_prefix(folder: str, prefix: str) -> dict[str, Status | None] | None:
    with suppress(InputError, FileNotFoundError):  # Reading may be allowed where listing is not.
        if not prefix:
            return list_folder(folder)
        request = partial(filesystem(folder).find, folder, maxdepth=1, detail=True, prefix=prefix)
        found = _with_retries(folder, request)
        return {posixpath.basename(path): _status_of(entry) for path, entry in found.items()}
    return None


_Listings = dict[str, list[tuple[str, dict[str, Status | None]]]]
"""By folder, the prefixes that were listed, each with what it gave."""
_listings: ContextVar[_Listings | None] = ContextVar("listings", default=None)


@contextmanager
def listed_ahead(uris: Iterable[str]) -> Iterator[None]:
    """Answer look-ups of these objects, and of their namesakes with other suffixes, from listings.

    A recording then costs at most a request for each of its files, however many may lie beside it.
    """
    starts: dict[str, set[str]] = defaultdict(set)
    for uri in (uri for uri in uris if uri.partition("://")[0] in EXTRAS):
        folder, name = posixpath.split(uri)
        starts[folder].add("".join(name.rpartition(".")[:2]) or name)
    asked = [(folder, one) for folder, own in starts.items() for one in _prefixes(sorted(own))]
    listings: _Listings = defaultdict(list)
    for (folder, prefix), found in zip(asked, in_parallel(_list_prefix, asked), strict=True):
        listings[folder] += [] if found is None else [(prefix, found)]
    token = _listings.set(listings)
    try:
        yield
    finally:
        _listings.reset(token)


def in_parallel(request: Callable[..., T], arguments: Iterable[Sequence[Any]]) -> Iterator[T]:
    """Like `itertools.starmap`, but with several requests under way at once."""
    with ThreadPoolExecutor(PARALLEL_REQUESTS) as threads:
        yield from threads.map(lambda own: request(*own), arguments)


def status(uri: str) -> Status | None:
    """Return an object's status, from a held listing if there is one; None if it is missing."""
    folder, name = posixpath.split(uri)
    for prefix, found in (_listings.get() or {}).get(folder, ()):
        if name.startswith(prefix) and (name not in found or found[name]):
            return found.get(name)
    try:
        return _status_of(_with_retries(uri, partial(filesystem(uri).info, uri)))
    except FileNotFoundError:
        return None


def size_bytes(uri: str) -> int:
    """Return an object's size as it is now; raise `FileNotFoundError` if it is missing."""
    return int(_with_retries(uri, partial(filesystem(uri).size, uri)) or 0)


def read(uri: str, is_empty: bool) -> bytes:
    """Fetch a whole object in one request, which a replacement can neither fail nor tear."""
    # Without a range s3fs fetches a large object in parts, and an empty one has no range.
    start = None if is_empty else 0
    return bytes(_with_retries(uri, partial(filesystem(uri).cat_file, uri, start=start)))


def remove(uri: str) -> None:
    """Delete one object, retrying passing faults."""
    _with_retries(uri, partial(filesystem(uri).rm_file, uri))


def upload(local_path: str, uri: str) -> None:
    """Copy a local file to a URI, retrying passing faults."""
    try:
        _with_retries(uri, partial(filesystem(uri).put_file, local_path, uri))
    except FileNotFoundError:
        raise InputError(f"{redact(uri)} cannot be written: no such bucket") from None


class _RangeReader(io.RawIOBase):
    def __init__(self, uri: str, file: Any) -> None:
        self._uri = uri
        self._file = file
        self._position = 0
        self._error: BaseException | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._file.size}[whence]
        if origin + offset < 0:
            raise OSError(errno.EINVAL, "seek before the start of the file")
        self._position = origin + offset
        return self._position

    def _fetch(self, n_bytes: int) -> bytes:
        def request() -> bytes:
            self._file.seek(self._position)
            return self._file.read(n_bytes)

        if self._error:
            raise self._error
        if self._position >= self._file.size:
            return b""
        try:
            content = _with_retries(self._uri, request)
        except BaseException as error:
            self._error = error
            raise
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self._fetch(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._fetch(self._file.size - self._position)

    def close(self) -> None:
        self._file.close()
        super().close()
        # A decoder written in C takes a failed read for the end of the file, and carries on.
        if error := self._error:
            self._error = None
            raise error


def open_read(uri: str) -> BinaryIO:
    """Open an object as a seekable stream that fetches only the ranges read."""
    file = _with_retries(uri, partial(filesystem(uri).open, uri, "rb", cache_type="none"))
    return io.BufferedReader(_RangeReader(uri, file), READ_AHEAD_BYTES)
