"""The parser of the command line, made from each command's options."""

import argparse
import re
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NoReturn, Self

from turnnat_ray.cli.flags import bare_choice, flag_arguments
from turnnat_ray.cli.one_gpu import keep_to_named_gpu
from turnnat_ray.cli.process import tell
from turnnat_ray.errors import InputError
from turnnat_ray.models.published import EXPERIMENTS
from turnnat_ray.settings import flag_of, plain_key
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.packages import commands_by_package
from turnnat_ray.version import __version__

_PATH_MARK = re.compile(r"[./\\]")
"""No choice has one, and a mistyped choice is still reported as such."""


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
    """Of one command or, without one, of a menu of them."""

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
            self._command.has_failed(lenient.parse_known_args(self._words)[0].output_dir, message)
        self.exit(InputError.exit_code)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse what is unknown here, where the right usage and the nearest names are at hand."""
        if command := self._command:
            self._words = args
            given, others = super().parse_known_args(_with_bare_choices(command, args), namespace)
            if others:
                from turnnat_ray.cli.help import unknown_words

                self.error(unknown_words(command, others))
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
    parser.add_argument("--help-all", action=_HelpAll, nargs=0)
    parser.add_argument("--debug", action="store_true")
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
