"""Options of `check`."""

from turnnat_ray.stages.options.command import Command

COMMANDS: list[Command] = []
