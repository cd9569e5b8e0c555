"""A command's output as Markdown, for a CI job's page. Users' text stays text."""

import re
from collections.abc import Iterable

from turnnat_ray.report.views import Cell, LimitVerdict, Printed, Table, TextTable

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
    return _grid(table.full_title, rows, table.n_text_columns, len(table.header))


def _text_table(table: TextTable) -> str:
    rows = (map(escaped, row) for row in (table.header, *table.rows))
    grid = _grid(table.title, rows, table.n_text_columns, len(table.header))
    notes = filter(None, (table.caption, *table.legend))
    return f"\n{grid}" + "".join(f"\n{escaped(note)}\n" for note in notes)


def _block(entry: Printed) -> str:
    if isinstance(entry, TextTable):
        return _text_table(entry)
    if isinstance(entry, LimitVerdict):
        return f"\n**{escaped(entry)}**\n"
    # The terminal indents the items of a list, and their quotes further.
    mark = "  - " if entry.startswith("    ") else "- " if entry.startswith("  ") else "\n"
    return f"{mark}{escaped(entry)}\n" if entry else ""


def markdown(title: str, display: Iterable[Printed]) -> str:
    """Return a page with a command's lines and tables."""
    # A log is read from its end and a page from its top, so here the limits' verdicts come first.
    ordered = sorted(display, key=lambda entry: not isinstance(entry, LimitVerdict))
    return f"## {escaped(title)}\n{''.join(map(_block, ordered))}"
