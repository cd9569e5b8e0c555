"""Result tables, written as CSV for people and Parquet for programs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from turnnat_ray.io import storage

Row = dict[str, Any]
"""Cells by column name."""
Append = Callable[[pa.Table], None]

ROW_GROUP_BYTES = 16 << 20
BATCH_ROWS = 10_000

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
        risky = pc.and_not(
            pc.match_substring_regex(text, _FORMULA_START), pc.match_substring_regex(text, _NUMBER)
        )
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


@contextmanager
def table_writer(folder: str, name: str, schema: pa.Schema) -> Iterator[Append]:
    """Yield a function that appends rows to `name.csv` and `name.parquet`."""
    with (
        csv_writer(storage.join(folder, f"{name}.csv"), schema) as append_csv,
        parquet_writer(storage.join(folder, f"{name}.parquet"), schema) as append_parquet,
    ):

        def append(table: pa.Table) -> None:
            table = table.select(schema.names).cast(schema)
            append_csv(table)
            append_parquet(table)

        yield append


@contextmanager
def row_writer(
    schema: pa.Schema, *writers: AbstractContextManager[Append]
) -> Iterator[Callable[[Iterable[Row]], None]]:
    """Yield a function that takes a few rows at a time, and hands them to `writers` in batches."""
    pending: list[Row] = []
    with ExitStack() as stack:
        appends = [stack.enter_context(writer) for writer in writers]

        def flush() -> None:
            table = pa.Table.from_pylist(pending, schema)
            pending.clear()
            for append in appends:
                append(table)

        def add(rows: Iterable[Row]) -> None:
            pending.extend(rows)
            if len(pending) >= BATCH_ROWS:
                flush()

        yield add
        flush()


def remove_table(folder: str, name: str) -> None:
    """Remove an earlier run's table, which would pass for this one's."""
    if storage.exists(parquet := storage.join(folder, f"{name}.parquet")):
        storage.remove(parquet)
        storage.remove(storage.with_suffix(parquet, ".csv"))


def read_batches(folder: str, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    """Yield the table `name.parquet` in parts, so that memory does not grow with it."""
    with storage.open_read(storage.join(folder, f"{name}.parquet")) as stream:
        for batch in pq.ParquetFile(stream).iter_batches(columns=columns):
            yield pa.Table.from_batches([batch])


def table_files(*names: str) -> list[str]:
    """Return the names of the files that hold these tables."""
    return [f"{name}.{suffix}" for name in names for suffix in ("csv", "parquet")]


def csv_bytes(table: pa.Table) -> bytes:
    """Return a small table as `csv_writer` would write it."""
    pyarrow.csv.write_csv(_escape_formulas(table), buffer := pa.BufferOutputStream())
    return bytes(buffer.getvalue())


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
    """A run's tables by name, each read from its Parquet file when asked for."""

    def __init__(self, folder: str, *names: str) -> None:
        self._locations = {name: storage.join(folder, f"{name}.parquet") for name in names}

    def __getitem__(self, name: str) -> pa.Table:
        return read_parquet(self._locations[name])

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)
