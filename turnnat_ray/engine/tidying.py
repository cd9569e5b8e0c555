"""Removing what killed writers have left in a run's folder."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from turnnat_ray.engine.record import RECORD_FILE
from turnnat_ray.io import storage

# Another run may be writing to a cache in the folder, and ends each of its files well within this.
SECOND_LOOK_S = 1


def _partial_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        if parent != folder and RECORD_FILE in names:
            folders.clear()
        else:
            yield from (os.path.join(parent, n) for n in names if storage.PARTIAL_NAME.fullmatch(n))


def remove_abandoned_files(folder: str) -> None:
    """Remove the half-written files of killed processes. Object storage never has any."""
    if stamps := {path: storage.stamp(path) for path in _partial_files(folder)}:
        time.sleep(SECOND_LOOK_S)
    for path, stamp in stamps.items():
        if storage.stamp(path) == stamp:
            with suppress(OSError):
                os.remove(path)
