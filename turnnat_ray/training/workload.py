"""How many examples and steps a recipe makes of its data."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats
from turnnat_ray.models.audio_info import DUALTURN_INFO, VAP_INFO
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.chunks import Chunking
from turnnat_ray.training.recipe import Recipe, TimingRecipe


class Lengths(NamedTuple):
    """The durations of a split's usable recordings, or of a sample of them."""

    durations_s: Floats
    scale: float = 1
    """How many recordings each one stands for."""

    @property
    def total_s(self) -> float:
        return float(self.durations_s.sum()) * self.scale


class Workload(NamedTuple):
    """A run from its first step. Sizes are in seconds of chunks, or in a word model's examples."""

    n_steps: int
    trained_size: float
    evaluated_size: float
    n_chunks: Mapping[str, int]
    """By split, for a model that hears audio; the others draw their examples at random."""
    n_epochs: int | None = None


def _audio_workload(recipe: AudioRecipe, splits: Mapping[str, Lengths], n_epochs: int) -> Workload:
    frame_hz = (VAP_INFO if recipe.backbone == "vap" else DUALTURN_INFO).frame_hz
    n_chunks = {}
    for split, (durations_s, scale) in splits.items():
        chunking = Chunking.of(recipe, frame_hz, for_training=split == "train")
        n_frames = np.ceil(np.round(durations_s * frame_hz, 6)).astype(int).tolist()
        n_chunks[split] = round(scale * sum(map(chunking.n_chunks, n_frames)))

    def n_used(split: str, batch_size: int, max_batches: int | None) -> int:
        n_all = n_chunks.get(split, 0)
        return min(n_all, max_batches * batch_size) if max_batches else n_all

    n_trained = n_used("train", recipe.train_batch_size, recipe.max_train_batches)
    epoch_steps = -(-n_trained // recipe.train_batch_size)
    n_steps, size = n_epochs * epoch_steps, recipe.eval_batch_size or recipe.train_batch_size
    n_evaluated = n_epochs * n_used("val", size, recipe.max_val_batches)
    n_evaluated += n_used("test1", size, recipe.max_val_batches)
    if every := recipe.eval_every_steps:
        n_between = n_steps // every - n_steps // int(np.lcm(every, epoch_steps))
        max_batches = recipe.max_mid_eval_batches or recipe.max_val_batches
        n_evaluated += n_between * n_used("val", size, max_batches)
    trained_s = n_epochs * n_trained * recipe.chunk_seconds
    evaluated_s = n_evaluated * (recipe.eval_chunk_seconds or recipe.chunk_seconds)
    return Workload(n_steps, trained_s, evaluated_s, n_chunks, n_epochs)


def workload_of(recipe: Recipe, splits: Mapping[str, Lengths], past_epochs: int = 0) -> Workload:
    """Count the work of a recipe whose `resume_ckpt`, if any, has had `past_epochs`."""
    if isinstance(recipe, AudioRecipe):
        return _audio_workload(recipe, splits, recipe.epochs - past_epochs)
    size = recipe.batch_size * (recipe.chunk_seconds if isinstance(recipe, TimingRecipe) else 1)
    n_evaluations = -(-recipe.max_steps // recipe.eval_every_steps)
    evaluated_size = n_evaluations * recipe.val_batches * size
    return Workload(recipe.max_steps, recipe.max_steps * size, evaluated_size, {})
