"""What `--help` and `--help-all` print, and what a mistyped line is told."""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from turnnat_ray.cli.parser import choices_of, flag_arguments
from turnnat_ray.commands.command import GROUPS, HEADINGS, Command, commands_under
from turnnat_ray.report.wrapping import listing, paragraph, wrapped
from turnnat_ray.settings import flag_of

FIRST_STEPS = """\
Judge turn-taking in two-channel conversations.

Start here:
  turnnat demo                                      # needs no data of yours
  turnnat score call.wav --speakers caller,agent    # one call, with a report
  turnnat score --help                              # each command has examples"""
MENU_COLUMN, EXAMPLE_WIDTH = 21, 72
_GLUE = "\N{NO-BREAK SPACE}"


def _is_required(command: Command, name: str) -> bool:
    return command.options.model_fields[name].is_required()


def _spelling(command: Command, name: str, flag: str) -> str:
    field = command.options.model_fields[name]
    form = flag_arguments(field, bool(command.positionals))
    if not (value := form.get("metavar")):
        return f"{flag}, --no-{flag.removeprefix('--')}" if field.default else flag
    return f"{flag} " + {"?": f"[{value}]", "+": f"{value} ..."}.get(form.get("nargs", ""), value)


def usage(command: Command) -> str:
    """Return the command with what it cannot do without."""
    words = [
        name.upper() if _is_required(command, name) else f"[{name.upper()}]"
        for name in command.positionals
    ]
    words += [
        _spelling(command, name, flag_of(name))
        for name in command.options.model_fields
        if _is_required(command, name) and name not in command.positionals
    ]
    return "\n".join(paragraph(" ".join([*words, "[options]"]), f"usage: turnnat {command.name} "))


def _row(command: Command, name: str, is_full: bool) -> tuple[str, str]:
    field, notes = command.options.model_fields[name], []
    if choices := choices_of(field):
        notes.append(f"One of: {', '.join(choices)}.")
    if field.default is True:
        notes.append("On by default.")
    elif type(field.default) in (str, int, float) and field.default != "":
        notes.append(f"Default: {field.default}.")
    if alias := command.aliases.get(name):
        notes.append(f"Also {alias}.")
    spelling = _spelling(command, name, flag_of(name))
    if name in command.positionals:
        spelling = f"{name.upper()}, {spelling}" if is_full else name.upper()
    return spelling, " ".join([field.description or "", *notes])


def _examples(command: Command) -> Iterator[str]:
    yield from ("", "Examples:")
    for purpose, arguments in command.examples.items():
        yield f"  # {purpose}"
        # A flag stays on one line with its values.
        line = re.sub(" (?!--)", _GLUE, f"turnnat {command.name} {arguments}".strip())
        yield "  " + " \\\n      ".join(wrapped(line, EXAMPLE_WIDTH)).replace(_GLUE, " ")


def _sections(command: Command) -> Iterator[tuple[str, list[str]]]:
    """Yield the options under the docstring of the class that declares them."""
    left = set(command.options.model_fields)
    for declaring in command.options.__mro__:
        names = [name for name in vars(declaring).get("__annotations__", ()) if name in left]
        left.difference_update(names)
        if names:
            yield "Options" if declaring is command.options else str(declaring.__doc__), names


def command_help(command: Command, is_full: bool) -> str:
    """Return the examples, with the common options or with all."""
    lines = [usage(command), "", *paragraph(str(command.options.__doc__)), *_examples(command)]
    if is_full or not command.common:
        for title, names in _sections(command):
            lines += listing(f"{title}:", (_row(command, name, is_full) for name in names))
    else:
        names = [*command.positionals, *command.common.split()]
        lines += listing("Common options:", (_row(command, name, False) for name in names))
        n_others = len(command.options.model_fields) - len(names)
        lines += ["", f"`turnnat {command.name} --help-all` has {n_others} more options."]
    if is_full:
        others = {"--debug": "Show tracebacks."}
        if "experiment" in command.options.model_fields:
            others["--list-experiments"] = "List the published checkpoints and exit."
        lines += listing("Others:", others.items())
    return "\n".join(lines)


def _menu(commands: Iterable[Command], group: str) -> Iterable[tuple[str, str]]:
    return {
        one.name.split()[bool(group)]: str(
            one.options.__doc__ if one.group == group else GROUPS[one.group]
        )
        for one in commands
        if group in ("", one.group)
    }.items()


def menu_help(group: str) -> str:
    """List the commands of a group, or for "" those of the program."""
    lines = [f"usage: turnnat {group}".strip() + " COMMAND [options]", ""]
    lines.append(GROUPS[group] if group else FIRST_STEPS)
    for title in HEADINGS:
        if rows := _menu(commands_under(title), group):
            lines += listing("Commands:" if group else f"{title}:", rows, MENU_COLUMN)
    return "\n".join([*lines, *(() if group else ("", "`turnnat --version` names the release."))])


def _with_nearest(problem: str, word: str, known: Iterable[str]) -> str:
    known = sorted(known)
    longer = [one for one in known if one.startswith(word)]
    nearest = longer[:3] or get_close_matches(word, known, n=1)
    return f"{problem}; did you mean {' or '.join(nearest)}?" if nearest else problem


def unknown_command(word: str, known: Iterable[str]) -> str:
    """Say that there is no such command."""
    return _with_nearest(f"there is no command {word!r}", word, known)


def unknown_words(command: Command, words: Sequence[str]) -> str:
    """Say what is wrong with the words that a command's parser has left over."""
    flag = next((word.partition("=")[0] for word in words if word.startswith("-")), None)
    if flag is None:
        return f"{command.name} cannot place {words[0]!r}; files go together, before the options"
    fields = command.options.model_fields
    known = [*map(flag_of, fields), *command.aliases.values(), "--help", "--help-all"]
    known += [flag_of(f"no_{name}") for name, field in fields.items() if field.default is True]
    return _with_nearest(f"{command.name} has no option {flag}", flag, known)
