"""The stages' packages, in the order of `--help`."""

from collections.abc import Iterator
from importlib import import_module

from turnnat_ray.stages.command import Command

PACKAGES = (
    "score", "compare", "perturb_and_score", "report", "norms", "check", "perturb", "duplex",
    "eot", "cache", "train", "weights", "jobs", "demo", "submit", "status",
)  # fmt: skip
"""Each lists its `COMMANDS` in `options.py`, which stays light, so that help is instant."""

GROUPS = {
    "cache": "Build a cache that later stages reuse.",
    "eot": "Evaluate end-of-turn detectors.",
}
"""The commands of a group lie in one package."""


def commands_by_package() -> Iterator[list[Command]]:
    """Import each package's options as it is reached."""
    return (import_module(f"{__package__}.{name}.options").COMMANDS for name in PACKAGES)
