"""Rows of a CSV, JSON Lines or Parquet file, as text, however a spreadsheet saved it."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from turnnat_ray.errors import InputError, shown_cell
from turnnat_ray.io import storage
from turnnat_ray.io.tables import ESCAPED_STARTS
from turnnat_ray.io.text import as_text, parse_json, parse_number, text_of
from turnnat_ray.settings import plain_key

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30
MAX_LINE_CHARACTERS = 10_000_000
PARQUET_BATCH_ROWS = 4096
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or zip archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\x1f\x8b": "compressed with gzip; decompress it",
}
MAX_EMPTY_ROWS = 1_100_000
"""A spreadsheet may save all of its 1,048,576 rows."""
_NO_CONTENT = f"{DELIMITERS} \r\n"
_THOUSANDS_OR_DECIMAL = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:(,)\d{3})+\.\d+|[+-]?\d{1,3}(?:([.\s])\d{3})+,\d+")


class InputFile(NamedTuple):
    """What the rows of a file share."""

    path: str
    spellings: Mapping[str, str]
    """Each column's name as it was written."""
    has_decimal_commas: bool = False


class InputRow(NamedTuple):
    """One row of a user's table, as text, which can name its place in an error."""

    number: int
    """The line of a text file, or the position from 1 in a JSON list or Parquet file."""
    cells: dict[str, str]
    """By column name, in lower case and with underscores for spaces."""
    table: InputFile

    def error(self, message: str) -> InputError:
        return InputError(f"{self.table.path}, row {self.number}: {message}")

    def first(self, *names: str) -> str:
        """Return the first of these cells that is filled, or an empty string."""
        for name in names:
            if cell := self.cells.get(name):
                return cell
        return ""

    def number_in(self, *names: str) -> float:
        """Return the first of these cells that is filled, as a finite number."""
        if not (cell := self.first(*names)):
            present = [name for name in names if name in self.cells]
            raise self.error(f"needs a number under {' or '.join(present or names)}")
        text, name = cell, next(filter(self.cells.get, names))
        if "," in cell:
            if _THOUSANDS_OR_DECIMAL.fullmatch(cell) and not self.table.has_decimal_commas:
                raise self.error(
                    f"{name} {cell!r} could be {cell.replace(',', '.')} or "
                    f"{cell.replace(',', '')}; write one of those"
                )
            if grouped := _GROUPED.fullmatch(cell):
                text = cell.replace(grouped[1] or grouped[2], "")
        try:
            value = parse_number(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{name} must be a number such as 12.5, not {shown_cell(cell)}")
        return value


def require_columns(row: InputRow, names: Sequence[str]) -> None:
    """Raise unless a row has all these columns."""
    if missing := [name for name in names if name not in row.cells]:
        raise InputError(
            f"{row.table.path} needs the columns {', '.join(names[:-1])} and {names[-1]}; it "
            f"lacks {', '.join(missing)} and has {', '.join(row.cells)}"
        )


_plain_key = lru_cache(maxsize=1024)(plain_key)


class Cells(Mapping[str, str]):
    """A row's cells, listed by their names as written and found by any spelling of those.

    It takes a fraction of a dict's memory, as the rows of a file share `names` and `places`.
    """

    __slots__ = ("_names", "_places", "_values")

    def __init__(
        self, names: tuple[str, ...], places: Mapping[str, int], values: tuple[str, ...]
    ) -> None:
        """`places` gives each `plain_key`'s position in `names` and `values`."""
        self._names, self._places, self._values = names, places, values

    def __getitem__(self, name: str) -> str:
        return self._values[self._places[_plain_key(name)]]

    def get(self, name: str, default: Any = None) -> Any:
        """Like any mapping's, in a tenth of the time where the column is missing."""
        place = self._places.get(_plain_key(name))
        return default if place is None else self._values[place]

    def __reduce__(self) -> tuple[Any, ...]:
        return Cells, (self._names, self._places, self._values)

    def __repr__(self) -> str:
        return f"Cells({self._names}, {self._values})"

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _keys(names: Sequence[str], where: str) -> list[str]:
    keys = [plain_key(name) for name in names]
    if repeated := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise InputError(f"{where}: two columns are named {repeated[0]}; rename or remove one")
    return keys


def _as_text(value: Any) -> str:
    if value is None or value != value:  # pandas writes NaN for a blank.
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).strip()


def object_rows(path: str, records: Iterable[tuple[int, Any]]) -> Iterator[InputRow]:
    """Take numbered dicts of columns and values. Errors cite `path`."""
    names, keys, table = None, [], InputFile(path, {})
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number}: expected an object of columns and values")
        if tuple(record) != names:
            names = tuple(record)
            keys = _keys(names, f"{path}, row {number}")
            table = InputFile(path, dict(zip(keys, map(str.strip, names), strict=True)))
        cells = dict(zip(keys, map(_as_text, record.values()), strict=True))
        if any(cells.values()):
            yield InputRow(number, cells, table)


