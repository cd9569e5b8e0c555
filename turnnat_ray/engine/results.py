"""Finding finished items in a step's shards, and reading them back in order."""

import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.arrays import Ints
from turnnat_ray.engine.shards import ShardFolder
from turnnat_ray.engine.work import Item, Row
from turnnat_ray.tables import read_parquet

log = logging.getLogger(__name__)

BATCH_ITEMS = 2000
OPEN_SHARDS = 8
_INDEX = pa.schema([("fingerprint", pa.string()), ("shard", pa.int64()), ("row", pa.int64())])


class Results:
    """The rows that a step's shards hold for the planned items, whichever run wrote them."""

    def __init__(self, folder: ShardFolder, items: Sequence[Item[Any]]) -> None:
        self._folder = folder
        self._planned = pa.array([item.fingerprint for item in items], pa.string())
        self._names: dict[str, int] = {}
        self._index = [_INDEX.empty_table()]
        self._outputs: list[tuple[str, list[str]]] = []
        self.refresh()

    def _read_index(self, name: str, number: int) -> pa.Table:
        try:
            table = read_parquet(self._folder.path(name), ["fingerprint", "outputs"])
        except (pa.ArrowInvalid, OSError) as error:
            log.warning(
                "Redoing the items of %s, which is damaged (%s)", self._folder.path(name), error
            )
            return _INDEX.empty_table()
        whole = np.ones(len(table), bool)
        for row in np.flatnonzero(pc.list_value_length(table["outputs"]).to_numpy()):
            outputs = table["outputs"][row].as_py()
            intact = [
                o["path"] for o in outputs if self._folder.output_stamp(o["path"]) == o["stamp"]
            ]
            self._outputs.append((table["fingerprint"][row].as_py(), intact))
            whole[row] = len(intact) == len(outputs)
        columns = [table["fingerprint"], np.full(len(table), number), np.arange(len(table))]
        return pa.table(columns, _INDEX.names).filter(whole)

    def refresh(self) -> None:
        """Take in the shards that were written since the last look."""
        for name in storage.list_names(self._folder.path()):
            if name.endswith(".parquet") and name not in self._names:
                self._names[name] = len(self._names)
                self._index.append(self._read_index(name, self._names[name]))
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

        for start in range(0, len(self), BATCH_ITEMS):
            batch = slice(start, start + BATCH_ITEMS)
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

    def remove_stale_outputs(self) -> None:
        """Remove files that an earlier plan wrote and this one lacks, unless changed since."""
        planned = set(self._planned.to_pylist())
        current = {path for key, paths in self._outputs if key in planned for path in paths}
        for path in {path for _, paths in self._outputs for path in paths} - current:
            storage.remove(storage.join(self._folder.run_folder, path))
