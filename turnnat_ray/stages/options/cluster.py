"""Options of `submit` and `status`."""

from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.options.command import Command
from turnnat_ray.stages.options.job import JobOptions


class SubmitOptions(JobOptions):
    """Run a job file on a cluster, through the Ray Jobs API."""

    address: str | None = None
    """The Jobs API's URL; else RAY_API_SERVER_ADDRESS, RAY_ADDRESS, or http://127.0.0.1:8265."""
    wait: bool = True
    """Follow the job's log and exit with its code."""


class StatusOptions(Settings):
    """Show the progress, throughput and failures of the runs in a folder."""

    run_dir: Location
    """A run's output folder, or a folder above several."""


COMMANDS = [
    Command("submit", SubmitOptions, "submit:submit_job", positional="job", in_jobs=False),
    Command("status", StatusOptions, "status:show_status", positional="run_dir", in_jobs=False),
]
