"""Flags and help, made from each command's options."""

import argparse
import re
import typing
from itertools import pairwise
from typing import Any, Literal

from pydantic.fields import FieldInfo

from turnnat_ray.cli.one_gpu import keep_to_named_gpu
from turnnat_ray.models.published import EXPERIMENTS
from turnnat_ray.settings import Bare, Settings, flag_of, plain_key, split_commas
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.packages import GROUPS, commands_by_package
from turnnat_ray.version import __version__

_PATH_MARK = re.compile(r"[./\\]")
"""No choice has one, and a mistyped choice is still reported as such."""


class _Parser(argparse.ArgumentParser):
    """Reads `--device cuda:N`, and keeps a flag that may stand alone from swallowing a file."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        command = self.get_default("command")
        if command and command.positionals:
            args = list(args)
            for place, (flag, following) in enumerate(pairwise(args)):
                name = plain_key(flag.removeprefix("--")) if flag.startswith("--") else ""
                field = command.options.model_fields.get(name)
                if field and (bare := _bare(field)) and _PATH_MARK.search(following):
                    args[place] = f"{flag}={bare.choice}"
        given, others = super().parse_known_args(args, namespace)
        if command:
            keep_to_named_gpu(self, given)
        return given, others


def _parts(annotation: Any) -> list[Any]:
    """Return a type and all the types inside it."""
    return [annotation, *(part for inner in typing.get_args(annotation) for part in _parts(inner))]


def _choices(field: FieldInfo) -> list[str]:
    literals = (part for part in _parts(field.annotation) if typing.get_origin(part) is Literal)
    return [str(choice) for literal in literals for choice in typing.get_args(literal)]


def _bare(field: FieldInfo) -> Bare | None:
    return next((mark for mark in field.metadata if isinstance(mark, Bare)), None)


def _flag_arguments(field: FieldInfo, has_positional: bool) -> dict[str, Any]:
    parts, choices = _parts(field.annotation), _choices(field)
    origins = [typing.get_origin(part) for part in parts]
    notes = [f"One of: {', '.join(choices)}."] if choices else []
    if field.is_required():
        notes.append("Required.")
    elif isinstance(field.default, bool):
        notes.append("On by default." if field.default else "")
    elif isinstance(field.default, str | int | float) and field.default != "":
        notes.append(f"Default: {field.default}.")
    arguments: dict[str, Any] = {
        "help": " ".join([field.description or "", *notes]).replace("%", "%%")
    }
    if bool in parts:
        return arguments | {"action": argparse.BooleanOptionalAction}
    arguments["metavar"] = "N" if int in parts or float in parts else "X"
    if bare := _bare(field):
        return arguments | {"nargs": "?", "const": bare.choice}
    if tuple not in origins:
        return arguments
    # A list that commas can hold must not swallow the file named after it.
    has_commas = any(getattr(p, "func", None) is split_commas for p in (*parts, *field.metadata))
    return arguments | {"action": "extend", "nargs": 1 if has_commas and has_positional else "+"}


def _add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    """Add a flag per option, grouped under the docstring of the class that declares it."""
    fields = dict(command.options.model_fields)
    for name in command.positionals:
        parser.add_argument(name, nargs="?", metavar=name.upper(), help=fields[name].description)
    for declaring in command.options.__mro__:
        names = [name for name in vars(declaring).get("__annotations__", ()) if name in fields]
        if not names or not issubclass(declaring, Settings):
            continue
        group = (
            parser if declaring is command.options else parser.add_argument_group(declaring.__doc__)
        )
        for name in names:
            flags = filter(None, [flag_of(name), command.aliases.get(name)])
            group.add_argument(
                *flags, dest=name, **_flag_arguments(fields.pop(name), bool(command.positionals))
            )
    if "experiment" in command.options.model_fields:
        about = "List the published checkpoints and exit."
        parser.add_argument("--list-experiments", action="version", version=EXPERIMENTS, help=about)
    parser.add_argument("--debug", action="store_true", help="Show tracebacks.")
    parser.set_defaults(command=command)


def _commands(first_word: str | None) -> list[Command]:
    every = []
    for commands in commands_by_package():
        if named := [one for one in commands if first_word == (one.group or one.name)]:
            return named
        every += commands
    return every


def build_parser(first_word: str | None = None) -> argparse.ArgumentParser:
    """Return the parser of every command, or only of those that a line's first word names."""
    parser = _Parser(prog="turnnat", description="Judge turn-taking in two-channel conversations.")
    parser.add_argument("--version", action="version", version=f"turnnat-ray {__version__}")
    menus = {"": parser.add_subparsers(metavar="COMMAND", required=True)}
    for command in _commands(first_word):
        group, word = command.group, command.name.split()[-1]
        if group not in menus:
            menu = menus[""].add_parser(group, help=GROUPS[group], description=GROUPS[group])
            menus[group] = menu.add_subparsers(metavar="COMMAND", required=True)
        about = command.options.__doc__
        fields = command.options.model_fields
        positional = "".join(
            f" {name.upper()}" if fields[name].is_required() else f" [{name.upper()}]"
            for name in command.positionals
        )
        own = menus[group].add_parser(
            word,
            help=about,
            description=about,
            usage=f"turnnat {command.name}{positional} [options]",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        _add_options(own, command)
    return parser
