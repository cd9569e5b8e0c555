"""A command's output as Markdown, for a CI job's page. Users' text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from turnnat_ray.report.views import Printed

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


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(escaped, cells))} |"


def _blocks(display: Iterable[Printed]) -> Iterator[str]:
    for entry in display:
        if isinstance(entry, str):
            # The terminal indents the items of a list, and their quotes further.
            mark = "  - " if entry.startswith("    ") else "- " if entry.startswith("  ") else "\n"
            yield f"{mark}{escaped(entry)}\n"
        else:
            rule = "|---" + "|--:" * (len(entry.header) - 1) + "|"
            lines = [_row(entry.header), rule, *map(_row, entry.rows)]
            yield f"\n**{escaped(entry.title)}**\n\n" + "\n".join(lines) + "\n"


def markdown(title: str, display: Iterable[Printed]) -> str:
    """Return a page with a command's lines and tables."""
    return f"## {escaped(title)}\n{''.join(_blocks(display))}"
