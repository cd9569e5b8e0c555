"""Drawing a command's output within the terminal's width. Users' text is never read as markup."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator

from rich.console import Console

from turnnat_ray.report.terminal.grid import grid_lines
from turnnat_ray.report.terminal.wrapping import HANGING, harmless, wrapped
from turnnat_ray.report.views import LimitVerdict, Printed, TextTable, Verbatim

USUAL_COLUMNS = 80
MIN_COLUMNS = 40

_Line = tuple[str, str | None]
"""Its text and its style."""


def _table(table: TextTable, width: int) -> Iterator[_Line]:
    yield "", None
    yield from ((line, "bold") for line in wrapped(table.title, width, HANGING))
    above = wrapped(table.caption, width) if table.caption else ()
    yield from ((line, None) for line in (*above, *grid_lines(table, width)))
    for text in table.legend:
        yield from ((line, "dim") for line in wrapped(HANGING + text, width, HANGING))
    yield "", None


def _entry(entry: Printed, width: int) -> Iterator[_Line]:
    if isinstance(entry, TextTable):
        yield from _table(entry, width)
        return
    style = None
    if isinstance(entry, LimitVerdict):
        style = "bold red" if entry.is_failure else "bold green"
    for text in entry.split("\n"):
        lines = [harmless(text)] if isinstance(entry, Verbatim) else wrapped(text, width, HANGING)
        yield from ((line, style) for line in lines)


def _lines(display: Iterable[Printed], width: int) -> Iterator[_Line]:
    """Blank lines are drawn only between others, and never two in a row."""
    has_begun = owes_blank = False
    for text, style in (line for entry in display for line in _entry(entry, width)):
        if text:
            yield from [("", None)] * owes_blank
            yield text, style
            has_begun = True
        owes_blank = has_begun and not text


def output_width() -> int:
    """Return `COLUMNS`, else the terminal's width, else what suits a log."""
    if not (sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()):
        return USUAL_COLUMNS
    return max(MIN_COLUMNS, shutil.get_terminal_size((USUAL_COLUMNS, 0)).columns)


def as_plain_text(display: Iterable[Printed], width: int = USUAL_COLUMNS) -> str:
    """Return what `show` prints into a pipe."""
    return "\n".join(text for text, _ in _lines(display, width))


def show(display: Iterable[Printed], reports: Iterable[str]) -> None:
    """Print tables and lines, and then the paths of the reports."""
    console = Console(markup=False, emoji=False, highlight=False)
    paths = (Verbatim(f"Report: {path}") for path in reports)
    for text, style in _lines([*display, *paths], output_width()):
        console.print(text, style=style, soft_wrap=True)
