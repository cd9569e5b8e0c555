"""Job files: stages in order, all validated before the first one runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from turnnat_ray.commands.command import Command, all_commands
from turnnat_ray.commands.planning import StageSpec, is_no_pipe
from turnnat_ray.corpus.settings import FROM_A_FILE, InputSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.yaml_files import read_yaml
from turnnat_ray.settings import Sense, Settings, as_list, explain, plain_key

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

    def spec(self) -> StageSpec:
        """Return what it would read, write and cost."""
        return self.command.spec_of(self.options)


def maker_of(spec: StageSpec, earlier: Sequence[StageSpec]) -> int | None:
    """Return the place of the last earlier stage that writes one of these inputs, if any does."""
    places = [place for place, one in enumerate(earlier) if any(map(one.writes, spec.inputs))]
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
    known = [name for name, command in all_commands().items() if command.spec]
    drafts, inheriting = [], defaultdict(list)
    for number, entry in enumerate(job.stages, 1):
        if len(entry) != 1 or (name := next(iter(entry))) not in known:
            raise InputError(
                f"stage {number}: expected one of {', '.join(known)} with its options "
                f"indented below it, not {', '.join(entry)}"
            )
        taken = all_commands()[name].options.model_fields
        own = all_commands()[name].options.respelled(entry[name] or {})
        shared = all_commands()[name].options.respelled(job.defaults)
        drafts.append((all_commands()[name], {k: v for k, v in shared.items() if k in taken} | own))
        for key in (shared.keys() & taken.keys()) - own.keys():
            inheriting[key].append(all_commands()[name])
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


def _override_recipes(drafts: list[_Draft], key: str, text: str) -> bool:
    """Set `argument` or `STAGE.argument` in recipes, and tell whether any may take it."""
    stage, _, argument = key.rpartition(".")
    takers = [
        values
        for number, (command, values) in enumerate(drafts, 1)
        if stage in ("", str(number), command.name) and command.is_recipe_argument(argument)
    ]
    for values in takers:
        values["set"] = [*as_list(values.get("set") or []), f"{plain_key(argument)}={text}"]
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
    left = []
    for key, _, text in (assignment.partition("=") for assignment in assignments):
        if key in variables:
            variables[key] = text
        elif not _override(drafts, key, None if text == "null" else text):
            left.append((key, text))
    # These come last, as `train.set=...` replaces the list that they are added to.
    for key, text in left:
        if not _override_recipes(drafts, key, text):
            names = f"; the job's variables are {', '.join(variables)}" if variables else ""
            raise InputError(
                f"--set {key}: no variable has this name, and no stage takes it{names}"
            )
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
    specs = [stage.spec() for stage in stages]
    return [
        Stage(command, options.model_copy(update={"sample": n_rows}))
        if isinstance(options, InputSettings) and maker_of(specs[place], specs[:place]) is None
        else Stage(command, options)
        for place, (command, options) in enumerate(stages)
    ]


NAMING_OPTIONS = ("fail_if", "group_by", "pair_by", "set")


def validate_job(stages: Sequence[Stage], first: int = 0, reads_inputs: bool = True) -> None:
    """Raise for a name that a stage from place `first` on would refuse, as far as that is known."""
    places = [
        place
        for place in range(first, len(stages))
        if any(getattr(stages[place].options, name, None) for name in NAMING_OPTIONS)
    ]
    earlier: list[StageSpec] = []

    def can_read(location: str) -> bool:
        is_made = any(one.writes(location) for one in earlier)
        return reads_inputs and not is_made and is_no_pipe(location)

    for place, stage in enumerate(stages[: max(places, default=-1) + 1]):
        spec = stage.spec()
        if place in places and spec.figures:
            try:
                spec.figures(can_read).require(getattr(stage.options, "fail_if", ()), warns=False)
            except InputError as error:
                raise InputError(f"stage {place + 1} ({stage.command.name}): {error}") from None
        earlier.append(spec)
