"""What a reader finds in a file, before it is checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):((?(1)[0-5]?|[0-5])\d(?:[.,]\d+)?)")
_WHOLE_NUMBER = re.compile(r"(\d+)\.0")


@dataclass(slots=True)
class Entry:
    """A word or a stretch. A time is None if absent, and as written if it is no number."""

    start: Any
    end: Any
    text: str = ""
    speaker: str = ""
    channel: int | None = None
    recording: str = ""
    words: Sequence["Entry"] = ()
    number: int = 0
    """Its line or row; 0 stands for its position."""

    @property
    def is_timed(self) -> bool:
        return isinstance(self.start, float) and isinstance(self.end, float)


@dataclass(slots=True)
class Draft:
    """A file's entries, and what its format says of them."""

    entries: list[Entry]
    place: str = "span"
    """What an error calls an entry."""
    duration: Any = None
    warnings: Sequence[str] = ()
    is_captions: bool = False
    are_words: bool = False
    is_recognised: bool = False
    """A recogniser wrote it: a bare `music` was spoken, and times may be a little off."""
    is_unit_certain: bool = False
    """Whether its times are seconds, however odd they look."""
    slack_s: float = 0
    """How far a stretch may end before its start, or start before 0."""


def clock_s(text: str) -> float | None:
    """Return the seconds of a time such as `01:04` or `0:1:4.5`, and None of other text."""
    if not (match := _CLOCK.fullmatch(text.strip())):
        return None
    return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))


def seconds(value: Any, per_second: float = 1) -> Any:
    """Return a time as a float. Anything else comes back as it is, for an error to quote."""
    if isinstance(value, str) and (on_clock_s := clock_s(value)) is not None:
        return on_clock_s
    try:
        return float(value.removesuffix("s") if isinstance(value, str) else value) / per_second
    except (TypeError, ValueError, OverflowError):
        return value


def end_of(start: Any, length: Any) -> Any:
    """Add two results of `seconds`."""
    both_are_numbers = isinstance(start, float) and isinstance(length, float)
    return round(start + length, 9) if both_are_numbers else length


def name_of(value: Any) -> str:
    """Return a name as text, without the `.0` that spreadsheets give a number."""
    if not isinstance(value, str | int | float) or value != value:
        return ""
    name = str(value).strip()
    return name[:-2] if name.endswith(".0") and _WHOLE_NUMBER.fullmatch(name) else name


def text_of(value: Any) -> str:
    """Return a JSON value as an entry's text."""
    return "" if value is None else str(value).strip()
