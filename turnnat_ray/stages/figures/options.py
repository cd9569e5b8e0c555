"""Options of `figures`."""

from turnnat_ray.settings import Location, Settings, TextList
from turnnat_ray.stages.command import Command


class FiguresOptions(Settings):
    """List the names that --fail-if takes, or a finished run's with their values."""

    run_dir: Location | None = None
    """A run's output folder; or a command such as score or eot, to explain only its names."""
    match: TextList = ()
    """Show only the names that hold all these words."""


COMMANDS = [
    Command(
        "figures",
        FiguresOptions,
        "list_figures",
        positionals=("run_dir",),
        examples={
            "What the figures of one command mean": "score",
            "A run's own figures": "results/calls",
            "Its differences in the agent's reply gaps": "results/calls --match v2-v1 agent gap",
        },
    )
]
