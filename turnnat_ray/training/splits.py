"""A recipe's training, validation and test recordings."""

import logging
from collections.abc import Sequence

from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.recipe import Recipe

log = logging.getLogger(__name__)


def read_splits(recipe: Recipe, inputs: InputSettings) -> dict[str, list[Recording]]:
    """Return the recordings of each split that the recipe names, `train` first."""
    splits = {}
    for split in ("train", "val", "test1"):
        if manifest := getattr(recipe, f"{split}_manifest", None):
            partition = getattr(recipe, f"{split}_partition", "all")
            partition = inputs.partition if partition == "all" else partition
            selection = inputs.model_copy(update={"partition": partition})
            splits[split] = read_recordings(manifest, selection)
    return splits


def read_naturalness_pairs(recipe: Recipe, inputs: InputSettings) -> list[Pair]:
    """Return the pairs that the recipe scores during training, if any."""
    if not (isinstance(recipe, AudioRecipe) and recipe.naturalness_manifest):
        return []
    selection = inputs.model_copy(update={"limit": recipe.naturalness_limit})
    return read_pairs(recipe.naturalness_manifest, selection)


def warn_of_overlap(splits: dict[str, list[Recording]], pairs: Sequence[Pair] = ()) -> None:
    """Warn of held-out recordings and pairs that are training data too."""
    trained = {key for one in splits["train"] for key in (one.id, one.source)}
    held_out = {name: [(one.id, one.source) for one in splits[name]] for name in list(splits)[1:]}
    held_out["naturalness"] = [(pair.source_id, pair.natural.source) for pair in pairs]
    for name, keys in held_out.items():
        if shared := [own[0] for own in keys if not trained.isdisjoint(own)]:
            log.warning(
                "%d row(s) of %s_manifest, such as %s, are also training data, by id or by file",
                *(len(shared), name, shared[0]),
            )
