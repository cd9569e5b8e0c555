"""Job files: stages in order, all validated before the first one runs."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field, ValidationError

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.settings import Settings, explain
from turnnat_ray.stages.options.catalog import COMMANDS
from turnnat_ray.stages.options.command import Command
from turnnat_ray.stages.options.job import JobOptions
from turnnat_ray.stages.outcome import NOTHING_USABLE, Outcome, chain
from turnnat_ray.yaml_file import read_yaml

Stage = tuple[Command, Settings]


class _JobFile(Settings):
    defaults: dict[str, Any] = Field(default_factory=dict)
    """Options for every stage that takes them."""
    stages: Annotated[list[dict[str, dict[str, Any]]], Field(min_length=1)]


def read_job(location: str, overrides: Mapping[str, Any]) -> list[Stage]:
    """Return a job's stages. `overrides` go to every stage that takes them."""
    try:
        job = _JobFile.model_validate(read_yaml(location))
    except ValidationError as error:
        raise InputError(f"{location}: {explain(error)}") from None
    known = [name for name, command in COMMANDS.items() if command.in_jobs]
    stages = []
    for number, entry in enumerate(job.stages, 1):
        if len(entry) != 1 or (name := next(iter(entry))) not in known:
            raise InputError(
                f"{location}, stage {number}: expected one of {', '.join(known)} with its options "
                f"indented below it, not {', '.join(entry)}"
            )
        command = COMMANDS[name]
        taken = command.options.model_fields
        values = {key: value for key, value in job.defaults.items() if key in taken} | entry[name]
        values |= {key: value for key, value in overrides.items() if key in taken}
        try:
            stages.append((command, command.options.model_validate(values)))
        except ValidationError as error:
            raise InputError(f"{location}, stage {number} ({name}): {explain(error)}") from None
    for key in job.defaults:
        if not any(key in command.options.model_fields for command, _ in stages):
            raise InputError(f"{location}: no stage takes defaults.{key}")
    return stages


def run_stages(stages: Iterable[Stage]) -> Outcome:
    """Run stages until one yields nothing usable."""
    outcomes = []
    for command, options in stages:
        outcomes.append(command.run(options))
        if outcomes[-1].exit_code == NOTHING_USABLE:
            break
    return chain(outcomes)


def run_job(options: JobOptions) -> Outcome:
    """Run a job file. Running options that were given outrank the file's."""
    given = options.model_dump(include=set(RunSettings.model_fields), exclude_unset=True)
    return run_stages(read_job(options.job, given))
