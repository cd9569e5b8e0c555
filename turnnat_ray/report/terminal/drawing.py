"""Drawing a command's output. Users' text is never read as markup."""

from collections.abc import Iterable
from functools import partial
from io import StringIO

from rich import box
from rich.console import Console
from rich.table import Column, Table

from turnnat_ray.report.views import Printed

PIPED_WIDTH = 200
_console = partial(Console, markup=False, emoji=False, highlight=False)


def _draw(console: Console, display: Iterable[Printed]) -> None:
    for entry in display:
        if isinstance(entry, str):
            console.print(entry, soft_wrap=True)
            continue
        first, *others = entry.header
        table = Table(
            Column(first, overflow="fold"),
            *(Column(name, justify="right", overflow="fold") for name in others),
            box=box.SIMPLE_HEAD,
            show_edge=False,
        )
        for row in entry.rows:
            table.add_row(*row)
        console.print(f"\n{entry.title}", style="bold", soft_wrap=True)
        console.print(table)
        console.print()


def as_plain_text(display: Iterable[Printed]) -> str:
    """Return what `show` prints into a pipe."""
    text = StringIO()
    _draw(_console(file=text, width=PIPED_WIDTH, force_jupyter=False, color_system=None), display)
    return text.getvalue().strip("\n")


def show(display: Iterable[Printed], reports: Iterable[str]) -> None:
    """Print tables and lines, and then the paths of the reports."""
    console = _console()
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    _draw(console, display)
    for path in reports:
        console.print(f"Report: {path}", soft_wrap=True)
