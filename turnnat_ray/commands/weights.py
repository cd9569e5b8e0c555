"""`export` and `fetch`: reducing a trained checkpoint, and getting weights ahead of a job."""

from collections.abc import Sequence

from turnnat_ray.commands.command import all_commands
from turnnat_ray.commands.job_file import read_job
from turnnat_ray.commands.options.making import ExportOptions, FetchOptions, TrainOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import StageSpec
from turnnat_ray.io import storage
from turnnat_ray.io.yaml_files import read_yaml
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.report.blocks import Verbatim
from turnnat_ray.voices.segmentation import model_path
from turnnat_ray.voices.settings import MonoSettings


def export_spec(options: ExportOptions) -> StageSpec:
    """Declare `export`."""
    return StageSpec(output=options.output, makes_weights=True)


def export_checkpoint(options: ExportOptions) -> Outcome:
    """Write a checkpoint without its optimiser. Its path is `summary["checkpoint"]`."""
    from turnnat_ray.training.export import export

    target = storage.absolute(options.output)
    export(storage.absolute(options.input), target, options.experiment)
    summary = {"checkpoint": target, "sha256": storage.sha256(target)}
    line = f"Wrote {target} (SHA-256 {summary['sha256']})"
    return Outcome(storage.parent(target), summary=summary, display=[line])


def _specs_in(options: FetchOptions) -> list[StageSpec]:
    if not options.job:
        return [StageSpec(models=[options])]
    if "arguments" in read_yaml(options.job):
        return [all_commands()["train"].spec_of(TrainOptions(recipe=options.job))]
    return [stage.spec() for stage in read_job(options.job, {})]


def _is_made_by(model: MimiSettings | WhisperSettings, earlier: Sequence[StageSpec]) -> bool:
    checkpoint = model.checkpoint if isinstance(model, ModelSettings) else None
    return any(checkpoint and one.makes_weights and one.writes(checkpoint) for one in earlier)


def fetch_weights(options: FetchOptions) -> Outcome:
    """Download and check weights. Their paths on this machine are `summary["files"]`."""
    from turnnat_ray.models.fetching import fetch

    stages, files = _specs_in(options), list[str]()
    if options.whisper_model:
        stages.append(StageSpec(models=[WhisperSettings(whisper_model=options.whisper_model)]))
    for number, stage in enumerate(stages):
        for model in stage.models:
            if not _is_made_by(model, stages[:number]):
                files += [path for path in fetch(model) if path not in files]
    if options.mono or not (options.job or files):
        files.append(model_path(MonoSettings()))
    lines = [Verbatim(f"Ready: {path}") for path in files]
    nothing = "Nothing to fetch for this job, unless it has mono calls, for which add --mono."
    return Outcome("", summary={"files": files}, display=lines or [nothing])