def _lines(text: TextIO, path: str) -> Iterator[str]:
    n_empty = 0
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
        if len(line) == MAX_LINE_CHARACTERS or "\0" in line:
            cause = "holds a NUL character" if "\0" in line else "is over 10 MB long"
            raise InputError(f"{path}, row {number} {cause}; expected CSV or JSON Lines as text")
        if (n_empty := n_empty + (not line.strip(_NO_CONTENT))) > MAX_EMPTY_ROWS:
            raise InputError(
                f"{path} has over {MAX_EMPTY_ROWS:,} empty rows; is it the right file?"
            )
        yield line


def _find_header(lines: Sequence[str], expected: Collection[str]) -> tuple[int, str]:
    """Return the line and the delimiter that give most of the expected columns."""

    def merit(place: tuple[int, str]) -> tuple[int, int, int]:
        index, delimiter = place
        cells = next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True), [])
        return len(set(map(plain_key, cells)).intersection(expected)), -index, len(cells)

    filled = [index for index, line in enumerate(lines) if line.strip(_NO_CONTENT)]
    places = [(index, delimiter) for index in filled for delimiter in DELIMITERS]
    return max(places, key=merit, default=(0, ","))


class CsvHeader(NamedTuple):
    """How a CSV file begins."""

    title: str = ""
    """Any lines above the columns' names."""
    names: Sequence[str] = ()
    delimiter: str = ","


def read_header(path: str, *expected: str) -> CsvHeader:
    """Return the header that `read_rows` finds in a CSV file, even if no row follows."""
    with storage.open_read(path) as stream, as_text(stream, path) as text:
        head = list(islice(_lines(text, path), MAX_TITLE_LINES))
    n_skipped, delimiter = _find_header(head, {"id", *expected})
    names = next(csv.reader(head[n_skipped:], delimiter=delimiter, skipinitialspace=True), [])
    return CsvHeader("".join(head[:n_skipped]), [name.strip() for name in names], delimiter)


def _delimited_rows(
    path: str, lines: Iterator[str], expected: Collection[str]
) -> Iterator[InputRow]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)  # A cell may hold a whole transcript.
    head = list(islice(lines, MAX_TITLE_LINES))
    n_skipped, delimiter = _find_header(head, expected)
    body = chain(head[n_skipped:], lines)
    # Strict, or a stray quote would swallow the rows after it.
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = n_skipped
    try:
        names = [name.strip() for name in next(reader, [])]
        keys = _keys(names, f"{path}, row {n_skipped + 1}")
        table = InputFile(path, dict(zip(keys, names, strict=True)), delimiter == ";")
        n_named = max((place for place, key in enumerate(keys, 1) if key), default=0)
        keys, names = keys[:n_named], names[:n_named]
        number += reader.line_num
        for record in reader:
            first_line, number = number + 1, n_skipped + reader.line_num
            cells = [
                cell[1:] if cell[:2] in ESCAPED_STARTS else cell for cell in map(str.strip, record)
            ]
            if len(cells) != n_named:
                if any(cells[n_named:]):
                    raise InputError(
                        f"{path}, row {first_line}: more cells than the header has names "
                        f"({', '.join(names)}); put quotes around text that holds {delimiter!r}"
                    )
                cells = (cells + [""] * n_named)[:n_named]
            # Files that were joined repeat their header.
            if any(cells) and cells != names:
                yield InputRow(first_line, dict(zip(keys, cells, strict=True)), table)
    except csv.Error as error:
        raise InputError(f"{path}, row {number + 1}: {error}; check its quotes") from None


def _rows(
    path: str, stream: BinaryIO, suffix: str, expected: Collection[str]
) -> Iterator[InputRow]:
    magic = stream.read(4)
    stream.seek(0)
    for start, advice in _OTHER_FORMATS.items():
        if magic.startswith(start):
            raise InputError(f"{path} is {advice}")
    if suffix == ".parquet":
        batches = pq.ParquetFile(stream).iter_batches(PARQUET_BATCH_ROWS)
        records = (record for batch in batches for record in batch.to_pylist())
        yield from object_rows(path, enumerate(records, 1))
    elif suffix == ".json" and (whole := text_of(stream, path).lstrip()).startswith("["):
        yield from object_rows(path, enumerate(parse_json(whole, path), 1))
    elif suffix == ".json":
        yield from _json_lines(path, whole.split("\n"))
    else:
        with as_text(stream, path) as text:
            if suffix in (".jsonl", ".ndjson"):
                yield from _json_lines(path, _lines(text, path))
            else:
                yield from _delimited_rows(path, _lines(text, path), expected)


def _json_lines(path: str, lines: Iterable[str]) -> Iterator[InputRow]:
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    return object_rows(path, ((n, parse_json(line, f"{path}, row {n}")) for n, line in filled))


def rows_in(stream: BinaryIO, name: str, suffix: str, *expected: str) -> Iterator[InputRow]:
    """Yield an open file's rows, as `read_rows` does. Errors cite `name`."""
    try:
        yield from _rows(name, stream, suffix, {"id", *expected})
    except (csv.Error, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read as a table: {error}") from None


def read_rows(path: str, *expected: str) -> Iterator[InputRow]:
    """Yield the rows that are not empty. `expected` columns tell the header from a title."""
    if storage.is_pipe(path):
        raise InputError(f"{path} is a pipe, and a table is read more than once; save it as a file")
    with storage.open_read(path) as stream:
        yield from rows_in(stream, path, storage.suffix(path), *expected)
