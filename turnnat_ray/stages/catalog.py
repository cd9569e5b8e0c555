"""Every command, in the order of `--help`."""

from importlib import import_module

from turnnat_ray.stages.command import Command

PACKAGES = (
    "score", "compare", "perturb_and_score", "report", "norms", "check", "perturb", "duplex",
    "eot", "cache", "train", "weights", "jobs", "demo", "submit", "status",
)  # fmt: skip
"""Each lists its `COMMANDS` in `options.py`, which stays light, so that help is instant."""

COMMANDS: dict[str, Command] = {
    command.name: command
    for package in PACKAGES
    for command in import_module(f"{__package__}.{package}.options").COMMANDS
}
GROUPS = {
    "cache": "Build a cache that later stages reuse.",
    "eot": "Evaluate end-of-turn detectors.",
}
