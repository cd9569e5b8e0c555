"""Job files: stages in order, all validated before the first one runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from turnnat_ray.corpus.listed import FROM_A_FILE
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.yaml_file import read_yaml
from turnnat_ray.settings import Sense, Settings, explain, plain_key
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.needs import Needs

_Draft = tuple[Command, dict[str, Any]]

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _JobFile(Settings):
    variables: dict[str, str | int | float] = Field(default_factory=dict)
    """Values that options refer to as ${name}."""
    defaults: dict[str, Any] = Field(default_factory=dict)
    """Options for every stage that takes them."""
    stages: Annotated[list[dict[str, dict[str, Any] | None]], Field(min_length=1)]


class Stage(NamedTuple):
    """A command with its options."""

    command: Command
    options: Settings

    def needs(self) -> Needs:
        """Return what it would read, write and cost."""
        return self.command.needs_of(self.options)


def maker_of(needs: Needs, earlier: Sequence[Needs]) -> int | None:
    """Return the place of the last earlier stage that writes one of these inputs, if any does."""
    places = [place for place, one in enumerate(earlier) if any(map(one.writes, needs.inputs))]
    return max(places, default=None)


def _require_one_sense(takers: Iterable[Command], option: str, remedy: str) -> None:
    """Raise if one value would set different things that only share a name."""
    meanings: dict[Sense | None, str] = {}
    for command in takers:
        declared = command.options.model_fields[option]
        sense = next((mark for mark in declared.metadata if isinstance(mark, Sense)), None)
        meaning = sense.description if sense else "something else"
        meanings.setdefault(sense, f"{meaning} in {command.name}")
    if len(meanings) > 1:
        raise InputError(f"{option} is {' but '.join(meanings.values())}; {remedy}")


def _drafts(job: _JobFile) -> list[_Draft]:
    known = [name for name, command in COMMANDS.items() if command.needs]
    drafts, inheriting = [], defaultdict(list)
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
        for key in (shared.keys() & taken.keys()) - own.keys():
            inheriting[key].append(COMMANDS[name])
    for key, commands in inheriting.items():
        _require_one_sense(commands, key, "move it from the defaults to its own stage")
    for key in job.defaults:
        if not any(plain_key(key) in values for _, values in drafts):
            raise InputError(f"no stage takes defaults.{key}")
    return drafts


def _override(drafts: list[_Draft], key: str, value: Any) -> bool:
    """Set `option` or `STAGE.option` wherever it is taken, and tell whether it is anywhere."""
    stage, _, option = key.rpartition(".")
    option = plain_key(option)
    takers = [
        (command, values)
        for number, (command, values) in enumerate(drafts, 1)
        if stage in ("", str(number), command.name) and option in command.options.model_fields
    ]
    _require_one_sense((command for command, _ in takers), option, f"write STAGE.{option}")
    for _, values in takers:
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
        # The other stages would run all the same, and without this one's output.
        if "dry_run" in values:
            raise InputError(f"stage {number}: dry_run is for the whole job; pass --dry-run")
        for option in command.beside_job:
            if isinstance(file := values.get(option), str):
                beside = storage.absolute(file, storage.parent(location))
                values[option] = beside if storage.exists(beside) else file
        try:
            stages.append(
                Stage(command, command.options.model_validate(values, context=FROM_A_FILE))
            )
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


def sampled(stages: Sequence[Stage], n_rows: int | None) -> list[Stage]:
    """Sample the job's inputs, if `n_rows` is given, but not what its stages make from those."""
    if n_rows is None:
        return list(stages)
    needs = [stage.needs() for stage in stages]
    return [
        Stage(command, options.model_copy(update={"sample": n_rows}))
        if isinstance(options, InputSettings) and maker_of(needs[place], needs[:place]) is None
        else Stage(command, options)
        for place, (command, options) in enumerate(stages)
    ]
