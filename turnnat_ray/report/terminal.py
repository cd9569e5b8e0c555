"""Drawing a command's output within the terminal's width. Users' text is never read as markup."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len
from rich.console import Console

from turnnat_ray.report.blocks import Block, Cell, Code, LimitVerdict, ListItem, Table, Verbatim
from turnnat_ray.report.wrapping import HANGING, harmless, longest_word, wrapped

GAP = "  "
MIN_NAME_COLUMNS = 12


class _Column(NamedTuple):
    heading: str
    cells: Sequence[Sequence[str]]
    """The lines of each."""
    width: int
    is_text: bool

    @classmethod
    def of(cls, own: Sequence[Cell], is_text: bool, stacked: bool) -> "_Column":
        """Take a heading and its cells. If `stacked`, an interval goes below its value."""
        cells = [
            [str(one._replace(note="")), one.note]
            if stacked and one.note and not is_text
            else [str(one)]
            for one in own[1:]
        ]
        heading, cells = harmless(str(own[0])), [[*map(harmless, lines)] for lines in cells]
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


def _columns(rows: Sequence[Sequence[Cell]], n_names: int, stacked: bool) -> list[_Column]:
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


def _blocks(table: Table, width: int) -> list[list[_Column]]:
    """Prefer a table as it is, then on its side, and then with its intervals on their own lines."""
    rows, n_names = [[Cell(one.text) for one in table.header], *table.rows], table.n_text_columns
    sides: list[Sequence[Sequence[Cell]]] = (
        [rows, list(zip(*rows, strict=True))] if n_names == 1 else [rows]
    )
    for stacked in (False, True):
        for side in sides:
            if _width(columns := _columns(side, n_names, stacked)) <= width:
                return [columns]
    return _in_blocks(_columns(rows, n_names, stacked=True), n_names, width)


def _row(columns: Sequence[_Column], cells: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield one row's lines. A name that cannot be wrapped to its column gets a line above the
    rest.
    """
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


def grid_lines(table: Table, width: int) -> Iterator[str]:
    """Yield the lines of a table's headings and rows."""
    for number, block in enumerate(_blocks(table, width)):
        columns = _with_whole_headings(block, width)
        headings = [wrapped(one.heading, one.width) for one in columns]
        height = max(map(len, headings))
        if number:
            yield ""
        yield from _row(columns, [[""] * (height - len(own)) + own for own in headings])
        yield "-" * min(width, _width(columns))
        # Names that take several lines each would run into each other.
        n_wrapped = sum(len(lines) > 1 for lines in columns[0].cells)
        for place, cells in enumerate(zip(*(one.cells for one in columns), strict=True)):
            yield from [""] if place and n_wrapped > 1 else ()
            yield from _row(columns, cells)


USUAL_COLUMNS = 80
MIN_COLUMNS = 40

_Line = tuple[str, str | None]
"""Its text and its style."""


def _table(table: Table, width: int) -> Iterator[_Line]:
    yield "", None
    yield from ((line, "bold") for line in wrapped(table.title, width, HANGING))
    above = wrapped(table.caption, width) if table.caption else ()
    yield from ((line, None) for line in (*above, *grid_lines(table, width)))
    for text in table.legend:
        yield from ((line, "dim") for line in wrapped(HANGING + text, width, HANGING))
    yield "", None


def _entry(entry: Block, width: int) -> Iterator[_Line]:
    if isinstance(entry, Table):
        yield from _table(entry, width)
    elif isinstance(entry, ListItem):
        yield from _entry(
            f"  {entry.text}" + (f"\n    {entry.quote}" if entry.quote else ""), width
        )
    elif isinstance(entry, Code):
        yield from _entry(Verbatim(f"\n# {entry.heading}\n{entry.lines}\n"), width)
    elif isinstance(entry, LimitVerdict):
        style = "bold red" if entry.has_failed else "bold green"
        yield from ((line, style) for line, _ in _entry(str(entry), width))
    else:
        for text in entry.split("\n"):
            is_copied = isinstance(entry, Verbatim)
            lines = [harmless(text)] if is_copied else wrapped(text, width, HANGING)
            yield from ((line, None) for line in lines)


def _lines(display: Iterable[Block], width: int) -> Iterator[_Line]:
    """Yield all lines, with blank ones only between others and never two in a row."""
    has_begun = owes_blank = False
    for text, style in (line for entry in display for line in _entry(entry, width)):
        if text:
            if owes_blank:
                yield "", None
            yield text, style
            has_begun = True
        owes_blank = has_begun and not text


def output_width() -> int:
    """Return `COLUMNS`, else the terminal's width, else what suits a log."""
    if not (sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()):
        return USUAL_COLUMNS
    return max(MIN_COLUMNS, shutil.get_terminal_size((USUAL_COLUMNS, 0)).columns)


def as_plain_text(display: Iterable[Block], width: int = USUAL_COLUMNS) -> str:
    """Return what `show` prints into a pipe."""
    return "\n".join(text for text, _ in _lines(display, width))


def show(display: Iterable[Block], reports: Iterable[str]) -> None:
    """Print tables and lines, and then the paths of the reports."""
    console = Console(markup=False, emoji=False, highlight=False)
    paths = (Verbatim(f"Report: {path}") for path in reports)
    for text, style in _lines([*display, *paths], output_width()):
        console.print(text, style=style, soft_wrap=True)
