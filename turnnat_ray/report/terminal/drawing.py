"""Drawing a command's output. Users' text is never read as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

from turnnat_ray.report.views import Printed

PIPED_WIDTH = 200


def show(display: Iterable[Printed], reports: Iterable[str]) -> None:
    """Print tables and lines, and then the paths of the reports."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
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
    for path in reports:
        console.print(f"Report: {path}", soft_wrap=True)
