"""Every command, in the order of `--help`."""

from turnnat_ray.stages.options import job, perturb, score, train, vad

COMMANDS = {
    command.name: command
    for module in (score, perturb, vad, train, job)
    for command in module.COMMANDS
}
GROUPS = {"cache": "Build a cache that later stages reuse."}
