"""A large run's tables, which workers write in parts. A rerun writes only those that change."""

import math
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.engine.run import TABLES_STEP, Run
from turnnat_ray.engine.shards import cost_s, in_stretches
from turnnat_ray.errors import RunError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, copy_to_csv, remove_parts, table_path
from turnnat_ray.work import FunctionWorker, Item

Part = TypeVar("Part")

MAX_ITEMS_IN_ONE_FILE = 10_000
MEAN_ITEMS_PER_PART = 500
SPAN_COST_S = 4
"""One task sums up parts that took about so long to write, which bounds its memory."""
CSV_COST_SHARE = 3
"""Writing a table as CSV takes about so many times as long as writing its parts."""


def is_large(n_items: int) -> bool:
    """Tell whether a run of so many recordings or pairs writes its tables in parts."""
    return n_items > MAX_ITEMS_IN_ONE_FILE


def storage_notes(n_items: int, with_csv: bool) -> list[str]:
    """Say where a large run's tables are, since other sentences name their CSV files."""
    note = (
        f"With over {MAX_ITEMS_IN_ONE_FILE:,} recordings or pairs, each long table is a folder of "
        "Parquet files, NAME.parquet, in place of NAME.csv. --csv writes both."
    )
    return [note] if is_large(n_items) and not with_csv else []


def cut_into_parts(ids: Sequence[str]) -> dict[str, Ints]:
    """Return the positions in each part, by the name of its files.

    A part starts at an id with a certain hash, so that a new id changes only its own part.
    """
    starts = [
        position
        for position, one in enumerate(ids)
        if not position or not zlib.crc32(one.encode(errors="replace")) % MEAN_ITEMS_PER_PART
    ]
    return {
        f"part-{storage.fingerprint(ids[start])[:16]}.parquet": np.arange(start, end)
        for start, end in pairwise([*starts, len(ids)])
    }


def in_spans(parts: Sequence[Item[Part]]) -> list[list[Item[Part]]]:
    """Group neighbouring parts for the tasks that sum them up, the same on any cluster."""
    return in_stretches(parts, math.ceil(cost_s(parts) / SPAN_COST_S))


def part_files(tables: Iterable[str], part: str) -> list[str]:
    """Return the paths, from the run's folder, of one part of some tables."""
    return [table_path("", name, part) for name in tables]


def remove_all_parts(run: Run, tables: Iterable[str]) -> None:
    """Make way for single files, where an earlier run was large."""
    for name in tables:
        remove_parts(run.folder, name)
    run.discard(TABLES_STEP)


def _copy_to_csv(folder: str, names: tuple[str, str]) -> None:
    copy_to_csv(folder, *names)


def write_parts(
    run: Run,
    parts: Sequence[Item[Part]],
    write: "partial[Row]",
    tables: Collection[str],
    csv_names: Mapping[str, str],
    with_csv: bool,
) -> None:
    """Have workers `write` the parts that are missing or outdated. A part's id is its name.

    `csv_names` has those of the `tables` that also have a CSV form, with the name of that.
    """
    for name in csv_names.values():
        storage.remove(run.path(f"{name}.csv"))
    for name in tables:
        remove_parts(run.folder, name, kept={part.id for part in parts})
        if not storage.is_folder(location := table_path(run.folder, name)):
            storage.remove(location)
    run.map(TABLES_STEP, parts, FunctionWorker(write, pa.schema([])))
    for part, reason in run.reasons(TABLES_STEP).items():
        raise RunError(f"the tables' {part} could not be written: {reason}")
    if with_csv:
        tasks = run.tasks(CSV_COST_SHARE * cost_s(parts))
        list(tasks.map(partial(_copy_to_csv, run.folder), csv_names.items()))
