"""`run.json`: what a run is, and how far it has come."""

import json
import platform
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any, Literal

from pydantic import Field, ValidationError

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.redaction import redact_all
from turnnat_ray.version import __version__

RECORD_FILE = "run.json"
FAILURES_FILE = "failures.csv"
VERDICT_FILE = "summary.md"
"""What a CI job publishes, so it must never be an earlier run's."""
FORMAT_VERSION = 1
RECORDED_PACKAGES = (
    "ray", "torch", "numpy", "scipy", "pyarrow", "soundfile", "av", "silero-vad", "transformers",
    "livekit-agents", "livekit-local-inference", "ctranslate2", "faster-whisper",
)  # fmt: skip


@cache
def package_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed packages that shape results."""
    versions = {"turnnat-ray": __version__, "python": platform.python_version()}
    for name in RECORDED_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def now() -> str:
    """Return the time in UTC as ISO 8601 text, to the second."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class StepCounts(Document):
    """How far a step has come, in items."""

    planned: int
    kept: int
    """How many were finished by an earlier run."""
    done: int
    failed: int
    busy_s: float
    """The working time, summed over the workers."""
    elapsed_s: float


class RunRecord(Document):
    """The content of `run.json`."""

    format_version: int
    command: str = ""
    state: Literal["running", "finished", "stopped"] = "running"
    started: str = ""
    settings: dict[str, Any] = Field(default_factory=dict)
    """The command's options."""
    packages: dict[str, str] = Field(default_factory=dict)
    models: dict[str, Any] = Field(default_factory=dict)
    """How each model describes itself."""
    files: list[str] = Field(default_factory=list)
    """The results that runs in this folder wrote, or are writing."""
    file_bytes: dict[str, int] = Field(default_factory=dict)
    """Each file's size when it was written."""
    file_sha256: dict[str, str] = Field(default_factory=dict)
    """Each file's hash when it was written, unless it is too large for anyone to edit."""
    own_files: list[str] | None = None
    """The files that this run's command wrote, not counting a report."""
    failures_file: str = FAILURES_FILE
    other_runs: list["RunRecord"] = Field(default_factory=list)
    """Finished runs of other commands, whose results the folder still holds."""
    steps: dict[str, StepCounts]
    first_failures: list[str] = Field(default_factory=list)
    device: str | None = None
    training_workers: int | None = None
    recipe: dict[str, Any] | None = None
    note: str | None = None
    """A training run's latest line of progress."""
    window_s: tuple[float | None, float | None] = (None, None)
    """From when until when it took calls, in Unix seconds; None for no bound."""
    actor_time: dict[str, dict[str, float | None]] | None = None
    """Where each detector's time went, in seconds."""
    error: str | None = None
    later_error: str | None = None
    """Why a later run of this command, which was to replace these results, did not start."""
    ended: str | None = None
    updated: str = ""

    @property
    def n_failed(self) -> int:
        """The failed items of all steps."""
        return sum(counts.failed for counts in self.steps.values())

    @property
    def with_others(self) -> list["RunRecord"]:
        """All the runs whose results the folder holds, the latest first."""
        return [self, *self.other_runs]


def read_record(folder: str) -> RunRecord | None:
    """Return the record of the last run in a folder, if there was one."""
    if not storage.exists(location := storage.join(folder, RECORD_FILE)):
        return None
    try:
        content = json.loads(storage.read_bytes(location))
    except ValueError:
        raise InputError(
            f"{location} is empty or damaged. Delete it and the results beside it, but keep "
            "shards/: the command then writes them again without redoing its work"
        ) from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{location} was written by a newer turnnat-ray; upgrade to use it")
    try:
        return RunRecord.model_validate(content)
    except ValidationError:
        raise InputError(f"{location} was not written by turnnat; choose another folder") from None


def finished_run(folder: str, commands: Collection[str]) -> RunRecord:
    """Return the record of a folder's latest run of any of these commands, or raise."""
    latest = read_record(folder)
    for record in latest.with_others if latest else ():
        if record.command in commands:
            if record.state != "finished":
                raise InputError(f"the run in {folder} has not finished; run its command again")
            return record
    # A trained checkpoint's scores lie one folder down, as do a job's stages.
    inner = [
        n
        for n in storage.list_folders(folder)
        if storage.exists(storage.join(folder, n, RECORD_FILE))
    ]
    hint = f"; give one of its folders: {', '.join(inner)}" if inner else ""
    held = f", only of {latest.command}" if latest else ""
    raise InputError(f"{folder} holds no results of {', '.join(commands)}{held}{hint}")


def write_record(folder: str, record: RunRecord) -> None:
    """Write `run.json`, without any credentials."""
    record.updated = now()
    storage.write_json(storage.join(folder, RECORD_FILE), redact_all(record.to_json()))
