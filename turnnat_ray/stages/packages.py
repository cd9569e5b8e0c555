"""The stages' packages, in the order of `--help`."""

from collections.abc import Iterator
from importlib import import_module

from turnnat_ray.stages.command import Command

PACKAGES = {
    "Judge calls and speech models": (
        "score", "compare", "report", "figures", "check", "norms", "duplex",
    ),
    "Judge end-of-turn detectors": ("eot",),
    "Make benchmarks and models": ("perturb", "perturb_and_score", "train", "weights"),
    "Run jobs": ("demo", "jobs", "submit", "status", "cache"),
}  # fmt: skip
"""By their headings. Each lists its `COMMANDS` in `options.py`, which stays light."""

GROUPS = {
    "cache": "Build a cache that later stages reuse.",
    "eot": "Compare end-of-turn detectors, and find their settings.",
}
"""The commands of a group lie in one package."""


def commands_of(package: str) -> list[Command]:
    """Import a package's options."""
    return import_module(f"{__package__}.{package}.options").COMMANDS


def commands_by_package() -> Iterator[list[Command]]:
    """Import each package's options as it is reached."""
    return (commands_of(name) for names in PACKAGES.values() for name in names)
