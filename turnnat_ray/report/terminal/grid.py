"""Laying a table out within a width."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from turnnat_ray.report.terminal.wrapping import harmless, longest_word, wrapped
from turnnat_ray.report.views import TextTable

GAP = "  "
MIN_NAME_COLUMNS = 12
_BEFORE_SMALL_PRINT = re.compile(r" (?=[\[(])")


class _Column(NamedTuple):
    heading: str
    cells: Sequence[Sequence[str]]
    """The lines of each."""
    width: int
    is_text: bool

    @classmethod
    def of(cls, texts: Sequence[str], is_text: bool, stacked: bool) -> "_Column":
        """If `stacked`, an interval goes below its value."""
        heading, *body = map(harmless, texts)
        cells = [
            _BEFORE_SMALL_PRINT.split(one, 1) if stacked and not is_text else [one] for one in body
        ]
        widths = (cell_len(line) for cell in cells for line in cell)
        return cls(heading, cells, max(longest_word(heading), *widths, 0), is_text)

    def narrowed(self, width: int) -> "_Column":
        width = min(width, self.width)
        cells = [wrapped(" ".join(cell), width) for cell in self.cells]
        return self._replace(cells=cells, width=width)

    def padded(self, text: str) -> str:
        padding = " " * (self.width - cell_len(text))
        return text + padding if self.is_text else padding + text


def _width(columns: Sequence[_Column]) -> int:
    return sum(one.width + len(GAP) for one in columns) - len(GAP)


def _columns(rows: Sequence[Sequence[str]], n_names: int, stacked: bool) -> list[_Column]:
    texts = zip(*rows, strict=True)
    return [_Column.of(own, place < n_names, stacked) for place, own in enumerate(texts)]


def _in_blocks(columns: Sequence[_Column], n_names: int, width: int) -> list[list[_Column]]:
    """Narrow the names and, if that is not enough, repeat them before each block that fits."""
    names, figures = columns[:n_names], columns[n_names:]
    room = (width - _width(figures)) // n_names - len(GAP)
    if room < MIN_NAME_COLUMNS:
        left = width - max((one.width for one in figures), default=0)
        room = max(1, min(width // 3, left // n_names - len(GAP)))
    names = [one.narrowed(room) for one in names]
    blocks = [[*names, *figures[:1]]]
    for column in figures[1:]:
        if _width([*blocks[-1], column]) > width:
            blocks.append([*names])
        blocks[-1].append(column)
    return blocks


def _blocks(table: TextTable, width: int) -> list[list[_Column]]:
    """Prefer a table as it is, then on its side, and then with its intervals on their own lines."""
    rows, n_names = [table.header, *table.rows], table.n_text_columns
    sides: list[Sequence[Sequence[str]]] = (
        [rows, list(zip(*rows, strict=True))] if n_names == 1 else [rows]
    )
    for stacked in (False, True):
        for side in sides:
            if _width(columns := _columns(side, n_names, stacked)) <= width:
                return [columns]
    return _in_blocks(_columns(rows, n_names, stacked=True), n_names, width)


def _row(columns: Sequence[_Column], cells: Sequence[Sequence[str]]) -> Iterator[str]:
    """A name that cannot be wrapped to its column stands on a line of its own, above the rest."""
    fitting = []
    for column, lines in zip(columns, cells, strict=True):
        is_long = any(cell_len(line) > column.width for line in lines)
        yield from lines if is_long else ()
        fitting.append([] if is_long else lines)
    for line in zip_longest(*fitting, fillvalue=""):
        yield GAP.join(map(_Column.padded, columns, line)).rstrip()


def _with_whole_headings(columns: Sequence[_Column], width: int) -> Sequence[_Column]:
    wide = [one._replace(width=max(one.width, cell_len(one.heading))) for one in columns]
    return wide if _width(wide) <= width else columns


def grid_lines(table: TextTable, width: int) -> Iterator[str]:
    """Yield the lines of a table's headings and rows."""
    for number, block in enumerate(_blocks(table, width)):
        columns = _with_whole_headings(block, width)
        headings = [wrapped(one.heading, one.width) for one in columns]
        height = max(map(len, headings))
        yield from [""] * (number > 0)
        yield from _row(columns, [[""] * (height - len(own)) + own for own in headings])
        yield "-" * min(width, _width(columns))
        for cells in zip(*(one.cells for one in columns), strict=True):
            yield from _row(columns, cells)
