"""Recipe files: `arguments`, over an optional `base_config` that several recipes share."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.yaml_file import read_yaml
from turnnat_ray.settings import Settings, explain
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.timing_recipe import TimingRecipe
from turnnat_ray.training.words_recipe import WordsRecipe

Recipe = TimingRecipe | WordsRecipe | AudioRecipe
_SMALL_MODELS: dict[str, type[Recipe]] = {"timing": TimingRecipe, "words": WordsRecipe}

_DATA_KEYS = (
    "train_manifest", "val_manifest", "test1_manifest", "chunk_seconds", "eval_chunk_seconds",
    "train_batch_size", "eval_batch_size", "num_workers", "pin_memory",
)  # fmt: skip
# The argument that each key of a base stands for; None where the backbone decides.
BASE_KEYS: dict[str, str | None] = {
    "seed": "seed",
    "paths.output_dir": "output_dir",
    "precision.mode": "precision",
    "precision.matmul_precision": "matmul_precision",
    "model.head_dropout": "head_dropout",
    "data.vad.rms_threshold": "rms_threshold",
    **{f"data.{key}": key for key in _DATA_KEYS},
    **{f"data.{key}": None for key in ("target_sample_rate", "samples_per_frame", "frame_hz")},
}
REFERENCE = re.compile(r"\$\{([\w.]+)\}")


class _RecipeFile(Settings):
    base_config: str | None = None
    environment: dict[str, Any] | None = None
    arguments: dict[str, Any] = Field(min_length=1)


def _dotted(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _resolved(value: Any, keys: Mapping[str, Any], location: str, via: tuple[str, ...] = ()) -> Any:
    """Replace each `${a.b}` with that key's value."""

    def look_up(match: re.Match[str]) -> Any:
        if match[1] not in keys or match[1] in via:
            problem = "refers to itself" if match[1] in via else "is not defined"
            raise InputError(f"{location}: {match[0]} {problem}")
        return _resolved(keys[match[1]], keys, location, (*via, match[1]))

    if not isinstance(value, str):
        return value
    if whole := REFERENCE.fullmatch(value):
        return look_up(whole)
    return REFERENCE.sub(lambda match: str(look_up(match)), value)


def _find_base(name: str, recipe: str) -> str:
    folder = storage.parent(storage.absolute(recipe))
    places = [storage.absolute(name, base) for base in (folder, storage.parent(folder), "")]
    for place in places:
        if storage.exists(place):
            return place
    raise InputError(f"{recipe}: base_config is at none of {', '.join(dict.fromkeys(places))}")


def _arguments(location: str, file: _RecipeFile) -> dict[str, Any]:
    base_location = _find_base(file.base_config, location) if file.base_config else location
    base = dict(_dotted(read_yaml(base_location))) if file.base_config else {}
    referred = set(REFERENCE.findall(str([base, file.arguments])))
    if unknown := base.keys() - BASE_KEYS.keys() - referred:
        raise InputError(f"{base_location}: {min(unknown)}: unknown key")
    shared = {
        name: _resolved(value, base, base_location)
        for key, value in base.items()
        if (name := BASE_KEYS.get(key)) and value is not None
    }
    known = base | dict(_dotted({"arguments": file.arguments}))
    # A null leaves the choice to the base, or to the default.
    own = {
        key: _resolved(value, known, location)
        for key, value in file.arguments.items()
        if value is not None or key not in AudioRecipe.model_fields
    }
    return shared | own | ({"environment": file.environment} if file.environment else {})


def batch_size_of(recipe: Recipe) -> int:
    """Return the examples in a step, over all workers."""
    return recipe.train_batch_size if isinstance(recipe, AudioRecipe) else recipe.batch_size


def read_recipe(location: str, overrides: Mapping[str, Any]) -> Recipe:
    """Read a YAML recipe, apply `overrides` and validate it; a bad one is an `InputError`."""
    try:
        file = _RecipeFile.model_validate(read_yaml(location))
        arguments = _arguments(location, file) | dict(overrides)
        kind = _SMALL_MODELS.get(str(arguments.get("backbone")), AudioRecipe)
        return kind.model_validate(arguments)
    except ValidationError as error:
        raise InputError(f"{location}: {explain(error)}") from None
