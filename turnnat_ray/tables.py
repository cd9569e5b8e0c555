"""Result tables, written as CSV for people and Parquet for programs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from turnnat_ray import storage

Append = Callable[[pa.Table], None]

ROW_GROUP_BYTES = 16 << 20

INERT_STARTS = frozenset({"'=", "'+", "'-", "'@"})
"""How guarded text starts, so that a CSV result can be read back as it was."""
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _inert(table: pa.Table) -> pa.Table:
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
        pyarrow.csv.CSVWriter(stream, _inert(schema.empty_table()).schema) as writer,
    ):
        yield lambda table: writer.write_table(_inert(table))


@contextmanager
def table_writer(folder: str, name: str, schema: pa.Schema) -> Iterator[Append]:
    """Yield a function that appends rows to `name.csv` and `name.parquet`."""
    with ExitStack() as stack:
        append_csv = stack.enter_context(csv_writer(storage.join(folder, f"{name}.csv"), schema))
        stream = stack.enter_context(
            storage.write_atomically(storage.join(folder, f"{name}.parquet"))
        )
        parquet = stack.enter_context(pq.ParquetWriter(stream, schema, compression="zstd"))

        pending: list[pa.Table] = []

        def flush() -> None:
            if pending:
                parquet.write_table(pa.concat_tables(pending))
                pending.clear()

        def append(table: pa.Table) -> None:
            table = table.select(schema.names).cast(schema)
            append_csv(table)
            pending.append(table)
            # The writer keeps a record of every row group in memory, so they must not be tiny.
            if sum(part.nbytes for part in pending) >= ROW_GROUP_BYTES:
                flush()

        yield append
        flush()


def table_files(*names: str) -> list[str]:
    """Return the names of the files that hold these tables."""
    return [f"{name}.{suffix}" for name in names for suffix in ("csv", "parquet")]


def write_csv(location: str, table: pa.Table) -> None:
    with csv_writer(location, table.schema) as append:
        append(table)


def write_table(folder: str, name: str, table: pa.Table) -> None:
    with table_writer(folder, name, table.schema) as append:
        append(table)


def read_parquet(location: str, columns: list[str] | None = None) -> pa.Table:
    with storage.open_read(location) as stream:
        return pq.ParquetFile(stream, page_checksum_verification=True).read(columns)


class StoredTables(Mapping[str, pa.Table]):
    """A run's tables by name, each read from its Parquet file when asked for."""

    def __init__(self, folder: str, *names: str) -> None:
        self._locations = {name: storage.join(folder, f"{name}.parquet") for name in names}

    def __getitem__(self, name: str) -> pa.Table:
        return read_parquet(self._locations[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)
