"""`submit`: sending a job to a cluster, with this package's code and without data."""

import logging
import os
import secrets
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from turnnat_ray.commands.job_file import Stage, sampled, validate_job
from turnnat_ray.commands.jobs import run_job, stages_of
from turnnat_ray.commands.options.running import JobOptions, SubmitOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.engine.jobs_api import JobsApi
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import MIN_SECRET_LENGTH, NAMED_SECRETS
from turnnat_ray.io.yaml_files import read_yaml
from turnnat_ray.report.blocks import Verbatim

log = logging.getLogger(__name__)

START_SCRIPT = """\
python=python
# After `ray start` from a virtual environment that was not activated, PATH lacks its Python.
$python -c 'import importlib.metadata as m; m.version("ray")' 2>/dev/null || python={python}
if {insist} || [ -d {base_dir} ]; then set -- --base-dir {base_dir}; fi
exec "$python" -m turnnat_ray run job.yaml "$@"
"""


def write_bundle(folder: Path, stages: Sequence[Stage], base_dir: str | None) -> None:
    """Gather the code, the job with its overrides applied, and its recipes."""
    shutil.copytree(
        storage.PACKAGE,
        folder / storage.PACKAGE.name,
        ignore=shutil.ignore_patterns("__pycache__", "*.ogg"),
    )
    entries = []
    for number, (command, options) in enumerate(stages, 1):
        # Within a job, the only cluster to join is the job's own.
        values = options.model_dump(mode="json", exclude_unset=True, exclude={"address"})
        for option, content in command.spec_of(options).bundled.items():
            values[option] = f"{option}-{number}.yaml"
            (folder / values[option]).write_text(content, "utf-8")
        entries.append({command.name: values})
    (folder / "job.yaml").write_text(yaml.safe_dump({"stages": entries}), "utf-8")
    script = START_SCRIPT.format(
        python=shlex.quote(sys.executable),
        insist="true" if base_dir else "false",
        base_dir=shlex.quote(base_dir or os.getcwd()),
    )
    (folder / "start.sh").write_text(script, "utf-8")


def _value_here(name: str, flag: str) -> str:
    if name not in os.environ:
        raise InputError(f"{flag} {name}: this shell exports no such variable")
    return os.environ[name]


def runtime_env_of(options: SubmitOptions) -> dict[str, Any]:
    """Return Ray's runtime environment, but for the code. Flags outrank the file's variables."""
    runtime_env = read_yaml(options.runtime_env) if options.runtime_env else {}
    if "working_dir" in runtime_env:
        raise InputError(
            f"{options.runtime_env}: working_dir holds turnnat-ray's own code; list yours under "
            "py_modules"
        )
    stated = runtime_env.get("env_vars") or {}
    if not isinstance(stated, dict) or not all(
        isinstance(v, str | int | float) for v in stated.values()
    ):
        raise InputError(f"{options.runtime_env}: env_vars must give each name one value")
    variables = {
        str(k): str(v).lower() if isinstance(v, bool) else str(v) for k, v in stated.items()
    }
    for name, is_given, value in (entry.partition("=") for entry in options.env):
        variables[name] = value if is_given else _value_here(name, "--env")
    for name in options.secret:
        variables[name] = _value_here(name, "--secret")
        if len(variables[name]) < MIN_SECRET_LENGTH:
            raise InputError(
                f"--secret {name}: a value of under {MIN_SECRET_LENGTH} characters cannot be "
                "hidden, as ordinary text would match it; --env sends it as it is"
            )
    if options.secret:
        named = filter(None, [variables.get(NAMED_SECRETS), *options.secret])
        variables[NAMED_SECRETS] = ",".join(named)
    return runtime_env | {"env_vars": variables}


def submit_job(options: SubmitOptions) -> Outcome:
    """Run a job file on a cluster. The job's id is `summary["job_id"]`."""
    shared = JobOptions.model_fields.keys() - {"address"}
    job = JobOptions(**options.model_dump(include=shared, exclude_unset=True))
    runtime_env = runtime_env_of(options)
    if options.dry_run:
        return run_job(job)
    stages = sampled(stages_of(job), job.sample)
    validate_job(stages, reads_inputs=False)  # They may be on the cluster alone.
    job_id = f"turnnat-{storage.safe_name(storage.stem(options.job))}-{secrets.token_hex(4)}"
    with tempfile.TemporaryDirectory() as folder:
        write_bundle(Path(folder), stages, options.base_dir)
        api = JobsApi(options.address, runtime_env)
        api.submit("sh start.sh", folder, job_id, round((options.driver_memory_gb or 0) * 2**30))
    log.info("Submitted %s to %s", job_id, api.url)

    folders = [output for stage in stages if (output := stage.spec().output)]
    hints = [
        *(f"Progress: turnnat status {shlex.quote(folder)}" for folder in dict.fromkeys(folders)),
        f"Log:      ray job logs --address {api.url} --follow {job_id}",
        f"Stop:     ray job stop --address {api.url} {job_id}",
    ]
    output_dir, summary = folders[-1] if folders else "", {"job_id": job_id}
    if not options.wait:
        return Outcome(output_dir, summary=summary, display=[*map(Verbatim, hints)])
    try:
        exit_code = api.follow(job_id, partial(print, end="", flush=True))
    except KeyboardInterrupt:
        log.warning("The job goes on.\n%s", "\n".join(hints))
        raise
    return Outcome(output_dir, summary=summary, exit_code=exit_code)
