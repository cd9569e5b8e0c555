"""Options of `demo`."""

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.command import Command


class DemoOptions(RunSettings):
    """Run the whole pipeline on the bundled synthetic conversations."""

    output_dir: Location = "results/demo"
    """The folder for results."""


COMMANDS = [
    Command(
        "demo",
        DemoOptions,
        "run_demo",
        examples={"On this machine": "", "On a Ray cluster that runs here": "--address auto"},
        common="output_dir address workers",
    )
]
