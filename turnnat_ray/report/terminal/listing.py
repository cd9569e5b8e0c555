"""Plain text that fits 80 columns: paragraphs, and names with their meanings."""

import textwrap
from collections.abc import Iterable, Iterator

WIDTH = 80


def wrapped(text: str, first: str = "", width: int = WIDTH) -> list[str]:
    """Break text at spaces alone, so that flags and paths stay whole. It hangs below `first`.

    >>> wrapped("see --help-all", "- ", width=12)
    ['- see', '  --help-all']
    """
    return textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )


def listing(title: str, rows: Iterable[tuple[str, str]], column: int = 24) -> Iterator[str]:
    """Yield a blank line, a title, and each name with its text, which starts in `column`."""
    yield ""
    yield from wrapped(title)
    for name, text in rows:
        first = f"  {name}  "
        if len(first) > column:
            yield first.rstrip()
            first = ""
        yield from wrapped(" ".join(text.split()), first.ljust(column))
