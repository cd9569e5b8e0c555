"""Exporting a trained checkpoint, and fetching published weights ahead of a job."""

import os
from collections.abc import Iterator

from turnnat_ray import storage
from turnnat_ray.errors import InputError
from turnnat_ray.models import published
from turnnat_ray.models.audio_info import describe_mimi
from turnnat_ray.models.checkpoint import read_checkpoint, write_checkpoint
from turnnat_ray.models.layouts import TRAINED_MIMI, backbone_of
from turnnat_ray.models.loading import describe_model, load_model
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.sources import WEIGHTS_FILE, in_repository, local_file
from turnnat_ray.settings import Settings
from turnnat_ray.stages.job_file import read_job
from turnnat_ray.stages.options.train import ExportOptions, FetchOptions, TrainOptions
from turnnat_ray.stages.outcome import Outcome
from turnnat_ray.stages.train import recipe_of
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.yaml_file import read_yaml

EXPORT_FORMAT = "turn-taking-naturalness-inference-v1"


def export_checkpoint(options: ExportOptions) -> Outcome:
    """Write a checkpoint without its optimiser. Its path is `summary["checkpoint"]`."""
    source, target = storage.absolute(options.input), storage.absolute(options.output)
    if os.path.realpath(source) == os.path.realpath(target):
        raise InputError("--output must differ from --input")
    checkpoint = read_checkpoint(source)
    if not checkpoint.is_trained:
        raise InputError(f"{source} is no training checkpoint, and can be scored as it is")
    backbone_of(checkpoint)
    is_released = storage.sha256(checkpoint.path) == published.TURNNAT_SHA256
    weights = {k: t for k, t in checkpoint.weights.items() if not k.startswith(TRAINED_MIMI)}
    content = {
        "format": EXPORT_FORMAT,
        "model_state": weights,
        "args": checkpoint.args,
        "epoch": checkpoint.rest.get("epoch"),
        "global_step": checkpoint.rest.get("global_step"),
        "source_checkpoint": os.path.basename(source),
        "experiment": published.TURNNAT_EXPERIMENT if is_released else "auto",
    }
    write_checkpoint(target, content)
    summary = {"checkpoint": target, "sha256": storage.sha256(target)}
    line = f"Wrote {target} (SHA-256 {summary['sha256']})"
    return Outcome(storage.parent(target), summary=summary, display=[line])


def _stages_of(options: FetchOptions) -> list[Settings]:
    if not options.job:
        return [options]
    if "arguments" in read_yaml(options.job):
        return [TrainOptions(recipe=options.job)]
    return [stage for _, stage in read_job(options.job, {})]


def _fetch(stage: Settings) -> Iterator[str]:
    """Get what a stage needs, and yield where it now is."""
    if isinstance(stage, TrainOptions) and isinstance(recipe := recipe_of(stage), AudioRecipe):
        stage = recipe.start_model()
    if not isinstance(stage, MimiSettings):
        return
    stage = stage.model_copy(update={"local_files_only": False})
    if isinstance(stage, ModelSettings):
        info = describe_model(stage)
        load_model(info)
        if info.checkpoint:
            yield local_file(info.checkpoint)
        mimi = info.mimi
    else:
        mimi = describe_mimi(stage)
    if mimi:
        yield local_file(in_repository(mimi.source, WEIGHTS_FILE))


def _is_made_by(stage: Settings, earlier: list[Settings]) -> bool:
    checkpoint = storage.absolute(getattr(stage, "checkpoint", None) or "")
    made = [recipe_of(one).output_dir for one in earlier if isinstance(one, TrainOptions)]
    made += [storage.absolute(one.output) for one in earlier if isinstance(one, ExportOptions)]
    return any(f"{checkpoint}/".startswith(f"{place}/") for place in made)


def fetch_weights(options: FetchOptions) -> Outcome:
    """Download and check weights. Their paths on this machine are `summary["files"]`."""
    stages, files = _stages_of(options), list[str]()
    for number, stage in enumerate(stages):
        if not _is_made_by(stage, stages[:number]):
            files += [path for path in _fetch(stage) if path not in files]
    lines = [f"Ready: {path}" for path in files]
    nothing = "Nothing to fetch: the timing model is built in. Name a job or a --score-backend."
    return Outcome("", summary={"files": files}, display=lines or [nothing])
