"""Every command, by name."""

from turnnat_ray.stages.packages import commands_by_package

COMMANDS = {command.name: command for own in commands_by_package() for command in own}
