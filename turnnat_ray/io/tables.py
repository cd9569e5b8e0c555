"""Result tables, written as CSV for people and Parquet for programs.

The table `name` is the file `name.parquet`. In a large run it is a folder of that name instead,
which holds the table in parts: a Parquet data set.
"""

import csv
import io
import re
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from turnnat_ray.errors import InputError, listed
from turnnat_ray.io import storage

Row = dict[str, Any]
"""Cells by column name."""
Append = Callable[[pa.Table], None]

ROW_GROUP_BYTES = 16 << 20
BATCH_ROWS = 10_000

PART_NAME = re.compile(r"part-[0-9a-f]{16}\.parquet")
ESCAPED_STARTS = frozenset({"'=", "'+", "'-", "'@"})
"""How guarded text starts, so that a CSV result can be read back as it was."""
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def unnested(column: pa.ChunkedArray) -> pa.Table:
    """Return the rows that a column's cells list, as one table."""
    return pa.Table.from_struct_array(pc.list_flatten(column.combine_chunks()))


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""

    def guard(text: pa.Array) -> pa.Array:
        if not pc.any(risky := pc.match_substring_regex(text, _FORMULA_START)).as_py():
            return text
        risky = pc.and_not(risky, pc.match_substring_regex(text, _NUMBER))
        return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)

    def is_text(kind: pa.DataType) -> bool:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return kind in (pa.string(), pa.large_string(), pa.string_view())

    return pa.table(
        [guard(c.cast(pa.string())) if is_text(c.type) else c for c in table.columns],
        names=guard(pa.array(table.column_names, pa.string())).to_pylist(),
    )


@contextmanager
def csv_writer(location: str, schema: pa.Schema) -> Iterator[Append]:
    """Yield a function that appends rows to a CSV file, which appears on success."""
    with (
        storage.write_atomically(location) as stream,
        pyarrow.csv.CSVWriter(stream, _escape_formulas(schema.empty_table()).schema) as writer,
    ):
        yield lambda table: writer.write_table(_escape_formulas(table))


@contextmanager
def parquet_writer(location: str, schema: pa.Schema) -> Iterator[Append]:
    """Yield a function that appends rows to a Parquet file, which appears on success."""
    pending: list[pa.Table] = []
    with (
        storage.write_atomically(location) as stream,
        pq.ParquetWriter(stream, schema, compression="zstd") as writer,
    ):

        def flush() -> None:
            if pending:
                writer.write_table(pa.concat_tables(pending))
                pending.clear()

        def append(table: pa.Table) -> None:
            pending.append(table)
            # The writer keeps a record of every row group in memory, so they must not be tiny.
            if sum(part.nbytes for part in pending) >= ROW_GROUP_BYTES:
                flush()

        yield append
        flush()


def table_path(folder: str, name: str, part: str = "") -> str:
    """Return where a table's Parquet file or data set is, or one part of that."""
    return storage.join(folder, f"{name}.parquet", *filter(None, [part]))


@contextmanager
def table_writer(
    folder: str, name: str, schema: pa.Schema, part: str = "", csv_name: str | None = ""
) -> Iterator[Append]:
    """Yield a function that appends rows to `name.csv` and `name.parquet`, or to one part.

    The CSV file may have another name, or with None be left out.
    """
    writers = [parquet_writer(table_path(folder, name, part), schema)]
    if not part and csv_name is not None:
        writers.append(csv_writer(storage.join(folder, f"{csv_name or name}.csv"), schema))
    with ExitStack() as stack:
        appends = [*map(stack.enter_context, writers)]

        def append(table: pa.Table) -> None:
            if table.schema != schema:
                table = table.select(schema.names).cast(schema)
            for one in appends:
                one(table)

        yield append


@contextmanager
def row_writer(
    schema: pa.Schema, writer: AbstractContextManager[Append]
) -> Iterator[Callable[[Iterable[Row]], None]]:
    """Yield a function that takes a few rows at a time, and hands them to `writer` in batches."""
    pending: list[Row] = []
    with writer as append:

        def flush() -> None:
            append(pa.Table.from_pylist(pending, schema))
            pending.clear()

        def add(rows: Iterable[Row]) -> None:
            pending.extend(rows)
            if len(pending) >= BATCH_ROWS:
                flush()

        yield add
        flush()


def parts_of(folder: str, name: str) -> list[str]:
    """Return the names of a data set's parts; none for a table that is one file."""
    return [*filter(PART_NAME.fullmatch, storage.list_names(table_path(folder, name)))]


def remove_parts(folder: str, name: str, kept: Container[str] = ()) -> None:
    """Remove a data set's parts but for those that are `kept`, and its folder if none is."""
    data_set = table_path(folder, name)
    names = storage.list_names(data_set)
    ours = [one for one in names if PART_NAME.fullmatch(one) or storage.PARTIAL_NAME.fullmatch(one)]
    if not kept and (others := sorted({*names} - {*ours})):
        raise InputError(f"{data_set} must go, but holds {listed(others)}; move that away")
    stale = [storage.join(data_set, one) for one in ours if one not in kept]
    list(storage.for_each(storage.remove, stale))
    if not kept:
        storage.remove_empty_folder(data_set)


