"""A private Ray's temporary folder, and what killed drivers have left in and around theirs."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from turnnat_ray.engine.lock import is_taken, locked

PREFIX = "turnnat-"
# Written once the folder is locked, so a folder with this file and no lock has lost its driver.
OWNED_FILE = "private-ray"
# Ray adds up to 66 bytes to its folder's path for sockets, and macOS allows 103.
MAX_ROOT_BYTES = 18


def _remove(folder: Path) -> None:
    # Ray's agents outlive a killed driver by a minute. This folder's are those that log to it.
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            files = process.open_files() if (process.info["name"] or "").startswith("ray::") else ()
            if any(Path(file.path).is_relative_to(folder.resolve()) for file in files):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a new folder, having removed this user's abandoned ones."""
    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= MAX_ROOT_BYTES else "/tmp"
    for earlier in Path(root).glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is someone else's, or another run has just removed it.
            is_ours = earlier.lstat().st_uid == os.getuid() and (earlier / OWNED_FILE).exists()
            if is_ours and not is_taken(str(earlier)):
                _remove(earlier)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=root))
    try:
        with locked(str(folder)):
            (folder / OWNED_FILE).touch()
            yield str(folder)
    finally:
        _remove(folder)
