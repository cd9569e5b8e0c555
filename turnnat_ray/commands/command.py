"""A command: its name, its options and the functions that take them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, get_args

from turnnat_ray.errors import InputError, TurnNatError
from turnnat_ray.settings import Settings, plain_key

if TYPE_CHECKING:
    from turnnat_ray.commands.outcome import Outcome
    from turnnat_ray.commands.planning import StageSpec


@dataclass(frozen=True)
class Command:
    """Functions are given by name, so that they are imported only when needed."""

    name: str
    """One word, or two for a command in a group such as `cache vad`."""
    options: type[Settings]
    """Its docstring describes the command."""
    function: str
    """The function that runs it and returns an `Outcome`, as `module:name` in this package."""
    spec: str | None = None
    """The function beside that one that returns its `StageSpec`, if it can be a stage of a job."""
    positionals: tuple[str, ...] = ()
    """The options that may be given without their flags."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other flags for an option, by the option's name."""
    beside_job: tuple[str, ...] = ()
    """The options whose files are looked for beside a job file first."""
    examples: Mapping[str, str] = field(kw_only=True)
    """What follows its name on a command line, by what that is for."""
    common: str = ""
    """The options that `--help` shows after the positional ones, between spaces; by default all."""

    @property
    def group(self) -> str:
        """The first of its two words, if it has two."""
        return self.name.rpartition(" ")[0]

    @property
    def takes_limits(self) -> bool:
        return "fail_if" in self.options.model_fields

    def is_recipe_argument(self, name: str) -> bool:
        """Tell whether the command reads a recipe, and some kind of recipe has this argument."""
        if "recipe" not in self.options.model_fields:
            return False
        return any(
            plain_key(name) in kind.model_fields for kind in get_args(self.resolve("Recipe"))
        )

    def resolve(self, function: str | None = None) -> Any:
        """Import the function that runs the command, or another one of the same module."""
        module, _, own = self.function.partition(":")
        return resolve_name(f"{__package__}.{module}:{function or own}")

    def run(self, options: Settings) -> "Outcome":
        """Run the command. If it fails, an earlier run's results cannot pass for its own."""
        try:
            outcome: Outcome = self.resolve()(options)
        except Exception as error:
            folder = None
            with suppress(TurnNatError):
                folder = self.spec_of(options).output if self.takes_limits else None
            self.mark_as_failed(folder, str(error), getattr(error, "exit_code", 1))
            raise
        return outcome

    def mark_as_failed(
        self, output_dir: str | None, reason: str, exit_code: int = InputError.exit_code
    ) -> None:
        """Replace any verdict in the output folder: the one given, or else a fixed default."""
        field = self.options.model_fields.get("output_dir")
        folder = output_dir or (field.default if field and not field.is_required() else None)
        if folder and self.takes_limits:
            resolve_name(f"{__package__}.ending:mark_as_failed")(
                self.name, folder, reason, exit_code
            )

    def spec_of(self, options: Settings) -> "StageSpec":
        """Return what a run with these options would read, write and cost, without running it."""
        assert self.spec, f"{self.name} is no stage"
        spec: StageSpec = self.resolve(self.spec)(options)
        return spec


HEADINGS = {
    "Judge calls and speech models": ("judging",),
    "Judge end-of-turn detectors": ("end_of_turn",),
    "Make benchmarks and models": ("perturbing", "making"),
    "Run jobs": ("running",),
}
"""The headings of `--help`, each with the modules under `options` that list its `COMMANDS`."""
GROUPS = {
    "cache": "Build a cache that later stages reuse.",
    "eot": "Compare end-of-turn detectors, and find their settings.",
}


def commands_under(heading: str) -> list[Command]:
    """Import the options of the commands under one heading."""
    modules = (import_module(f"{__package__}.options.{name}") for name in HEADINGS[heading])
    return [command for module in modules for command in module.COMMANDS]


@cache
def all_commands() -> dict[str, Command]:
    """Return every command by its name."""
    return {one.name: one for heading in HEADINGS for one in commands_under(heading)}
