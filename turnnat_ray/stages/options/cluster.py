"""Options of `submit` and `status`."""

from turnnat_ray.stages.options.command import Command

COMMANDS: list[Command] = []
