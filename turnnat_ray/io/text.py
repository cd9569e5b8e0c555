"""Text files as users save them: UTF-8 or UTF-16, with or without a byte order mark."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TextIO

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

_SURROGATE_ESCAPE, _SURROGATE = re.compile(r"\\u[dD][89a-fA-F]"), re.compile("[\ud800-\udfff]")


@contextmanager
def as_text(stream: BinaryIO, name: str, errors: str = "strict") -> Iterator[TextIO]:
    """Decode a stream, leaving its line ends as they are."""
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    try:
        yield io.TextIOWrapper(stream, encoding, errors, newline="")
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 or UTF-16 text; save it as UTF-8") from None


def text_of(
    stream: BinaryIO, name: str, max_mb: int = storage.MAX_DOCUMENT_MB, errors: str = "strict"
) -> str:
    """Return a stream's whole text. One over `max_mb` is an `InputError` that cites `name`."""
    storage.require_at_most(max_mb, stream.seek(0, io.SEEK_END), name)
    stream.seek(0)
    with as_text(stream, name, errors) as text:
        return text.read()


def read_text(location: str, max_mb: int = storage.MAX_DOCUMENT_MB) -> str:
    """Return a file's whole text. One over `max_mb` is an `InputError`."""
    with storage.open_read(location) as stream:
        return text_of(stream, location, max_mb)


def parse_json(text: str, name: str) -> Any:
    """Return the value of JSON text, or raise an `InputError` that cites `name`."""
    try:
        value = json.loads(text)
        if _SURROGATE_ESCAPE.search(text):
            # JSON can spell half a character, as when an emoji is cut in two. No table holds that.
            return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
        return value
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}") from None


def parse_number(cell: str) -> float:
    """Read a number that may have a decimal comma, or raise `ValueError`.

    >>> parse_number("1,5")
    1.5
    """
    return float(cell.replace(",", "."))
