"""Turning a scoring run's shards into its tables and its sums: here, or if large on workers."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.commands import costs
from turnnat_ray.corpus.manifest import item_id
from turnnat_ray.corpus.recording import Entry, Pair, own_clip
from turnnat_ray.engine.parts import (
    cut_into_parts,
    in_spans,
    is_large,
    part_files,
    remove_all_parts,
    write_parts,
)
from turnnat_ray.engine.results import Results, StoredRows
from turnnat_ray.engine.run import Run
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_parquet, remove_table, table_path, table_writer
from turnnat_ray.report.picking import HighlightPicker
from turnnat_ray.scoring.rows import ITEM
from turnnat_ray.scoring.tables import (
    SCORE_TABLES,
    SUMMED_TABLE,
    WITHOUT_CSV,
    ScoredBatch,
    TableLayout,
    write_score_tables,
)
from turnnat_ray.summary.summarisers import Summariser
from turnnat_ray.work import Item

SUMMING_SHARE = 0.25
"""Summing up a part takes about this share of the time of writing it."""


class ScoredRows(NamedTuple):
    """A scoring step's results, whose items may be in another order than the run's entries."""

    results: Results
    order: Ints
    """Each item's position among the entries."""

    def of(self, items: Ints) -> StoredRows:
        """Return where some items' rows are, under their entries' positions."""
        rows = self.results.of(items)
        return replace(rows, positions=self.order[rows.positions])

    def read(self, columns: list[str], positions: Sequence[int]) -> dict[int, Row]:
        """Return some entries' rows, by their positions."""
        rows = self.of(np.flatnonzero(np.isin(self.order, positions)))
        return {
            position: row
            for own, table in rows.batches(columns)
            for position, row in zip(own.tolist(), table.to_pylist(), strict=True)
        }


@dataclass
class RunSums:
    """All that is kept of a run's results as they pass."""

    summariser: Summariser[Any]
    picker: HighlightPicker = field(default_factory=HighlightPicker)

    def add(self, positions: Ints, batch: ScoredBatch) -> None:
        self.summariser.add(positions, batch)
        self.picker.add(positions, batch, self.summariser.labels)

    def merge(self, later: "RunSums") -> None:
        self.summariser.merge(later.summariser)
        self.picker.merge(later.picker)


@dataclass(frozen=True)
class _Part:
    name: str
    entries: Mapping[int, Entry]
    rows: StoredRows


def _stored_tables(layout: TableLayout) -> list[str]:
    return [*layout.tables, *WITHOUT_CSV]


def _write_part(part: _Part, folder: str, layout: TableLayout) -> Row:
    summed: list[pa.Table] = []
    write_score_tables(
        folder,
        part.entries,
        part.rows.batches(ITEM.names),
        layout,
        lambda _, batch: summed.append(batch.as_row()),
        part.name,
    )
    table = pa.concat_tables(summed or [pa.table({})])
    with table_writer(folder, SUMMED_TABLE, table.schema, part.name) as append:
        append(table)
    return {"outputs": part_files(_stored_tables(layout), part.name)}


def _sum_parts(blank: Summariser[Any], folder: str, parts: Sequence[tuple[str, Ints]]) -> RunSums:
    sums = RunSums(deepcopy(blank))
    if locations := [table_path(folder, SUMMED_TABLE, name) for name, own in parts if len(own)]:
        rows = pa.concat_tables(storage.for_each(read_parquet, locations))
        sums.add(np.concatenate([own for _, own in parts]), ScoredBatch.of_rows(rows))
    return RunSums(sums.summariser.sums_alone(), sums.picker)


def _labels(entry: Entry) -> str:
    """Return what the tables show of an entry beside its results."""
    of_pair = (entry.id, entry.edit_type, entry.source_id) if isinstance(entry, Pair) else ()
    return repr((own_clip(entry).columns, of_pair))


def _parts(
    entries: Sequence[Entry], scored: ScoredRows, layout: TableLayout
) -> Iterator[Item[_Part]]:
    method = repr(layout)
    ids = [item_id(entries[position]) for position in scored.order.tolist()]
    for name, items in cut_into_parts(ids).items():
        rows, keys = scored.of(items), scored.results.done_keys(items)
        own = {position: entries[position] for position in rows.positions.tolist()}
        fingerprint = storage.fingerprint(method, name, keys, [*map(_labels, own.values())])
        yield Item(name, fingerprint, costs.writing_cost_s(rows.costs_s), _Part(name, own, rows))


def reduce_scores(
    run: Run,
    entries: Sequence[Entry],
    scored: ScoredRows,
    layout: TableLayout,
    summariser: Summariser[Any],
    with_csv: bool,
) -> HighlightPicker:
    """Write the run's tables, add all its results to the summariser, and return what was picked."""
    sums, tables = RunSums(summariser), _stored_tables(layout)
    for name in set(SCORE_TABLES).difference(tables):
        remove_table(run.folder, name)
    if not is_large(len(entries)):
        remove_all_parts(run, tables)
        write_score_tables(
            run.folder, entries, scored.results.batches(ITEM.names), layout, sums.add
        )
        return sums.picker
    parts = list(_parts(entries, scored, layout))
    write = partial(_write_part, folder=run.folder, layout=layout)
    write_parts(run, parts, write, tables, {name: name for name in layout.tables}, with_csv)
    spans = ([(one.id, one.payload.rows.positions) for one in span] for span in in_spans(parts))
    tasks = run.tasks(SUMMING_SHARE * sum(one.cost_s for one in parts))
    sums.merge(tasks.summed(partial(_sum_parts, summariser, run.folder), spans))
    return sums.picker
