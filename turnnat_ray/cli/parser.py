"""The parser of the command line, made from each command's options."""

import argparse
import os
import re
import sys
import typing
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, NoReturn, Self

from pydantic.fields import FieldInfo

from turnnat_ray.cli.process import tell
from turnnat_ray.commands.command import HEADINGS, Command, commands_under
from turnnat_ray.engine.cluster import named_address
from turnnat_ray.errors import InputError
from turnnat_ray.models.info import EXPERIMENTS
from turnnat_ray.settings import Bare, flag_of, plain_key, split_commas
from turnnat_ray.version import __version__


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


VISIBLE = "CUDA_VISIBLE_DEVICES"


def keep_to_named_gpu(parser: ArgumentParser, given: Namespace) -> None:
    """Turn `cuda:N` into `cuda`, in a process that from now on sees only that GPU."""
    if not (named := re.fullmatch(r"cuda:([0-9]+)", getattr(given, "device", ""))):
        return
    address = named_address(getattr(given, "address", None))
    if address not in (None, "local") and getattr(given, "workers", None) != "0":
        parser.error(f"--device {named[0]}: a cluster hands out its own GPUs; pass --device cuda")
    number = int(named[1])
    if VISIBLE in os.environ:
        visible = [card for card in os.environ[VISIBLE].split(",") if card]
        if number >= len(visible):
            parser.error(f"--device {named[0]}: {VISIBLE} leaves {len(visible)} GPU(s)")
        os.environ[VISIBLE] = visible[number]
    else:
        os.environ[VISIBLE] = str(number)
    given.device = "cuda"


_PATH_MARK = re.compile(r"[./\\]")
"""No choice has one, and a mistyped choice is still reported as such."""
IGNORED_FLAGS = {
    "cache vad": ("--skip-existing",),
    "cache signals": ("--skip-existing",),
    "perturb": ("--short-context",),
}
"""Flags of the published TurnNat scripts that ask for what these commands always do."""
LEFT_OUT_FLAGS = {
    "evaluate": "--tau --score-low-quantile --score-high-quantile",
    "cache signals": "--vad-downsample-threshold --fvad-bin-edges",
    "perturb": (
        "--edits-per-sample --edit-counts --max-tries-per-type --max-tries-per-sample "
        "--bc-remove-count --min-missed-backchannels --allow-bc-source-reuse "
        "--max-bc-source-reuse-per-clip --hold-extension-ms --hold-shift-remove-pad-ms "
        "--hold-shift-max-gap-ms --hold-shift-require-return-proper --shift-hold-pre-silence-ms "
        "--shift-hold-post-silence-ms --require-complete-protected-units --scorer-context-s "
        "--scorer-future-s --scorer-unit-pre-s --scorer-unit-post-s --enforce-scorer-coverage "
        "--late-response-local-context-s --late-response-pre-s --late-response-post-s "
        "--use-input-audio-as-source --reuse-input-audio-as-natural-reference --frame-ms"
    ),
}
"""Their flags that these commands refuse, between spaces. The manual gives each one's reason."""


def _misplaced_flag(command: Command, words: Sequence[str]) -> str | None:
    """Say what became of a flag that the published scripts take, if the words have one."""
    for flag in (word.partition("=")[0] for word in words if word.startswith("--")):
        problem, name = f"{command.name} has no option {flag}", plain_key(flag[2:])
        if flag in LEFT_OUT_FLAGS.get(command.name, "").split():
            return f"{problem}; docs/turnnat.md says why, and what to use instead"
        if command.is_recipe_argument(name):
            return f"{problem}; it is an argument of the recipe, so pass --set {name}=VALUE"
    return None


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from turnnat_ray.cli.help import command_help

        print(command_help(parser.get_default("command"), is_full=True))
        parser.exit()


class _OneForEachSpeaker(argparse.Action):
    """Takes a flag's second file for the second speaker's, where argparse would drop the first."""

    def __call__(self, parser: Any, given: Any, path: Any, option_string: Any = None) -> None:
        if not (free := [name for name in (self.dest, f"second_{self.dest}") if name not in given]):
            parser.error(f"{flag_of(self.dest)} takes at most two files, one for each speaker")
        setattr(given, free[0], path)


