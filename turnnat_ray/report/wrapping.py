"""Breaking text into lines, without ever breaking a word or parting a number from its unit."""

import re
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

HANGING = "  "
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# Chinese and Japanese have no spaces, and may break between any two characters.
_IDEOGRAPH = r"[\u3040-\u30ff\u3400-\u9fff]"
_GLUED = r"(?<=\d) (?:m?s|h|dB|k?Hz|[kMGT]?B)\b|\[[-+\d][-+\d.,to ]*\]"
_WORD = re.compile(rf"( *)((?:{_GLUED}|(?!{_IDEOGRAPH}{{2}})[^ ])*(?:{_IDEOGRAPH})?)")


def harmless(text: str) -> str:
    """Return text on one line, with nothing that a terminal would act on."""
    return _CONTROL.sub(" ", text)


def _words(text: str) -> list[tuple[str, str]]:
    """Return each word after the spaces that lead up to it."""
    return [(gap, word) for gap, word in _WORD.findall(harmless(text)) if word]


def longest_word(text: str) -> int:
    """Return the fewest columns that text can be wrapped to."""
    return max((cell_len(word) for _, word in _words(text)), default=0)


def wrapped(text: str, width: int, hanging: str = "") -> list[str]:
    """Return lines of at most `width` columns. A longer word, such as a path, stands alone.

    Later lines keep the first one's indent, and add `hanging`.

    >>> wrapped("  it replied after 2.5 s [2.1, 3.0]", 22, HANGING)
    ['  it replied after', '    2.5 s [2.1, 3.0]']
    """
    (indent, first), *others = _words(text) or [("", "")]
    lines = [indent + first]
    for gap, word in others:
        if cell_len(lines[-1] + gap + word) <= width:
            lines[-1] += gap + word
        else:
            lines.append(
                indent + hanging + word if cell_len(indent + hanging + word) <= width else word
            )
    return lines


HELP_WIDTH = 80


def paragraph(text: str, lead: str = "") -> list[str]:
    """Return the lines of a text, which all start where the `lead` of the first ends."""
    first, *others = wrapped(" ".join(text.split()), HELP_WIDTH - len(lead))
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
