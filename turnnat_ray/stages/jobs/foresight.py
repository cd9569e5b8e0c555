"""Checking a job's limits and columns before its first stage runs."""

from collections.abc import Sequence

from turnnat_ray.errors import InputError
from turnnat_ray.stages.jobs.job_file import Stage
from turnnat_ray.stages.needs import Needs, is_no_pipe

NAMING_OPTIONS = ("fail_if", "group_by", "pair_by")


def check_names(stages: Sequence[Stage], first: int = 0, reads_inputs: bool = True) -> None:
    """Raise for a name that a stage from place `first` on would refuse, as far as that is known."""
    places = [
        place
        for place in range(first, len(stages))
        if any(getattr(stages[place].options, name, None) for name in NAMING_OPTIONS)
    ]
    earlier: list[Needs] = []

    def can_read(location: str) -> bool:
        is_made = any(one.writes(location) for one in earlier)
        return reads_inputs and not is_made and is_no_pipe(location)

    for place, stage in enumerate(stages[: max(places, default=-1) + 1]):
        needs = stage.needs()
        if place in places and needs.names:
            try:
                needs.names(can_read).require(getattr(stage.options, "fail_if", ()), warns=False)
            except InputError as error:
                raise InputError(f"stage {place + 1} ({stage.command.name}): {error}") from None
        earlier.append(needs)
