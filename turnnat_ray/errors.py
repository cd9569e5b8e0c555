"""The errors that users are meant to read."""

from collections.abc import Callable, Sequence
from typing import Any

SHOWN_NAMES = 8
MAX_SHOWN_CHARACTERS, MAX_UNIT_LETTERS = 12, 3


class TurnNatError(Exception):
    """An error whose message is complete without a traceback."""

    exit_code = 1


class InputError(TurnNatError):
    """A bad option or file. Inside a run it costs one item, not the run."""

    exit_code = 2


class RunError(TurnNatError):
    """A fault that ends the run wherever it is raised."""


def listed(names: Sequence[str]) -> str:
    """Return the first few names, for a message."""
    return ", ".join(names[:SHOWN_NAMES]) + (", ..." if names[SHOWN_NAMES:] else "")


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result or the error, so that a bad file costs only its own recording."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def shown_cell(value: object) -> str:
    """Quote a value that should be a number, unless it may be something that a caller said.

    >>> shown_cell("1.5 s"), shown_cell("my card is 4111")
    ("'1.5 s'", 'text')
    """
    text = str(value)
    is_harmless = (
        len(text) <= MAX_SHOWN_CHARACTERS and sum(map(str.isalpha, text)) <= MAX_UNIT_LETTERS
    )
    return repr(value) if is_harmless or isinstance(value, int | float) else "text"
