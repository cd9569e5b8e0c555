"""A command's output as Markdown, for a CI job's page. Users' text stays text."""

import re
from collections.abc import Iterable, Iterator

from turnnat_ray.report.views import Cell, Printed, Table

SUMMARY_FILE = "summary.md"
# An underscore inside a word is plain, and so is an opening bracket without a link's tail.
_MARKUP = re.compile(r"[\\`*<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:\[]|:(?=//)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])(?= |$|[-=])")


def escaped(text: str) -> str:
    r"""Return text on one line, with nothing that Markdown would act on.

    >>> escaped("[a](b) | gap_p50_s *")
    '[a]\\(b) \\| gap_p50_s \\*'
    """
    return _LIST_MARK.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(text.split())))


def _grid(title: str, rows: Iterable[Iterable[str]], n_names: int, n_columns: int) -> str:
    header, *body = (f"| {' | '.join(cells)} |" for cells in rows)
    rule = "|---" * n_names + "|--:" * (n_columns - n_names) + "|"
    return "\n".join([f"**{escaped(title)}**", "", header, rule, *body, ""])


def _cell(cell: Cell) -> str:
    text = f"**{escaped(cell.text)}**" if cell.strong else escaped(cell.text)
    return f"{text} {escaped(cell.note)}".strip()


def markdown_table(table: Table) -> str:
    """Return a table on its own, with the marked cells in bold."""
    rows = [(escaped(cell.text) for cell in table.header), *(map(_cell, row) for row in table.rows)]
    return _grid(table.as_text().title, rows, table.n_text_columns, len(table.header))


def _blocks(display: Iterable[Printed]) -> Iterator[str]:
    for entry in display:
        if isinstance(entry, str):
            # The terminal indents the items of a list, and their quotes further.
            mark = "  - " if entry.startswith("    ") else "- " if entry.startswith("  ") else "\n"
            yield f"{mark}{escaped(entry)}\n"
        else:
            rows = (map(escaped, row) for row in (entry.header, *entry.rows))
            yield "\n" + _grid(entry.title, rows, 1, len(entry.header))


def markdown(title: str, display: Iterable[Printed]) -> str:
    """Return a page with a command's lines and tables."""
    return f"## {escaped(title)}\n{''.join(_blocks(display))}"
