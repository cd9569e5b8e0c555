"""Paths and URIs, atomic writes and fingerprints.

A location is a `str`: a local path, or a URI that fsspec knows.
"""

import hashlib
import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import fsspec

from turnnat_ray.errors import InputError

ASSETS = Path(__file__).parent / "assets"
MAX_NAME_BYTES = 120


class Stamp(NamedTuple):
    """What tells that a file changed, without reading it."""

    size_bytes: int
    revision: str


def is_uri(location: str) -> bool:
    return "://" in location


def absolute(location: str, base: str = "") -> str:
    """Resolve `location` against the folder `base`, or the working directory."""
    if is_uri(location):
        return location
    location = os.path.expanduser(location)
    if is_uri(base) and not os.path.isabs(location):
        scheme, _, folder = base.partition("://")
        return f"{scheme}://{posixpath.normpath(posixpath.join(folder, location))}"
    return os.path.abspath(os.path.join(base, location))


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def parent(location: str) -> str:
    return os.path.dirname(location)


def stem(location: str) -> str:
    return os.path.splitext(os.path.basename(location))[0]


def suffix(location: str) -> str:
    return os.path.splitext(location)[1].lower()


def with_suffix(location: str, new_suffix: str) -> str:
    return os.path.splitext(location)[0] + new_suffix


def _filesystem(location: str) -> fsspec.AbstractFileSystem:
    return fsspec.filesystem(location.partition("://")[0] if is_uri(location) else "file")


def stamp(location: str) -> Stamp | None:
    """Return the file's stamp, or None if there is no such file."""
    try:
        if not is_uri(location):
            status = os.stat(location)
            return Stamp(status.st_size, str(status.st_mtime_ns))
        info = _filesystem(location).info(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(info["size"], str(info.get("ETag") or info.get("etag") or info.get("mtime")))


def exists(location: str) -> bool:
    return stamp(location) is not None


def list_names(folder: str) -> list[str]:
    """Return the sorted names in a folder; none if it does not exist."""
    try:
        entries = _filesystem(folder).ls(folder, detail=False, refresh=True)
    except FileNotFoundError:
        return []
    return sorted(posixpath.basename(entry) for entry in entries)


def remove(location: str) -> None:
    with suppress(FileNotFoundError):
        _filesystem(location).rm_file(location)


def open_read(location: str) -> BinaryIO:
    """Open a seekable stream; for a URI, reads are ranged."""
    try:
        return (
            _filesystem(location).open(location, "rb") if is_uri(location) else open(location, "rb")
        )
    except FileNotFoundError:
        raise InputError(f"{location}: no such file") from None
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{location}: {error.strerror or error}") from None


def read_bytes(location: str) -> bytes:
    with open_read(location) as stream:
        return stream.read()


@contextmanager
def write_atomically(location: str) -> Iterator[BinaryIO]:
    """Yield a stream whose content appears at `location` whole or not at all."""
    if is_uri(location):
        upload = _filesystem(location).open(location, "wb", autocommit=False)
        try:
            with upload:
                yield upload
        except BaseException:
            upload.discard()
            raise
        upload.commit()
        return
    folder = parent(absolute(location))
    os.makedirs(folder, exist_ok=True)
    temporary = join(folder, f".{uuid.uuid4().hex}.partial")
    try:
        with open(temporary, "wb") as stream:
            yield stream
        os.replace(temporary, location)
    except BaseException:
        remove(temporary)
        raise


def write_bytes(location: str, content: bytes) -> None:
    with write_atomically(location) as stream:
        stream.write(content)


def write_json(location: str, value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
    write_bytes(location, f"{text}\n".encode())


def read_json(location: str) -> Any:
    try:
        return json.loads(read_bytes(location))
    except ValueError as error:
        raise InputError(f"{location}: not valid JSON ({error})") from None


def sha256(location: str) -> str:
    digest = hashlib.sha256()
    with open_read(location) as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(*parts: Any) -> str:
    """Hash JSON-like values into 32 hex digits, the same on every machine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def seed_from(*parts: Any) -> int:
    """Derive a random seed from ids, so that order and sharding cannot matter."""
    return int(fingerprint(*parts)[:16], 16)


def safe_name(text: str) -> str:
    """Turn an id into a file name. Altered ids gain a hash, so they stay distinct."""
    name = re.sub(r"[^\w.-]|^[.-]", "_", text)
    name = name.encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    return name if name and name == text else f"{name}-{fingerprint(text)[:10]}"
