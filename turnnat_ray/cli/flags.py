"""How an option's type decides the form of its flag."""

import argparse
import typing
from typing import Any, Literal

from pydantic.fields import FieldInfo

from turnnat_ray.settings import Bare, split_commas


def _parts(annotation: Any) -> list[Any]:
    """Return a type and all the types inside it."""
    return [annotation, *(part for inner in typing.get_args(annotation) for part in _parts(inner))]


def choices_of(field: FieldInfo) -> list[str]:
    """Return the words that an option takes, if they are few."""
    literals = (part for part in _parts(field.annotation) if typing.get_origin(part) is Literal)
    return [str(choice) for literal in literals for choice in typing.get_args(literal)]


def bare_choice(field: FieldInfo) -> str | None:
    """Return what the flag means without a value, if it may stand so."""
    return next((mark.choice for mark in field.metadata if isinstance(mark, Bare)), None)


def flag_arguments(field: FieldInfo, has_positional: bool) -> dict[str, Any]:
    """Return those of `ArgumentParser.add_argument`."""
    parts = _parts(field.annotation)
    if bool in parts:
        return {"action": argparse.BooleanOptionalAction}
    arguments = {"metavar": "N" if int in parts or float in parts else "X"}
    if choice := bare_choice(field):
        return arguments | {"nargs": "?", "const": choice}
    if all(typing.get_origin(part) is not tuple for part in parts):
        return arguments
    # A list that commas can hold must not swallow the file named after it.
    has_commas = any(getattr(p, "func", None) is split_commas for p in (*parts, *field.metadata))
    return arguments | {"action": "extend", "nargs": 1 if has_commas and has_positional else "+"}