class _Parser(argparse.ArgumentParser):
    """The parser of one command or, without one, of a menu of commands."""

    menu: Any = None
    _words: Sequence[str] = ()

    @property
    def _command(self) -> Command | None:
        return self.get_default("command")

    def format_help(self) -> str:
        from turnnat_ray.cli.help import command_help, menu_help

        if self._command:
            return command_help(self._command, is_full=False) + "\n"
        return menu_help(self.prog.partition(" ")[2]) + "\n"

    def error(self, message: str) -> NoReturn:
        from turnnat_ray.cli.help import usage

        print(usage(self._command) if self._command else self.format_help(), file=sys.stderr)
        tell(f"error: {message}")
        if self._command:
            lenient = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
            lenient.add_argument("--output-dir", nargs="?")
            self._command.mark_as_failed(
                lenient.parse_known_args(self._words)[0].output_dir, message
            )
        self.exit(InputError.exit_code)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse what is unknown here, where the right usage and the nearest names are at hand."""
        if command := self._command:
            self._words = args
            given, others = super().parse_known_args(_with_bare_choices(command, args), namespace)
            if others:
                from turnnat_ray.cli.help import unknown_words

                self.error(_misplaced_flag(command, others) or unknown_words(command, others))
            keep_to_named_gpu(self, given)
            return given, others
        if args and not args[0].startswith("-") and args[0] not in self.menu.choices:
            from turnnat_ray.cli.help import unknown_command

            self.error(unknown_command(args[0], self.menu.choices))
        return super().parse_known_args(args, namespace)

    def with_menu(self) -> Self:
        self.menu = self.add_subparsers(prog=self.prog, metavar="COMMAND", required=True)
        return self


def _with_bare_choices(command: Command, words: Sequence[str]) -> list[str]:
    """Keep a flag that may stand alone from swallowing a file."""
    words = list(words)
    for place, (flag, following) in enumerate(pairwise(words) if command.positionals else ()):
        name = plain_key(flag.removeprefix("--")) if flag.startswith("--") else ""
        field = command.options.model_fields.get(name)
        if field and (choice := bare_choice(field)) and _PATH_MARK.search(following):
            words[place] = f"{flag}={choice}"
    return words


def _add_options(parser: argparse.ArgumentParser, command: Command) -> None:
    for name in command.positionals:
        parser.add_argument(name, nargs="?")
    for name, field in command.options.model_fields.items():
        flags = filter(None, [flag_of(name), command.aliases.get(name)])
        arguments = flag_arguments(field, bool(command.positionals))
        if f"second_{name}" in command.options.model_fields:
            arguments["action"] = _OneForEachSpeaker
        parser.add_argument(*flags, dest=name, **arguments)
    if "experiment" in command.options.model_fields:
        parser.add_argument("--list-experiments", action="version", version=EXPERIMENTS)
    for flag in IGNORED_FLAGS.get(command.name, ()):
        parser.add_argument(flag, dest="ignored", action="append_const", const=flag)
    parser.add_argument("--help-all", action=_HelpAll, nargs=0)
    parser.add_argument("--debug", action="store_true")
    parser.set_defaults(command=command)


def _commands(first_word: str | None) -> list[Command]:
    every = []
    for commands in map(commands_under, HEADINGS):
        if named := [one for one in commands if first_word == (one.group or one.name)]:
            return named
        every += commands
    return every


def build_parser(first_word: str | None = None) -> argparse.ArgumentParser:
    """Return the parser of every command, or only of those that a line's first word names."""
    parser = _Parser(prog="turnnat").with_menu()
    parser.add_argument("--version", action="version", version=f"turnnat-ray {__version__}")
    menus = {"": parser.menu}
    for command in _commands(first_word):
        if command.group not in menus:
            menus[command.group] = parser.menu.add_parser(command.group).with_menu().menu
        own = menus[command.group].add_parser(
            command.name.split()[-1], argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        _add_options(own, command)
    return parser
