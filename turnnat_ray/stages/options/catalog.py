"""Every command, in the order of `--help`."""

from turnnat_ray.stages.options import check, cluster, eot, job, perturb, report, score, train, vad

COMMANDS = {
    command.name: command
    for module in (score, report, check, perturb, eot, vad, train, job, cluster)
    for command in module.COMMANDS
}
GROUPS = {
    "cache": "Build a cache that later stages reuse.",
    "eot": "Evaluate end-of-turn detectors.",
}
