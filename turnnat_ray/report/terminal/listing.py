"""Plain text that fits 80 columns: paragraphs, and names with their meanings."""

from collections.abc import Iterable, Iterator

from turnnat_ray.report.terminal.wrapping import wrapped

WIDTH = 80


def paragraph(text: str, lead: str = "") -> list[str]:
    """Return the lines of a text, which all start where the `lead` of the first ends."""
    first, *others = wrapped(" ".join(text.split()), WIDTH - len(lead))
    return [lead + first, *(" " * len(lead) + line for line in others)]


def listing(title: str, rows: Iterable[tuple[str, str]], column: int = 24) -> Iterator[str]:
    """Yield a blank line, a title, and each name with its text, which starts in `column`."""
    yield from ("", *paragraph(title))
    for name, text in rows:
        lead = f"  {name}  "
        if len(lead) > column:
            yield lead.rstrip()
            lead = ""
        yield from paragraph(text, lead.ljust(column))
