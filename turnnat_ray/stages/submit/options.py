"""Options of `submit`."""

from turnnat_ray.stages.command import Command
from turnnat_ray.stages.jobs.options import JobOptions


class SubmitOptions(JobOptions):
    """Run a job file on a cluster, through the Ray Jobs API."""

    address: str | None = None
    """The Jobs API's URL; else RAY_API_SERVER_ADDRESS, RAY_ADDRESS, or http://127.0.0.1:8265."""
    wait: bool = True
    """Follow the job's log and exit with its code."""


COMMANDS = [
    Command(
        "submit",
        SubmitOptions,
        "submit_job",
        positionals=("job",),
        examples={
            "Score a bucket's calls, and follow the log": (
                "jobs/score_corpus.yaml --address http://127.0.0.1:8265 "
                "--set manifest=s3://bucket/calls.csv results=s3://bucket/results"
            )
        },
    )
]
