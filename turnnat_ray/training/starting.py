"""The weights that an audio model's training starts from, and its claim on a folder."""

import shutil
from dataclasses import replace

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.base import FvadModel
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import describe_model
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.audio_task import LAST_FILE
from turnnat_ray.training.caches import SUMMARY_FILE
from turnnat_ray.training.tuning import prepare_model

OWNER_FILE = "checkpoints/fingerprint.json"


def require_fit(start: ModelInfo, recipe: AudioRecipe) -> FvadModel:
    """Return the model that the recipe makes of the first weights; raise if they do not fit it."""
    model, _ = prepare_model(start, recipe, "fp32")
    if recipe.resume_ckpt and (start.epoch or 0) >= recipe.epochs:
        raise InputError(f"{recipe.resume_ckpt} has had {start.epoch} epoch(s); raise `epochs`")
    if start.mimi and (root := recipe.mimi_feature_root):
        # The published code's caches have a summary of their own, which names no model.
        summary = storage.join(root, SUMMARY_FILE)
        cached = storage.read_json(summary).get("mimi") if storage.exists(summary) else None
        if cached not in (None, start.mimi.version()):
            raise InputError(f"{root} was cached with another mimi_model or mimi_attention")
    return model


def starting_point(recipe: AudioRecipe) -> ModelInfo:
    """Describe the first weights, having made sure that the recipe fits them."""
    require_fit(start := describe_model(recipe.start_model()), recipe)
    if start.checkpoint and storage.parent(start.checkpoint) == storage.join(
        recipe.output_dir, "checkpoints"
    ):
        # Training replaces that file, and a restarted worker must find it as it was.
        copy = storage.join(recipe.output_dir, "resume", f"{start.sha256}.pt")
        with storage.open_read(start.checkpoint) as old, storage.write_atomically(copy) as new:
            shutil.copyfileobj(old, new)
        start = replace(start, checkpoint=copy)
    return start


def claim_folder(recipe: AudioRecipe, fingerprint: str) -> None:
    """Mark the output folder as this run's; raise if that would cost another run's checkpoints."""
    owner = storage.join(recipe.output_dir, OWNER_FILE)
    is_own = storage.exists(owner) and storage.read_json(owner) == fingerprint
    if storage.exists(storage.join(recipe.output_dir, LAST_FILE)) and not (
        is_own or recipe.resume_ckpt
    ):
        raise InputError(
            f"{recipe.output_dir} holds checkpoints from other settings or data, which this run "
            "would replace. Choose another output_dir, or set resume_ckpt to its last.pt to "
            "continue"
        )
    storage.write_json(owner, fingerprint)
