"""Printing a stage's outcome. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from turnnat_ray.stages.outcome import Outcome

PIPED_WIDTH = 200


def show(outcome: Outcome) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    for entry in outcome.display:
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
    for path in outcome.reports:
        console.print(f"Report: {path}", soft_wrap=True)
