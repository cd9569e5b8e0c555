"""A command: its name, its options, and the functions of its package's `plan` that take them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from turnnat_ray.errors import TurnNatError
from turnnat_ray.settings import Settings

if TYPE_CHECKING:
    from turnnat_ray.stages.needs import Needs
    from turnnat_ray.stages.outcome import Outcome


@dataclass(frozen=True)
class Command:
    """Functions are given by name, so that they are imported only when needed."""

    name: str
    """One word, or two for a command in a group such as `cache vad`."""
    options: type[Settings]
    """Its docstring describes the command."""
    function: str
    """Runs it, and returns an `Outcome`."""
    needs: str | None = None
    """Returns its `Needs`. A command without one cannot be a stage of a job."""
    page: str | None = None
    """Makes the report of one of its finished runs, if they have reports."""
    legend: str | None = None
    """If it takes limits, where under `stages` the `Legend` of its figures is."""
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
    unused: str = ""
    """Options that it accepts and ignores, so that no help shows them."""

    @property
    def used_options(self) -> list[str]:
        """The names of the options that do something."""
        return [name for name in self.options.model_fields if name not in self.unused.split()]

    @property
    def group(self) -> str:
        """The first of its two words, if it has two."""
        return self.name.rpartition(" ")[0]

    def resolve(self, function: str) -> Any:
        """Import a function of the `plan` beside the command's options."""
        return resolve_name(f"{self.options.__module__.rpartition('.')[0]}.plan:{function}")

    def run(self, options: Settings) -> "Outcome":
        """Run the command. If it fails, an earlier run's results cannot pass for its own."""
        try:
            outcome: Outcome = self.resolve(self.function)(options)
        except Exception as error:
            self.has_failed(self._output_of(options), str(error))
            raise
        return outcome

    def _output_of(self, options: Settings) -> str | None:
        with suppress(TurnNatError):
            return self.needs_of(options).output if self.needs else None
        return None

    def has_failed(self, output_dir: str | None, reason: str) -> None:
        """Note a failure in the output folder: the one given, or else a fixed default."""
        from turnnat_ray.stages.failed_runs import mark_as_failed

        field = self.options.model_fields.get("output_dir")
        default = field.default if field and not field.is_required() else None
        mark_as_failed(self.name, output_dir or default, reason)

    def needs_of(self, options: Settings) -> "Needs":
        """Return what a run with these options would read, write and cost, without running it."""
        assert self.needs, f"{self.name} is no stage"
        needs: Needs = self.resolve(self.needs)(options)
        return needs
