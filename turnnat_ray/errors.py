"""The errors that users are meant to read."""

from collections.abc import Callable, Sequence
from typing import Any

SHOWN_NAMES = 8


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
