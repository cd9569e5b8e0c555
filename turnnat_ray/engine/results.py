"""Finding finished items in a step's shards, and reading them back in order."""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.engine.shards import SHARD_NAME, ShardFolder, digest_of, write_shard
from turnnat_ray.engine.tasks import Tasks, in_batches
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_parquet
from turnnat_ray.work import Item

log = logging.getLogger(__name__)

BATCH_ITEMS = 1000
# Long recordings have large rows; this is about 14 hours of audio.
BATCH_COST_S = 100
OPEN_SHARDS = 4
SHARDS_PER_TASK = 64
SHARD_COST_S = 0.003
"""Reading a shard and checking its hash."""

_INDEX = pa.schema(
    {"fingerprint": pa.string(), "shard": pa.int64(), "row": pa.int64()}
    | {"is_intact": pa.bool_(), "files": pa.list_(pa.string())}
)
"""A row for each stored one. `files` are those that it wrote and that are unchanged."""


def _unchanged_files(folder: ShardFolder, outputs: list[Row]) -> list[str]:
    return [one["path"] for one in outputs if folder.output_stamp(one["path"]) == one["stamp"]]


def _index_of(folder: ShardFolder, is_new: bool, shard: int, location: str) -> pa.Table | None:
    """Return None for a shard that is damaged. The files of a new one need no check."""
    content = storage.read_bytes(location)
    if not location.endswith(f"-{digest_of(content)}.parquet"):
        storage.remove(location)
        return None
    file = pq.ParquetFile(pa.BufferReader(content))
    keys, outputs = file.read(["fingerprint", "outputs"], use_threads=False).columns
    written = outputs.to_pylist()
    files = [
        [one["path"] for one in own] if is_new else own and _unchanged_files(folder, own)
        for own in written
    ]
    is_intact = [len(own) == len(every) for own, every in zip(files, written, strict=True)]
    return pa.table(
        [keys, np.full(len(keys), shard), np.arange(len(keys)), is_intact, files], _INDEX
    )


def _verified(
    folder: ShardFolder, is_new: bool, shards: Sequence[tuple[str, int]]
) -> tuple[pa.Table, list[str]]:
    """Take shards with their numbers, and return their index and those that are damaged."""
    numbers = {folder.path(name): number for name, number in shards}
    found = list(
        storage.for_each(lambda one: _index_of(folder, is_new, numbers[one], one), list(numbers))
    )
    index = pa.concat_tables([_INDEX.empty_table(), *filter(None, found)]).combine_chunks()
    return index, [location for location, own in zip(numbers, found, strict=True) if own is None]


def _prune(
    folder: ShardFolder, failed_ids: Collection[str], shards: Sequence[tuple[str, Bools]]
) -> None:
    """Take shards with which of their rows are planned, and keep only the rows that are of use."""
    for name, is_planned in shards:
        rows = read_parquet(location := folder.path(name), ["id", "outputs"]).to_pylist()
        stays = [
            row["id"] in failed_ids
            or bool(_unchanged_files(folder, row["outputs"]) if row["outputs"] else planned)
            for row, planned in zip(rows, is_planned, strict=True)
        ]
        if not all(stays):
            if any(stays):
                write_shard(folder, read_parquet(location).filter(stays))
            storage.remove(location)


