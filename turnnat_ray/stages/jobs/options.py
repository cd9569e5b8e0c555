"""Options of `run`."""

from pydantic import PositiveInt, field_validator

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.command import Command


class JobSettings(Settings):
    """Job"""

    job: Location
    """A YAML job file; see jobs/."""
    set: tuple[str, ...] = ()
    """KEY=VALUE overrides the file. KEY is one of its variables, an option, or STAGE.option."""
    sample: PositiveInt | None = None
    """Run on a seeded subset of N rows of each input manifest."""
    dry_run: bool = False
    """Check the job and estimate its CPU-hours and bytes to read; run and write nothing."""
    base_dir: Location | None = None
    """The folder where relative paths start; by default the working directory."""

    @field_validator("set")
    @classmethod
    def _are_assignments(cls, assignments: tuple[str, ...]) -> tuple[str, ...]:
        for assignment in assignments:
            if assignment.find("=") < 1:
                raise ValueError(f"expected KEY=VALUE, not {assignment!r}")
        return assignments


class JobOptions(JobSettings, RunSettings):
    """Run a job file's stages in order."""


COMMANDS = [
    Command(
        "run",
        JobOptions,
        "run_job",
        positionals=("job",),
        examples={
            "Check a job, and see what it would cost": "jobs/score_corpus.yaml --dry-run",
            "Try it on 20 calls": "jobs/score_corpus.yaml --set manifest=calls.csv --sample 20",
        },
    )
]
