"""The CPU time of a recipe's steps and evaluations, where a rate has been measured."""

from typing import NamedTuple

from turnnat_ray.stages import costs
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.recipe import Recipe
from turnnat_ray.training.workload import Workload

SIZE_KEYS = ("hidden_size", "embedding_size")
# A new head or LoRA's weights leave a model within this share of its published size.
SIZE_TOLERANCE = 0.1


class Price(NamedTuple):
    """CPU-seconds, which are None where `withheld` gives a reason."""

    training_s: float | None = None
    evaluation_s: float | None = None
    mimi_s: float | None = None
    """Of running Mimi on every chunk anew; 0 where its features are cached, or unused."""
    withheld: str = ""

    @property
    def total_s(self) -> float | None:
        parts = self.training_s, self.evaluation_s, self.mimi_s
        return None if self.withheld else sum(part or 0 for part in parts)


def _why_unmeasured(recipe: Recipe, n_weights: int | None) -> str:
    if recipe.device == "cuda":
        return "no rate has been measured on a GPU"
    if not isinstance(recipe, AudioRecipe):
        for key in SIZE_KEYS:
            if (field := type(recipe).model_fields.get(key)) and (
                getattr(recipe, key) != field.default
            ):
                return f"rates were measured only with {key} {field.default}"
        return ""
    if recipe.precision == "bf16":
        return "rates were measured only in fp32, and bf16's differ widely among CPUs"
    n_published = costs.PUBLISHED_N_WEIGHTS[recipe.backbone]
    if n_weights and abs(n_weights / n_published - 1) > SIZE_TOLERANCE:
        return f"rates were measured only with {n_published:,} weights, and this has {n_weights:,}"
    return ""


def price_of(recipe: Recipe, work: Workload, n_weights: int | None = None) -> Price:
    """Price the work on CPUs. Without `n_weights`, an audio model has its published size."""
    if reason := _why_unmeasured(recipe, n_weights):
        return Price(withheld=reason)
    kind, runs_mimi = str(recipe.backbone), False
    if isinstance(recipe, AudioRecipe):
        runs_mimi = kind == "dualturn" and not recipe.mimi_feature_root
        kind += f" {recipe.train_mode}"
    rates = costs.TRAINING[kind]
    return Price(
        work.n_steps * rates.update_s + work.trained_size * rates.training,
        work.evaluated_size * rates.evaluation,
        runs_mimi * (work.trained_size + work.evaluated_size) * costs.MIMI_ON_CHUNKS,
    )
