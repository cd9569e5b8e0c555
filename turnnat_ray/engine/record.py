"""`run.json`: what a run is, and how far it has come."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from turnnat_ray import storage
from turnnat_ray.errors import InputError
from turnnat_ray.redaction import redact_all
from turnnat_ray.version import __version__

Record = dict[str, Any]

RECORD_FILE = "run.json"
FORMAT_VERSION = 1
RECORDED_PACKAGES = (
    "ray", "torch", "numpy", "scipy", "pyarrow", "soundfile", "av", "silero-vad", "transformers",
    "livekit-agents", "livekit-local-inference",
)  # fmt: skip
# Other runs may be writing to a cache inside the folder.
ABANDONED_AFTER_S = 60


def package_versions() -> dict[str, str]:
    versions = {"turnnat-ray": __version__, "python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def read_record(folder: str) -> Record | None:
    """Return the record of the last run in a folder, if there was one."""
    if not storage.exists(location := storage.join(folder, RECORD_FILE)):
        return None
    record = storage.read_json(location)
    if not isinstance(record, dict) or not {"format_version", "steps"} <= record.keys():
        raise InputError(f"{location} was not written by turnnat; choose another folder")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{location} was written by a newer turnnat-ray; upgrade to use it")
    return record


def write_record(folder: str, record: Record) -> None:
    storage.write_json(storage.join(folder, RECORD_FILE), redact_all(record | {"updated": now()}))


def _own_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        if parent != folder and RECORD_FILE in names:
            folders.clear()
        else:
            yield from (os.path.join(parent, name) for name in names)


def remove_abandoned_files(folder: str) -> None:
    """Remove the half-written files of a killed run. Object storage never has any."""
    for path in _own_files(folder):
        if storage.PARTIAL_NAME.fullmatch(os.path.basename(path)):
            with suppress(FileNotFoundError):
                if time.time() - os.path.getmtime(path) > ABANDONED_AFTER_S:
                    os.remove(path)
