"""The cache's folder: where it is, who may read it, and what one run wants of it."""

import os
import uuid
from contextlib import suppress
from typing import Self

from platformdirs import user_cache_dir

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

PRIVATE = 0o700
PARTIAL_FOLDER = ".partial"
"""Holds the files that are being written, so that those of killed runs are quickly found."""


class CacheFolder(str):
    """The cache's location, which also tells each worker whether the run has `--recompute`."""

    renewal: str = ""
    """The id of a run with `--recompute`, which replaces each entry on first use; else blank."""

    @classmethod
    def for_run(cls, location: str, recompute: bool) -> Self:
        """Return the folder that all steps of one run share."""
        folder = cls(location)
        folder.renewal = uuid.uuid4().hex if recompute else ""
        return folder


def default_cache() -> str:
    """Return the user's own cache."""
    return storage.absolute(user_cache_dir("turnnat-ray"))


def make_private(cache_dir: str) -> None:
    """Keep other accounts out of the user's own cache. A named one may be meant for sharing."""
    if cache_dir == default_cache():
        with suppress(OSError):  # The run goes on without a cache.
            os.makedirs(cache_dir, PRIVATE, exist_ok=True)
            os.chmod(cache_dir, PRIVATE)


def write_entry(cache_dir: str, location: str, content: bytes) -> bool:
    """Store a file in the cache, and tell whether it could. Only a full disk is an error."""
    make_private(cache_dir)
    with suppress(InputError):
        with storage.write_atomically(location, storage.join(cache_dir, PARTIAL_FOLDER)) as stream:
            stream.write(content)
        return True
    return False
