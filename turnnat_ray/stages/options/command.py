"""A command: a name, its options and the stage function that takes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from turnnat_ray.settings import Settings

if TYPE_CHECKING:
    from turnnat_ray.stages.outcome import Outcome


@dataclass(frozen=True)
class Command:
    name: str
    """One word, or two for a command in a group such as `cache vad`."""
    options: type[Settings]
    """Its docstring describes the command."""
    function: str
    """As `module:name` under `stages`, imported only when the command runs."""
    positional: str | None = None
    """The option that may be given without its flag."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other flags for an option, by the option's name."""
    in_jobs: bool = True

    def run(self, options: Settings) -> "Outcome":
        outcome: Outcome = resolve_name(f"turnnat_ray.stages.{self.function}")(options)
        return outcome
