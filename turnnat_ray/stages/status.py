"""Progress, throughput and failures of runs, from their `run.json` alone."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.engine.lock import is_taken
from turnnat_ray.engine.record import Record, read_record
from turnnat_ray.errors import InputError
from turnnat_ray.stages.options.cluster import StatusOptions
from turnnat_ray.stages.outcome import Display, Outcome, figure

MAX_DEPTH = 3
# Deeper inside a run are folders of clips, which may hold millions.
MAX_DEPTH_INSIDE_RUN = 2
WORKING_FOLDERS = ("shards", "profiles", "resume")
HEADER = ("step", "finished", "of", "kept", "failed", "items/s", "workers", "time", "left")


def _find_runs(folder: str, depth: int) -> Iterator[tuple[str, Record]]:
    if record := read_record(folder):
        if record["state"] == "running" and not is_taken(folder):
            # It may have ended well since the first look.
            record = read_record(folder) or record
            record["state"] = "killed" if record["state"] == "running" else record["state"]
        yield folder, record
        depth = 0 if record["command"].startswith("cache") else min(depth, MAX_DEPTH_INSIDE_RUN)
    for name in storage.list_folders(folder) if depth else ():
        if name not in WORKING_FOLDERS and not name.startswith("."):
            yield from _find_runs(storage.join(folder, name), depth - 1)


def _step_row(folder: str, state: str, step: str, counts: dict[str, Any]) -> dict[str, Any]:
    n_handled, elapsed_s = counts["done"] + counts["failed"], counts["elapsed_s"]
    n_left = counts["planned"] - counts["kept"] - n_handled
    rate = n_handled / elapsed_s if elapsed_s else None
    return {
        "run": folder,
        "state": state,
        "step": step,
        **counts,
        "items_per_s": rate,
        "busy_workers": counts["busy_s"] / elapsed_s if elapsed_s else None,
        "left_s": n_left / rate if rate and n_left and state == "running" else None,
    }


def _cells(row: dict[str, Any]) -> list[str]:
    counts = row["kept"] + row["done"], row["planned"], row["kept"], row["failed"]
    times_s = row["elapsed_s"], row["left_s"]
    return [
        row["step"],
        *(f"{count:,}" for count in counts),
        figure(row["items_per_s"], 1),
        figure(row["busy_workers"], 1),
        *(str(timedelta(seconds=round(time_s))) if time_s else "-" for time_s in times_s),
    ]


def _notes(folder: str, record: Record) -> Iterator[str]:
    yield f"Started {record['started']}, last written {record['updated']}"
    yield from filter(None, [record.get("note"), record.get("error")])
    if record["state"] in ("killed", "stopped"):
        yield "Run the same command again to resume."
    if n_failed := sum(counts["failed"] for counts in record["steps"].values()):
        is_listed = record["state"] in ("finished", "stopped")
        listed = f"; all are in {storage.join(folder, 'failures.csv')}" if is_listed else " so far"
        yield f"{n_failed:,} failed{listed}"
        yield from (f"  {failure}" for failure in record["first_failures"])


def show_status(options: StatusOptions) -> Outcome:
    """Describe the runs in and below a folder. Table: `steps`; `summary` has each run's state."""
    root = storage.absolute(options.run_dir)
    runs = sorted(_find_runs(root, MAX_DEPTH), key=lambda run: run[1]["started"])
    if not runs:
        raise InputError(
            f"no run has begun in {root}; a job writes run.json once it has read its manifest"
        )
    rows: list[dict[str, Any]] = []
    display: list[Display | str] = []
    for folder, record in runs:
        own = [_step_row(folder, record["state"], *step) for step in record["steps"].items()]
        title = f"{record['command']} in {folder}: {record['state']}"
        display += [Display(title, HEADER, [_cells(row) for row in own]), *_notes(folder, record)]
        rows += own
    states = {folder: record["state"] for folder, record in runs}
    return Outcome(root, {"steps": pa.Table.from_pylist(rows)}, states, display=display)
