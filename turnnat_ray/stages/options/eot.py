"""Options of the end-of-turn commands."""

from turnnat_ray.stages.options.command import Command

COMMANDS: list[Command] = []
