"""Which files in a folder are the product's, and so may be replaced or removed."""

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache

from turnnat_ray.engine.lock import locked
from turnnat_ray.engine.record import (
    FAILURES_FILE,
    RECORD_FILE,
    RunRecord,
    read_record,
    write_record,
)
from turnnat_ray.engine.shards import ShardFolder
from turnnat_ray.errors import InputError, listed
from turnnat_ray.io import storage
from turnnat_ray.io.tables import PART_NAME

STEP_MARK = ".claimed"
MAX_HASHED_BYTES = 100_000_000


def _refusal(folder: str, names: Collection[str]) -> InputError:
    """Return the error for results that would replace these files."""
    shown = listed(sorted(names))
    return InputError(
        f"the results would replace {shown} in {folder}, which may be yours: an input, a file "
        "that no run here wrote, or one changed since. Move such files away, or choose another "
        "output folder"
    )


def _is_data_set(location: str) -> bool:
    """The parts of a table are known by their names, as workers write them at any time."""
    return location.endswith(".parquet") and storage.is_folder(location)


@lru_cache(maxsize=256)
def _sha256(location: str, _status: storage.Status | None) -> str:
    """A run checks its results before each step, but need read them again only if they change."""
    return storage.sha256(location)


def _require_replaceable(folder: str, record: RunRecord, names: Iterable[str]) -> None:
    """Raise if one of these files is an input, or is not as a run in this folder left it."""
    inputs = {storage.absolute(v) for v in record.settings.values() if isinstance(v, str)}

    def is_foreign(name: str) -> bool:
        if not (status := storage.status(location := storage.join(folder, name))):
            return False
        stamp = status.stamp
        if _is_data_set(location):
            shown = (one for one in storage.list_names(location) if not one.startswith("."))
            return location in inputs or not all(map(PART_NAME.fullmatch, shown))
        # Sizes and hashes, unlike times, outlast a copy of the folder.
        is_resized = record.file_bytes.get(name, stamp.size_bytes) != stamp.size_bytes
        if name not in record.files or is_resized or location in inputs:
            return True
        return name in record.file_sha256 and record.file_sha256[name] != _sha256(location, status)

    if foreign := list(filter(is_foreign, names)):
        raise _refusal(folder, foreign)


def claim(folder: str, record: RunRecord, names: Collection[str]) -> None:
    """Record that these files are about to be written, so that a killed run's count as ours."""
    _require_replaceable(folder, record, names)
    record.files = sorted({*record.files, *names})
    record.file_bytes = {name: n for name, n in record.file_bytes.items() if name not in names}
    record.file_sha256 = {n: one for n, one in record.file_sha256.items() if n not in names}


def settle(folder: str, record: RunRecord) -> None:
    """Record the size and hash of the files just written, and forget those that are not there."""
    stamps = {name: storage.stamp(storage.join(folder, name)) for name in record.files}
    record.file_sha256 = {n: one for n, one in record.file_sha256.items() if stamps.get(n)} | {
        name: storage.sha256(storage.join(folder, name))
        for name, stamp in stamps.items()
        if stamp and name not in record.file_bytes and stamp.size_bytes <= MAX_HASHED_BYTES
        if not _is_data_set(storage.join(folder, name))
    }
    record.file_bytes = {
        name: record.file_bytes.get(name, stamp.size_bytes)
        for name, stamp in stamps.items()
        if stamp
    }
    record.files = list(record.file_bytes)


def claim_item_files(step: ShardFolder, names: Iterable[str]) -> None:
    """Raise if a step's first run in a folder finds one of the files that its items will write.

    Later runs cannot tell, since a worker may be killed between writing a file and noting it.
    """
    if not storage.list_names(step.path()):
        present = set(storage.list_names(folder := step.run_folder))
        near = (name for name in names if name.partition("/")[0] in present)
        if foreign := [name for name in near if storage.exists(storage.join(folder, name))]:
            raise _refusal(folder, foreign)
        storage.write_bytes(step.path(STEP_MARK), b"")


def take_over(folder: str, record: RunRecord, earlier: RunRecord, names: Collection[str]) -> None:
    """Give a new run, which will write `names`, the earlier one's files.

    Another command's finished run stays on record, unless some of its results will be replaced.
    """
    record.files, record.file_bytes = list(earlier.files), dict(earlier.file_bytes)
    record.file_sha256 = dict(earlier.file_sha256)
    settle(folder, record)
    _require_replaceable(folder, record, names)
    kept = []
    for other in earlier.with_others:
        own = {*(other.own_files or other.files)}.intersection(record.files) - {FAILURES_FILE}
        is_whole = other.state == "finished" and own.isdisjoint(names)
        if is_whole and other.command != record.command:
            kept.append(other.model_copy(update={"other_runs": []}))
        elif other.failures_file != FAILURES_FILE:
            storage.remove(storage.join(folder, other.failures_file))
    for other in kept:
        if (
            other.n_failed
            and other.failures_file == FAILURES_FILE
            and FAILURES_FILE in record.files
        ):
            other.failures_file = f"failures-{other.command.replace(' ', '-')}.csv"
            claim(folder, record, [other.failures_file])
            # The new run is not on record yet, so the earlier one stores the claim.
            write_record(folder, earlier.model_copy(update={"files": record.files}))
            rows = storage.read_bytes(storage.join(folder, FAILURES_FILE))
            storage.write_bytes(storage.join(folder, other.failures_file), rows)
    if kept:
        record.other_runs = kept


@contextmanager
def adding(folder: str, *names: str) -> Iterator[None]:
    """Hold a finished run's folder, while the block writes or removes these files in it."""
    with locked(folder):
        record = read_record(folder)
        assert record, f"{folder} holds no run"
        claim(folder, record, names)
        write_record(folder, record)
        try:
            yield
        finally:
            settle(folder, record)
            write_record(folder, record)


def _runs_of(command: str, latest: RunRecord | None) -> list[RunRecord]:
    return [one for one in latest.with_others if one.command == command] if latest else []


def note_failure(folder: str, command: str, reason: str, texts: Mapping[str, str]) -> None:
    """Mark a folder's earlier results as outdated, after a run of their command has failed.

    The results stay, but their record holds the error, and `texts` replace files, by name.
    """
    # A run that is still going writes its own verdict, and a killed one has none.
    if all(one.state == "running" for one in _runs_of(command, read_record(folder))):
        return
    with locked(folder):
        latest = read_record(folder)
        assert latest, f"{folder} holds no run"
        for one in _runs_of(command, latest):
            one.later_error = reason
        write_record(folder, latest)
        for name, text in texts.items():
            with adding(folder, name):
                storage.write_bytes(storage.join(folder, name), text.encode(errors="replace"))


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
