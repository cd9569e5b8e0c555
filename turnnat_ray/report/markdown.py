"""A command's output as Markdown, for a CI job's page. Users' text stays text."""

import re
from collections.abc import Iterable

from turnnat_ray.report.blocks import Block, Cell, Code, LimitVerdict, ListItem, Table
from turnnat_ray.report.page import Page

# An underscore inside a word is plain, and so is an opening bracket without a link's tail.
_MARKUP = re.compile(r"[\\`*<>|~&#$@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(:\[]|:(?=//)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)])(?= |$|[-=])")


def escaped(text: str) -> str:
    r"""Return text on one line, with nothing that Markdown would act on.

    >>> escaped("[a](b) | gap_p50_s *")
    '[a]\\(b) \\| gap_p50_s \\*'
    """
    return _LIST_MARK.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(text.split())))


def _cell(cell: Cell) -> str:
    text = f"**{escaped(cell.text)}**" if cell.strong else escaped(cell.text)
    return f"{text} {escaped(cell.note)}".strip()


def markdown_table(table: Table, title: str | None = None) -> str:
    """Return a table with the marked cells in bold, under `title` or else its title and caption."""
    rows = [(escaped(cell.text) for cell in table.header), *(map(_cell, row) for row in table.rows)]
    header, *body = (f"| {' | '.join(cells)} |" for cells in rows)
    rule = "|---" * table.n_text_columns + "|--:" * (len(table.header) - table.n_text_columns) + "|"
    return "\n".join([f"**{escaped(title or table.full_title)}**", "", header, rule, *body, ""])


def _block(entry: Block) -> str:
    if isinstance(entry, Table):
        notes = map(_block, (entry.caption, *entry.legend))
        return f"\n{markdown_table(entry, entry.title)}{''.join(notes)}"
    if isinstance(entry, LimitVerdict):
        return f"\n**{escaped(str(entry))}**\n"
    if isinstance(entry, ListItem):
        return f"- {escaped(entry.text)}\n" + (
            f"  - {escaped(entry.quote)}\n" if entry.quote else ""
        )
    if isinstance(entry, Code):
        return f"\n{escaped(entry.heading)}:\n\n```python\n{entry.lines}\n```\n"
    return f"\n{escaped(entry)}\n" if entry else ""


def markdown(title: str, display: Iterable[Block]) -> str:
    """Return a page with a command's lines and tables."""
    # A log is read from its end and a page from its top, so here the limits' verdicts come first.
    ordered = sorted(display, key=lambda entry: not isinstance(entry, LimitVerdict))
    return f"## {escaped(title)}\n{''.join(map(_block, ordered))}"


def full_markdown(page: Page) -> str:
    """Return a page's answer and the text, tables and code of all its sections."""
    parts = [markdown(page.title, page.answer)]
    for section in (*page.sections, *page.closing):
        items = [*map(ListItem, section.bullets)]
        blocks: list[Block] = [section.intro, *items, *section.all_tables, *section.code]
        parts.append(f"\n### {escaped(section.title)}\n\n{''.join(map(_block, blocks)).lstrip()}")
    return "".join(parts)
