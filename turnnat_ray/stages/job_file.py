"""Job files: stages in order, all validated before the first one runs."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, ValidationError

from turnnat_ray import storage
from turnnat_ray.errors import InputError
from turnnat_ray.settings import Settings, explain, plain_key
from turnnat_ray.stages.options.catalog import COMMANDS
from turnnat_ray.stages.options.command import Command
from turnnat_ray.training.recipe import read_recipe
from turnnat_ray.yaml_file import read_yaml

log = logging.getLogger(__name__)

Stage = tuple[Command, Settings]
_Draft = tuple[Command, dict[str, Any]]

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _JobFile(Settings):
    variables: dict[str, str | int | float] = Field(default_factory=dict)
    """Values that options refer to as ${name}."""
    defaults: dict[str, Any] = Field(default_factory=dict)
    """Options for every stage that takes them."""
    stages: Annotated[list[dict[str, dict[str, Any] | None]], Field(min_length=1)]


def manifest_of(options: Settings) -> str | None:
    """Return a stage's manifest, or the first of several."""
    found = getattr(options, "manifest", None) or getattr(options, "natural_csv", None)
    return found[0] if isinstance(found, tuple) else found


def output_of(options: Settings) -> str | None:
    return getattr(options, "output_dir", None) or getattr(options, "out_root", None)


def recipe_in(options: Any) -> Any:
    """Return a training stage's recipe, merged with its base and with the stage's locations."""
    locations = {"train_manifest", "val_manifest", "output_dir"}
    return read_recipe(options.recipe, options.model_dump(include=locations, exclude_none=True))


def maker_of(location: str, earlier: Sequence[Stage]) -> Settings | None:
    """Return the options of the earlier stage that writes a file, if one does."""
    for _, options in reversed(earlier):
        folder = output_of(options)
        if folder and storage.absolute(location).startswith(f"{storage.absolute(folder)}/"):
            return options
    return None


def _drafts(job: _JobFile) -> list[_Draft]:
    known = [name for name, command in COMMANDS.items() if command.in_jobs]
    drafts = []
    for number, entry in enumerate(job.stages, 1):
        if len(entry) != 1 or (name := next(iter(entry))) not in known:
            raise InputError(
                f"stage {number}: expected one of {', '.join(known)} with its options "
                f"indented below it, not {', '.join(entry)}"
            )
        taken = COMMANDS[name].options.model_fields
        own = COMMANDS[name].options.respelled(entry[name] or {})
        shared = COMMANDS[name].options.respelled(job.defaults)
        drafts.append((COMMANDS[name], {k: v for k, v in shared.items() if k in taken} | own))
    for key in job.defaults:
        if not any(plain_key(key) in values for _, values in drafts):
            raise InputError(f"no stage takes defaults.{key}")
    return drafts


def _override(drafts: list[_Draft], key: str, value: Any) -> bool:
    """Set `option` or `STAGE.option` wherever it is taken, and tell whether it is anywhere."""
    stage, _, option = key.rpartition(".")
    option = plain_key(option)
    takers = [
        values
        for number, (command, values) in enumerate(drafts, 1)
        if stage in ("", str(number), command.name) and option in command.options.model_fields
    ]
    for values in takers:
        values[option] = value
    return bool(takers)


def _expand(value: Any, variables: Mapping[str, Any]) -> Any:
    def look_up(reference: re.Match[str]) -> str:
        if reference[1] not in variables:
            raise InputError(f"{reference[0]} is not among the job's variables")
        return str(variables[reference[1]])

    if isinstance(value, list):
        return [_expand(inner, variables) for inner in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _read(
    location: str, document: Any, overrides: Mapping[str, Any], assignments: Sequence[str]
) -> list[Stage]:
    job = _JobFile.model_validate(document)
    drafts, variables = _drafts(job), dict(job.variables)
    for key, value in overrides.items():
        _override(drafts, key, value)
    for key, _, text in (assignment.partition("=") for assignment in assignments):
        if key in variables:
            variables[key] = text
        elif not _override(drafts, key, None if text == "null" else text):
            raise InputError(f"--set {key}: no variable has this name, and no stage takes it")
    stages = []
    for number, (command, draft) in enumerate(drafts, 1):
        values = {key: _expand(value, variables) for key, value in draft.items()}
        if isinstance(recipe := values.get("recipe"), str):
            beside = storage.absolute(recipe, storage.parent(location))
            values["recipe"] = beside if storage.exists(beside) else recipe
        try:
            stages.append((command, command.options.model_validate(values)))
        except ValidationError as error:
            raise InputError(f"stage {number} ({command.name}): {explain(error)}") from None
    return stages


def read_job(
    location: str, overrides: Mapping[str, Any], assignments: Sequence[str] = ()
) -> list[Stage]:
    """Return a job's stages.

    `overrides` go to every stage that takes them; each of the `assignments` must be taken.
    """
    document = read_yaml(location)
    try:
        return _read(storage.absolute(location), document, overrides, assignments)
    except ValidationError as error:
        raise InputError(f"{location}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{location}, {error}") from None


def sampled(stages: Sequence[Stage], n_rows: int) -> list[Stage]:
    """Sample the job's inputs, but not what its stages make from that sample."""
    result: list[Stage] = []
    for command, options in stages:
        manifest = manifest_of(options)
        if "sample" not in command.options.model_fields:
            if manifest or hasattr(options, "recipe"):
                log.warning("%s takes no --sample, and will read all its input", command.name)
        elif not (manifest and maker_of(manifest, result)):
            options = options.model_copy(update={"sample": n_rows})
        result.append((command, options))
    return result
