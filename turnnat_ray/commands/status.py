"""`status`: the progress, throughput and failures of runs, from what their folders hold."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray.commands.command import all_commands
from turnnat_ray.commands.options.running import StatusOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.engine.lock import is_taken
from turnnat_ray.engine.record import RunRecord, StepCounts, read_record
from turnnat_ray.engine.watch import SlowNote, read_notes
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.report.blocks import Block, ListItem
from turnnat_ray.report.pages.runs import StepProgress, progress_table

MAX_DEPTH = 3
# Deeper inside a run are folders of clips, which may hold millions.
MAX_DEPTH_INSIDE_RUN = 2
WORKING_FOLDERS = ("shards", "profiles", "hashes", "resume")
SHOWN_SLOW_ITEMS = 10


class _SeenRun(NamedTuple):
    folder: str
    record: RunRecord
    state: str
    """The record's, or `killed` for a run that no process holds."""
    slow: list[SlowNote]
    """The longest at work first."""


def _find_runs(folder: str, depth: int) -> Iterator[_SeenRun]:
    if record := read_record(folder):
        is_abandoned = record.state == "running" and not is_taken(folder)
        if is_abandoned:  # It may have ended well since the first look.
            record = read_record(folder) or record
        is_killed = is_abandoned and record.state == "running"
        state = "killed" if is_killed else record.state
        slow = read_notes(folder).values() if state == "running" else ()
        yield _SeenRun(folder, record, state, sorted(slow, key=lambda note: note.started))
        command = all_commands().get(record.command)
        depth = 0 if command and command.group == "cache" else min(depth, MAX_DEPTH_INSIDE_RUN)
    for name in storage.list_folders(folder) if depth else ():
        if name not in WORKING_FOLDERS and not name.startswith("."):
            yield from _find_runs(storage.join(folder, name), depth - 1)


def _progress(run: _SeenRun, step: str, counts: StepCounts) -> StepProgress:
    n_handled, elapsed_s = counts.done + counts.failed, counts.elapsed_s
    n_left = counts.planned - counts.kept - n_handled
    rate = n_handled / elapsed_s if elapsed_s else None
    # The rate so far says nothing of an item that may be stuck.
    is_steady = run.state == "running" and not run.slow
    return StepProgress(
        run.folder,
        run.state,
        step,
        **dict(counts),
        items_per_s=rate,
        busy_workers=counts.busy_s / elapsed_s if elapsed_s else None,
        left_s=n_left / rate if rate and n_left and is_steady else None,
    )


def _notes(run: _SeenRun) -> Iterator[Block]:
    record = run.record
    yield f"Started {record.started}, last written {record.updated}"
    yield from filter(None, [record.note, record.error])
    if run.slow:
        yield f"{len(run.slow):,} slow:"
        yield from (ListItem(note.describe()) for note in run.slow[:SHOWN_SLOW_ITEMS])
    if run.state in ("killed", "stopped"):
        yield "Run the same command again to resume."
    if record.n_failed:
        listed = f"; all are in {storage.join(run.folder, 'failures.csv')}"
        yield f"{record.n_failed:,} failed{' so far' if record.state == 'running' else listed}"
        yield from map(ListItem, record.first_failures)


def show_status(options: StatusOptions) -> Outcome:
    """Describe the runs in and below a folder. Table: `steps`; `summary` has each run's state."""
    root = storage.absolute(options.run_dir)
    runs = sorted(_find_runs(root, MAX_DEPTH), key=lambda run: run.record.started)
    if not runs:
        raise InputError(
            f"no run has begun in {root}; a job writes run.json once it has read its manifest"
        )
    rows: list[Row] = []
    display: list[Block] = []
    for run in runs:
        steps = [_progress(run, *step) for step in run.record.steps.items()]
        title = f"{run.record.command} in {run.folder}: {run.state}"
        display += [progress_table(title, steps), *_notes(run)]
        rows += [step._asdict() for step in steps]
    states = {run.folder: run.state for run in runs}
    return Outcome(root, {"steps": pa.Table.from_pylist(rows)}, states, display=display)
