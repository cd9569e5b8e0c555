"""Options of the commands that run jobs and fill caches."""

import re
from typing import Annotated

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, field_validator

from turnnat_ray.commands.command import Command
from turnnat_ray.corpus.settings import InputSettings, Manifest
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.settings import MimiSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.settings import CommaList, DeviceSettings, Location, Settings, TextList, as_list
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings


class DemoOptions(RunSettings):
    """Run the whole pipeline on the bundled synthetic conversations."""

    output_dir: Location = "results/demo"
    """The folder for results."""


class JobSettings(Settings):
    """Job"""

    job: Location
    """A YAML job file; see jobs/."""
    set: tuple[str, ...] = ()
    """KEY=VALUE overrides the file. KEY is one of its variables, an option, or an argument of a
    recipe. STAGE.KEY sets it in one stage."""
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


class SubmitOptions(JobOptions):
    """Run a job file on a cluster, through the Ray Jobs API."""

    address: str | None = None
    """The Jobs API's URL; else RAY_API_SERVER_ADDRESS, RAY_ADDRESS, or http://127.0.0.1:8265."""
    wait: bool = True
    """Follow the job's log and exit with its code."""
    runtime_env: Location | None = None
    """A YAML file with a Ray runtime environment, such as its pip, py_modules or env_vars."""
    env: TextList = ()
    """Variables for the job's driver and workers, each as NAME=VALUE, or as NAME for its value
    here."""
    secret: CommaList[str] = ()
    """The names of variables of this shell to send too, and to hide in logs and records."""
    driver_memory_gb: PositiveFloat | None = None
    """Memory to reserve for the driver on the head. The job waits until so much is free."""

    @field_validator("env")
    @classmethod
    def _start_with_names(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        # The entry is not quoted, as it may be a secret.
        if not all(re.match(r"[A-Za-z_]\w*(=|$)", entry) for entry in entries):
            raise ValueError("expected NAME=VALUE or NAME")
        return entries

    @field_validator("secret")
    @classmethod
    def _are_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name.isidentifier() for name in names):
            raise ValueError("expected only a variable's name; export its value first")
        return names


class StatusOptions(Settings):
    """Show the progress, throughput and failures of the runs in a folder."""

    run_dir: Location
    """A run's output folder, or a folder above several."""


class CacheVadOptions(VadSettings, InputSettings, RunSettings):
    """Cache each recording's speech probabilities and levels, and write its activity."""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """Gets an <id>.npz of activity each and, unless --cache-dir is set, the cache itself."""


Manifests = Annotated[tuple[Location, ...], BeforeValidator(as_list)]


class CacheSignalsOptions(VadSettings, InputSettings, RunSettings):
    """Write DualTurn's six training signals for each recording."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets an <id>.npz each."""
    vad_cache_dir: Location | None = None
    """The output of `cache vad`, to take activity from."""


class CacheMimiOptions(MimiSettings, DeviceSettings, InputSettings, RunSettings):
    """Write Mimi's features for each recording, so that DualTurn trains without running it."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets <id>/mimi_feat_ch0.npy and mimi_feat_ch1.npy."""


class CacheTranscriptsOptions(
    MonoSettings, WhisperSettings, DeviceSettings, VadSettings, InputSettings, RunSettings
):
    """Transcribe each recording with Whisper, for later runs with --transcribe and for reading."""

    manifest: Manifest
    """The recordings."""
    output_dir: Location
    """Gets the tables of utterances and of words."""


_RUNNING = "limit cache_dir address workers"
COMMANDS = [
    Command(
        "demo",
        DemoOptions,
        "demo:run_demo",
        examples={"On this machine": "", "On a Ray cluster that runs here": "--address auto"},
        common="output_dir address workers",
    ),
    Command(
        "run",
        JobOptions,
        "jobs:run_job",
        positionals=("job",),
        examples={
            "Check a job, and see what it would cost": "jobs/score_corpus.yaml --dry-run",
            "Try it on 20 calls": "jobs/score_corpus.yaml --set manifest=calls.csv --sample 20",
        },
    ),
    Command(
        "submit",
        SubmitOptions,
        "submit:submit_job",
        positionals=("job",),
        examples={
            "Score a bucket's calls, and follow the log": (
                "jobs/score_corpus.yaml --address http://127.0.0.1:8265 "
                "--set manifest=s3://bucket/calls.csv results=s3://bucket/results"
            ),
            "With packages and a secret that the nodes lack": (
                "jobs/train.yaml --runtime-env env.yaml --secret HF_TOKEN"
            ),
        },
    ),
    Command(
        "status",
        StatusOptions,
        "status:show_status",
        positionals=("run_dir",),
        examples={"Every run below a folder": "results", "A cluster's run": "s3://bucket/results"},
    ),
    Command(
        "cache vad",
        CacheVadOptions,
        "cache:cache_vad",
        "vad_spec",
        aliases={"silero_threshold": "--threshold"},
        examples={"Decode a corpus once": "--manifest calls.csv --output-dir results/vad"},
        common=f"manifest output_dir channels silero_threshold {_RUNNING}",
    ),
    Command(
        "cache transcripts",
        CacheTranscriptsOptions,
        "cache:cache_transcripts",
        "transcripts_spec",
        examples={
            "Words for English calls": "--manifest calls.csv --language en --output-dir text"
        },
        common=f"manifest output_dir whisper_model language speakers device {_RUNNING}",
    ),
    Command(
        "cache signals",
        CacheSignalsOptions,
        "cache:cache_signals",
        "signals_spec",
        examples={"For both splits": "--manifest train.csv val.csv --output-dir results/signals"},
        common=f"manifest output_dir vad_cache_dir {_RUNNING}",
    ),
    Command(
        "cache mimi",
        CacheMimiOptions,
        "cache:cache_mimi",
        "mimi_spec",
        examples={"For both splits": "--manifest train.csv val.csv --output-dir results/mimi"},
        common=f"manifest output_dir mimi_model mimi_attention device {_RUNNING}",
    ),
]
