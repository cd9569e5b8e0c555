"""Options of `compare`."""

from turnnat_ray.limits import WORSE, LimitSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command


class CompareOptions(LimitSettings):
    """Say what got better or worse between two finished runs of score. It needs no audio."""

    named_limits = (WORSE,)

    old: Location
    """The output folder of the earlier run."""
    new: Location
    """The output folder of the later run."""
    output_dir: Location = "results/compare"
    """The folder for results."""
    pair_by: str | None = None
    """Pair the runs' recordings on this column of their manifests, such as a scenario, or on id."""


COMMANDS = [
    Command(
        "compare",
        CompareOptions,
        "compare_runs",
        "needs",
        legend="compare.names:COMPARISON",
        positionals=("old", "new"),
        examples={
            "Two releases that took the same calls": "results/v1 results/v2 --pair-by id",
            "Fail a CI job if the agent is clearly worse, or cannot be judged": (
                "results/v1 results/v2 --pair-by id --fail-if worse"
            ),
        },
    )
]
