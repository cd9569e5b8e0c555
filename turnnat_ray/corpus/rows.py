"""Rows of a CSV, JSON Lines or Parquet file, as text."""

import csv
import io
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from turnnat_ray import storage
from turnnat_ray.errors import InputError


class Row(NamedTuple):
    number: int
    """The line of a text file, or the position from 1 in a Parquet file."""
    cells: dict[str, str]
    path: str = ""

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, row {self.number}: {message}")

    def first(self, *names: str) -> str:
        """Return the first of these cells that is filled, or an empty string."""
        return next(filter(None, map(self.cells.get, names)), "")

    def number_in(self, *names: str) -> float:
        """Return the first of these cells that is filled, as a finite number."""
        name = next((name for name in names if self.cells.get(name)), None)
        if name is None:
            raise self.error(f"needs a number under {' or '.join(names)}")
        try:
            value = float(self.cells[name].replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{name} must be a number such as 12.5, not {self.cells[name]!r}")
        return value


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return json.dumps(value) if isinstance(value, list | dict) else str(value).strip()


def _records(path: str) -> Iterator[tuple[int, dict[str, Any]]]:
    with storage.open_read(path) as stream:
        if storage.suffix(path) == ".parquet":
            batches = pq.ParquetFile(stream).iter_batches()
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
            return
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
        if storage.suffix(path) in (".jsonl", ".ndjson"):
            yield from ((n, json.loads(line)) for n, line in enumerate(text, 1) if line.strip())
        else:
            reader = csv.DictReader(text, restkey="")
            yield from ((reader.line_num, record) for record in reader)


def read_rows(path: str) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    try:
        for number, record in _records(path):
            cells = {name.strip(): _as_text(value) for name, value in record.items()}
            if any(cells.values()):
                yield Row(number, cells, path)
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from None