@dataclass(frozen=True)
class StoredRows:
    """Where some finished items' rows are. Any worker can read them from this."""

    positions: Ints
    """The items' positions in the plan."""
    locations: Sequence[str]
    shards: Ints
    """For each item, its shard's place in `locations`."""
    rows: Ints
    costs_s: Doubles

    def batches(self, columns: list[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield the items' positions and their rows, in the order of `positions`."""

        @lru_cache(OPEN_SHARDS)
        def read(shard: int) -> pa.Table:
            return read_parquet(self.locations[shard], columns)

        shares = np.maximum(self.costs_s / BATCH_COST_S, 1 / BATCH_ITEMS)
        starts = np.flatnonzero(np.diff(np.floor(np.cumsum(shares)), prepend=-1))
        for batch in starmap(slice, pairwise([*starts, len(self.positions)])):
            shards, rows = self.shards[batch], self.rows[batch]
            grouped = pa.concat_tables(
                read(shard).take(rows[shards == shard]) for shard in np.unique(shards).tolist()
            )
            order = np.argsort(np.argsort(shards, kind="stable"))
            yield self.positions[batch], grouped.take(order)

    def each(self, columns: list[str]) -> Iterator[tuple[int, Row]]:
        """Yield each item's position and its row, in the order of `positions`."""
        for positions, table in self.batches(columns):
            yield from zip(positions.tolist(), table.to_pylist(), strict=True)


class Results:
    """The rows that a step's shards hold for the planned items, whichever run wrote them."""

    def __init__(
        self, folder: ShardFolder, items: Sequence[Item[Any]], tasks: Callable[[float], Tasks]
    ) -> None:
        """`tasks` takes the CPU time of some work, and returns where to do it."""
        self._folder, self._tasks = folder, tasks
        self.keys = pa.array(map(folder.key, items), pa.string(), size=len(items))
        """What each planned item's row is stored under."""
        self._costs_s = np.fromiter((item.cost_s for item in items), np.float64, len(items))
        self._names: list[str] = []
        self._index = _INDEX.empty_table()
        self.refresh(are_new=False)

    def refresh(self, are_new: bool = True) -> None:
        """Take in the shards that were written since the last look."""
        listed = filter(SHARD_NAME.fullmatch, storage.list_names(self._folder.path()))
        names = sorted(set(listed).difference(self._names))
        numbered = [(name, number) for number, name in enumerate(names, len(self._names))]
        self._names += names
        verify = partial(_verified, self._folder, are_new)
        tasks = self._tasks(SHARD_COST_S * len(names))
        for index, damaged in tasks.map(verify, in_batches(numbered, SHARDS_PER_TASK)):
            self._index = pa.concat_tables([self._index, index])
            for location in damaged:
                log.warning("Redoing the items of %s, which is damaged", location)
        usable = self._index.filter(self._index["is_intact"])
        found = pc.index_in(self.keys, usable["fingerprint"].combine_chunks())
        self.is_done: Bools = found.is_valid().to_numpy(zero_copy_only=False)
        self._shards, self._rows = (
            usable[name].take(found).fill_null(-1).to_numpy() for name in ("shard", "row")
        )

    def __len__(self) -> int:
        return int(self.is_done.sum())

    def done_keys(self, positions: Ints) -> list[str]:
        """Return what the rows are stored under of those of these items that are finished."""
        keys: list[str] = self.keys.take(positions[self.is_done[positions]]).to_pylist()
        return keys

    def of(self, positions: Ints) -> StoredRows:
        """Return where the rows are of those of these items that are finished."""
        done = positions[self.is_done[positions]]
        used, shards = np.unique(self._shards[done], return_inverse=True)
        locations = [self._folder.path(self._names[shard]) for shard in used.tolist()]
        return StoredRows(done, locations, shards, self._rows[done], self._costs_s[done])

    def of_all(self) -> StoredRows:
        """Return where every finished item's row is, in a form that can be sent to workers."""
        return self.of(np.arange(len(self.keys)))

    def batches(self, columns: list[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield finished items' positions in the plan and their rows, in the plan's order."""
        return self.of_all().batches(columns)

    def rows(self, columns: list[str]) -> Iterator[tuple[int, Row]]:
        return self.of_all().each(columns)

    def prune(self, others: Sequence["Results"], failed_ids: Collection[str]) -> None:
        """Remove the rows that neither this plan nor the step's `others` use. Call this last.

        A failed item's row stays, as its input may come back. So does a row whose files still
        exist.
        """
        planned, index = pa.concat_arrays([one.keys for one in (self, *others)]), self._index
        is_planned = pc.is_in(index["fingerprint"], planned).to_numpy()
        shards = index["shard"].to_numpy()
        unused = np.unique(shards[~(is_planned & index["is_intact"].to_numpy())])
        bounds = zip(unused, *np.searchsorted(shards, [unused, unused + 1]), strict=True)
        doubtful = [(self._names[shard], is_planned[start:end]) for shard, start, end in bounds]
        prune = partial(_prune, self._folder, set(failed_ids))
        tasks = self._tasks(SHARD_COST_S * len(doubtful))
        list(tasks.map(prune, in_batches(doubtful, SHARDS_PER_TASK)))

    def remove_stale_outputs(self, spared: tuple[str, ...]) -> None:
        """Remove files that an earlier plan wrote and this one lacks, unless changed since.

        Files whose names start with one of `spared` stay.
        """
        files, is_planned = self._index["files"], pc.is_in(self._index["fingerprint"], self.keys)
        current = set(pc.list_flatten(files.filter(is_planned)).to_pylist())
        for path in set(pc.list_flatten(files).to_pylist()) - current:
            if not path.rpartition("/")[2].startswith(spared):
                storage.remove(storage.join(self._folder.run_folder, path))
