"""Options of `report` and `norms`."""

from turnnat_ray.stages.options.command import Command

COMMANDS: list[Command] = []
