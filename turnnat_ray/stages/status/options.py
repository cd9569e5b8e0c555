"""Options of `status`."""

from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.command import Command


class StatusOptions(Settings):
    """Show the progress, throughput and failures of the runs in a folder."""

    run_dir: Location
    """A run's output folder, or a folder above several."""


COMMANDS = [
    Command(
        "status",
        StatusOptions,
        "show_status",
        positionals=("run_dir",),
        examples={"Every run below a folder": "results", "A cluster's run": "s3://bucket/results"},
    )
]
