"""Running a job's stages in order."""

import os
from collections.abc import Iterable
from contextlib import chdir

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.stages.jobs.foresight import check_names
from turnnat_ray.stages.jobs.job_file import Stage, read_job, sampled
from turnnat_ray.stages.jobs.options import JobOptions
from turnnat_ray.stages.outcome import NOTHING_USABLE, Outcome, chain


def run_stages(stages: Iterable[Stage]) -> list[Outcome]:
    """Run stages until one yields nothing usable, and return the outcome of each."""
    outcomes = []
    for command, options in stages:
        outcomes.append(command.run(options))
        if outcomes[-1].exit_code == NOTHING_USABLE:
            break
    return outcomes


def stages_of(options: JobOptions) -> list[Stage]:
    """Read a job file. Running options that were given outrank the file's."""
    given = options.model_dump(include=set(RunSettings.model_fields), exclude_unset=True)
    return read_job(options.job, given, options.set)


def run_job(options: JobOptions) -> Outcome:
    """Run a job file and return its last stage's tables; with `dry_run`, the table `estimate`."""
    stages = stages_of(options)
    base_dir = os.path.expanduser(options.base_dir or os.curdir)
    if not os.path.isdir(base_dir):
        raise InputError(f"--base-dir {base_dir} is not a folder on this machine")
    with chdir(base_dir):
        stages = sampled(stages, options.sample)
        # The first stage checks its own, and so its manifest is read only once.
        check_names(stages, first=0 if options.dry_run else 1)
        if options.dry_run:
            from turnnat_ray.stages.jobs.estimate import estimate_job

            return estimate_job(stages)
        return chain(run_stages(stages))
