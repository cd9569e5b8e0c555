"""Exporting a trained checkpoint, and fetching published weights ahead of a job."""

from collections.abc import Sequence

from turnnat_ray.io import storage
from turnnat_ray.io.yaml_file import read_yaml
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.report.views import Verbatim
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.jobs.job_file import read_job
from turnnat_ray.stages.needs import Needs
from turnnat_ray.stages.outcome import Outcome
from turnnat_ray.stages.train.options import TrainOptions
from turnnat_ray.stages.weights.options import ExportOptions, FetchOptions


def export_needs(options: ExportOptions) -> Needs:
    """Declare `export`."""
    return Needs(output=options.output, makes_weights=True)


def export_checkpoint(options: ExportOptions) -> Outcome:
    """Write a checkpoint without its optimiser. Its path is `summary["checkpoint"]`."""
    from turnnat_ray.training.export import export

    target = storage.absolute(options.output)
    export(storage.absolute(options.input), target, options.experiment)
    summary = {"checkpoint": target, "sha256": storage.sha256(target)}
    line = f"Wrote {target} (SHA-256 {summary['sha256']})"
    return Outcome(storage.parent(target), summary=summary, display=[line])


def _needs_in(options: FetchOptions) -> list[Needs]:
    if not options.job:
        return [Needs(models=[options])]
    if "arguments" in read_yaml(options.job):
        return [COMMANDS["train"].needs_of(TrainOptions(recipe=options.job))]
    return [stage.needs() for stage in read_job(options.job, {})]


def _is_made_by(model: MimiSettings | WhisperSettings, earlier: Sequence[Needs]) -> bool:
    checkpoint = model.checkpoint if isinstance(model, ModelSettings) else None
    return any(checkpoint and one.makes_weights and one.writes(checkpoint) for one in earlier)


def fetch_weights(options: FetchOptions) -> Outcome:
    """Download and check weights. Their paths on this machine are `summary["files"]`."""
    from turnnat_ray.models.fetching import fetch

    stages, files = _needs_in(options), list[str]()
    if options.whisper_model:
        stages.append(Needs(models=[WhisperSettings(whisper_model=options.whisper_model)]))
    for number, stage in enumerate(stages):
        for model in stage.models:
            if not _is_made_by(model, stages[:number]):
                files += [path for path in fetch(model) if path not in files]
    lines = [Verbatim(f"Ready: {path}") for path in files]
    nothing = (
        "Nothing to fetch: the timing model is built in. "
        "Name a job, a --score-backend or a --whisper-model."
    )
    return Outcome("", summary={"files": files}, display=lines or [nothing])