def remove_table(folder: str, name: str) -> None:
    """Remove an earlier run's table, which would pass for this one's."""
    if storage.exists(parquet := table_path(folder, name)):
        remove_parts(folder, name)
        storage.remove(parquet)
        storage.remove(storage.with_suffix(parquet, ".csv"))


def _files_of(folder: str, name: str) -> list[str]:
    return [table_path(folder, name, part) for part in parts_of(folder, name) or [""]]


def read_batches(folder: str, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Yield a table in batches, so that memory does not grow with it."""
    for location in _files_of(folder, name):
        with storage.open_read(location) as stream:
            for batch in pq.ParquetFile(stream).iter_batches(columns=columns):
                yield pa.Table.from_batches([batch])


def read_table(folder: str, name: str, columns: list[str] | None = None) -> pa.Table:
    """Return a whole table, or some of its columns."""
    parts = storage.for_each(partial(read_parquet, columns=columns), _files_of(folder, name))
    return pa.concat_tables(parts)


class RowsById:
    """Finds rows by their column `id`, and reads only the row groups that hold them."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = folder, name

    @staticmethod
    def _groups_in(location: str) -> list[tuple[str, int, pa.ChunkedArray]]:
        with storage.open_read(location) as stream:
            numbers = range((file := pq.ParquetFile(stream)).num_row_groups)
            return [(location, n, file.read_row_group(n, ["id"])[0]) for n in numbers]

    @cached_property
    def _groups(self) -> list[tuple[str, int, pa.ChunkedArray]]:
        each = storage.for_each(self._groups_in, _files_of(self._folder, self._name))
        return [group for own in each for group in own]

    def ids_like(self, text: str, n_most: int) -> list[str]:
        """Return the first few ids that hold a text in any case, the shortest first."""
        ids = pa.chunked_array([c for *_, own in self._groups for c in own.chunks], pa.string())
        found = ids.filter(pc.match_substring(ids, text, ignore_case=True))
        return found.take(pc.sort_indices(pc.utf8_length(found))[:n_most]).to_pylist()

    def read(self, ids: Collection[str]) -> list[Row]:
        """Return the rows that have these ids, in the table's order."""
        wanted, rows = pa.array(ids, pa.string()), []
        for location, number, own in self._groups:
            if pc.any(is_wanted := pc.is_in(own, wanted)).as_py():
                with storage.open_read(location) as stream:
                    group = pq.ParquetFile(stream).read_row_group(number)
                rows += group.filter(is_wanted).to_pylist()
        return rows


def copy_to_csv(folder: str, name: str, csv_name: str) -> None:
    """Write a data set as one CSV file."""
    schema = read_parquet(_files_of(folder, name)[0]).schema
    with csv_writer(storage.join(folder, f"{csv_name}.csv"), schema) as append:
        for table in read_batches(folder, name):
            append(table)


def table_files(*names: str) -> list[str]:
    """Return the names of the files that hold these tables."""
    return [f"{name}.{suffix}" for name in names for suffix in ("csv", "parquet")]


def csv_bytes(table: pa.Table) -> bytes:
    """Return a small table as `csv_writer` would write it."""
    pyarrow.csv.write_csv(_escape_formulas(table), buffer := pa.BufferOutputStream())
    return bytes(buffer.getvalue())


def plain_csv(names: Sequence[str], rows: Iterable[Sequence[str]], delimiter: str) -> bytes:
    """Return text cells as a file for people to edit, with quotes only where they are needed."""
    columns = [pa.array(cells, pa.string()) for cells in zip(names, *rows, strict=True)]
    guarded = _escape_formulas(pa.table(columns, [*map(str, range(len(columns)))]))
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows(zip(*guarded.to_pydict().values(), strict=True))
    return text.getvalue().encode()


def write_csv(location: str, table: pa.Table) -> None:
    """Write a whole table with `csv_writer`."""
    with csv_writer(location, table.schema) as append:
        append(table)


def write_table(folder: str, name: str, table: pa.Table) -> None:
    """Write a whole table with `table_writer`."""
    with table_writer(folder, name, table.schema) as append:
        append(table)


def read_parquet(location: str, columns: list[str] | None = None) -> pa.Table:
    """Read a Parquet file, or some of its columns, verifying any page checksums."""
    with storage.open_read(location) as stream:
        return pq.ParquetFile(stream, page_checksum_verification=True).read(columns)


class StoredTables(Mapping[str, pa.Table]):
    """A run's tables by name, each read from Parquet when asked for."""

    def __init__(self, folder: str, *names: str) -> None:
        self._folder, self._names = folder, dict.fromkeys(names)

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self:
            raise KeyError(name)
        return read_table(self._folder, name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
