"""Options of the commands that run several stages."""

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.options.command import Command


class JobOptions(RunSettings):
    """Run a job file's stages in order."""

    job: Location
    """A YAML job file; see jobs/."""


class DemoOptions(RunSettings):
    """Run the whole pipeline on the bundled synthetic conversations."""

    output_dir: Location = "results/demo"
    """The folder for results."""


COMMANDS = [
    Command("run", JobOptions, "job:run_job", positional="job", in_jobs=False),
    Command("demo", DemoOptions, "demo:run_demo", in_jobs=False),
]
