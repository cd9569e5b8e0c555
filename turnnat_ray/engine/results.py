"""Finding finished items in a step's shards, and reading them back in order."""

import logging
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from turnnat_ray.arrays import Ints
from turnnat_ray.engine.shards import SHARD_NAME, ShardFolder, digest_of, write_shard
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_parquet
from turnnat_ray.work import Item

log = logging.getLogger(__name__)

BATCH_ITEMS = 1000
# Long recordings have large rows; this is about 14 hours of audio.
BATCH_COST_S = 100
OPEN_SHARDS = 4
PARALLEL_READS = 16
_INDEX = pa.schema([("fingerprint", pa.string()), ("shard", pa.int64()), ("row", pa.int64())])
_OUTPUTS = pa.schema([("fingerprint", pa.string()), ("path", pa.string())])


class Results:
    """The rows that a step's shards hold for the planned items, whichever run wrote them."""

    def __init__(self, folder: ShardFolder, items: Sequence[Item[Any]]) -> None:
        self._folder = folder
        self._planned = pa.array(map(folder.key, items), pa.string(), size=len(items))
        self._costs_s = np.fromiter((item.cost_s for item in items), np.float64, len(items))
        self._names: dict[str, int] = {}
        self._n_rows: dict[str, int] = {}
        self._index = [_INDEX.empty_table()]
        self._outputs = [_OUTPUTS.empty_table()]
        self.refresh(check_outputs=True)

    def _read_index(self, name: str, check_outputs: bool) -> tuple[pa.Table, pa.Table]:
        """Return the index of the rows whose files are unchanged, and the paths of those files."""
        location = self._folder.path(name)
        content = storage.read_bytes(location)
        if not name.endswith(f"-{digest_of(content)}.parquet"):
            log.warning("Redoing the items of %s, which is damaged", location)
            storage.remove(location)
            return _INDEX.empty_table(), _OUTPUTS.empty_table()
        table = pq.ParquetFile(pa.BufferReader(content)).read(["fingerprint", "outputs"])
        self._n_rows[name] = len(table)
        outputs = pc.list_flatten(table["outputs"])
        owners = pc.list_parent_indices(table["outputs"]).to_numpy()
        intact = np.ones(len(outputs), bool)
        if check_outputs:
            intact[:] = [
                self._folder.output_stamp(output["path"]) == output["stamp"]
                for output in outputs.to_pylist()
            ]
        rows = np.setdiff1d(np.arange(len(table)), owners[~intact])
        index = [table["fingerprint"].take(rows), np.full(len(rows), self._names[name]), rows]
        files = [table["fingerprint"].take(owners), pc.struct_field(outputs, "path")]
        return pa.table(index, _INDEX.names), pa.table(files, _OUTPUTS.names).filter(intact)

    def refresh(self, check_outputs: bool = False) -> None:
        """Take in the shards that were written since the last look."""
        new = [
            name
            for name in storage.list_names(self._folder.path())
            if SHARD_NAME.fullmatch(name) and name not in self._names
        ]
        self._names |= {name: number for number, name in enumerate(new, len(self._names))}
        n_threads = PARALLEL_READS if storage.is_uri(self._folder.run_folder) else 1
        with ThreadPoolExecutor(n_threads) as threads:
            read = partial(self._read_index, check_outputs=check_outputs)
            for whole, outputs in threads.map(read, new):
                self._index.append(whole)
                self._outputs.append(outputs)
        index = pa.concat_tables(self._index)
        found = pc.index_in(self._planned, index["fingerprint"].combine_chunks())
        self.is_done = found.is_valid().to_numpy(zero_copy_only=False)
        self._places = index.take(found.drop_null())

    def __len__(self) -> int:
        return len(self._places)

    def batches(self, columns: list[str]) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield finished items' positions in the plan and their rows, in the plan's order."""
        names, positions = list(self._names), np.flatnonzero(self.is_done)
        shards, rows = self._places["shard"].to_numpy(), self._places["row"].to_numpy()

        @lru_cache(OPEN_SHARDS)
        def read(shard: int) -> pa.Table:
            return read_parquet(self._folder.path(names[shard]), columns)

        shares = np.maximum(self._costs_s[positions] / BATCH_COST_S, 1 / BATCH_ITEMS)
        starts = np.flatnonzero(np.diff(np.floor(np.cumsum(shares)), prepend=-1))
        for batch in starmap(slice, pairwise([*starts, len(self)])):
            grouped = pa.concat_tables(
                read(shard).take(rows[batch][shards[batch] == shard])
                for shard in np.unique(shards[batch]).tolist()
            )
            yield (
                positions[batch],
                grouped.take(np.argsort(np.argsort(shards[batch], kind="stable"))),
            )

    def rows(self, columns: list[str]) -> Iterator[tuple[int, Row]]:
        for positions, table in self.batches(columns):
            yield from zip(positions.tolist(), table.to_pylist(), strict=True)

    def prune(self, others: Sequence["Results"], failed_ids: Collection[str]) -> None:
        """Remove the rows that neither this plan nor the step's `others` use. Call this last.

        A failed item's row stays, as its input may come back. So does a row whose files still
        exist.
        """
        planned = pa.concat_arrays([one._planned for one in (self, *others)])
        index = pa.concat_tables(self._index)
        in_use = index["shard"].filter(pc.is_in(index["fingerprint"], planned)).to_numpy()
        n_in_use = np.bincount(in_use, minlength=len(self._names))
        keys = set(planned.to_pylist()) if n_in_use.sum() < sum(self._n_rows.values()) else set()

        def stays(row: Row) -> bool:
            files = [self._folder.output_stamp(f["path"]) == f["stamp"] for f in row["outputs"]]
            return (
                any(files) or row["id"] in failed_ids or (row["fingerprint"] in keys and not files)
            )

        for name, n_rows in self._n_rows.items():
            if n_in_use[self._names[name]] < n_rows:
                table = read_parquet(self._folder.path(name))
                rows = table.select(["id", "fingerprint", "outputs"]).to_pylist()
                if len(kept := table.filter(list(map(stays, rows)))) < n_rows:
                    if len(kept):
                        write_shard(self._folder, kept)
                    storage.remove(self._folder.path(name))

    def remove_stale_outputs(self, spared: tuple[str, ...]) -> None:
        """Remove files that an earlier plan wrote and this one lacks, unless changed since.

        Files whose names start with one of `spared` stay.
        """
        outputs = pa.concat_tables(self._outputs)
        current = outputs["path"].filter(pc.is_in(outputs["fingerprint"], self._planned))
        is_stale = pc.invert(pc.is_in(outputs["path"], current.combine_chunks()))
        for path in outputs["path"].filter(is_stale).unique().to_pylist():
            if not path.rpartition("/")[2].startswith(spared):
                storage.remove(storage.join(self._folder.run_folder, path))
