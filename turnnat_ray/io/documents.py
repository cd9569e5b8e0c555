"""JSON files with a declared shape, and archives of named arrays."""

import io
import json
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.settings import explain


def upgraded(stored: Any, upgrade: Callable[[Any], Any]) -> Any:
    """Apply a migration to a file's JSON. Damaged JSON stays as it is, for validation to refuse."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        return upgrade(stored)
    return stored


class Document(BaseModel):
    """A typed JSON object. A field that is added later needs a default, so that old files open.

    A field with a default is written only once it has been set.
    """

    model_config = ConfigDict(defer_build=True)

    @staticmethod
    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        """Bring what an earlier release wrote up to date, by a function of `migrations.py`."""
        return stored

    @classmethod
    def read(cls, location: str) -> Self:
        """Return a file's content, or raise an `InputError` that says what is wrong with it."""
        stored = upgraded(storage.read_json(location, storage.MAX_WHOLE_FILE_MB), cls.upgrade)
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"{location} is damaged: {explain(error)[:200]}") from None

    def to_json(self) -> dict[str, Any]:
        """Return the fields as plain dicts and lists."""
        return self.model_dump(mode="json", exclude_unset=True)

    def write(self, location: str) -> None:
        """Write the file, whole or not at all."""
        storage.write_json(location, self.to_json())


class CompactDocument(Document):
    """One with long lists of numbers, each of which would otherwise take a line."""

    def write(self, location: str) -> None:
        storage.write_bytes(location, json.dumps(self.to_json()).encode())


def npz_bytes(**arrays: Any) -> bytes:
    """Return the content of an .npz file that holds these arrays."""
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def parse_npz(content: bytes, names: Iterable[str]) -> dict[str, NDArray[Any]]:
    """Return the named arrays of an .npz file; raise `ValueError` if it is damaged or lacks one."""
    try:
        with np.load(io.BytesIO(content)) as archive:
            return {name: archive[name] for name in names}
    except (zipfile.BadZipFile, EOFError, KeyError) as error:
        raise ValueError(str(error)) from error
