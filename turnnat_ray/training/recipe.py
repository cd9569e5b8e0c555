"""Recipe files, the settings of the small models, and the recordings that a recipe names."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.corpus.settings import InputSettings, Partition
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.yaml_files import read_yaml
from turnnat_ray.scoring.settings import Share
from turnnat_ray.settings import Location, Settings, explain
from turnnat_ray.training.audio_recipe import AudioRecipe


class SteppedRecipe(Settings):
    """The settings for training a fixed number of steps on a CPU."""

    train_manifest: Location
    train_partition: Partition = "all"
    val_manifest: Location
    val_partition: Partition = "all"
    output_dir: Location
    seed: int = 42
    hidden_size: PositiveInt = 128
    max_steps: PositiveInt = 2500
    eval_every_steps: PositiveInt = 500
    """Each evaluation also saves a checkpoint to resume from."""
    batch_size: PositiveInt = 32
    """Examples per step over all workers together."""
    val_batches: PositiveInt = 16
    lr: PositiveFloat = 3e-3
    """The peak of a one-cycle schedule."""
    weight_decay: NonNegativeFloat = 0.01
    device: Literal["cpu"] = "cpu"


class Curation(Settings):
    """How natural timing is tidied before a model learns from it."""

    max_gap_s: PositiveFloat = 0.9
    """Longer mutual silences between speakers are shortened."""
    max_pause_s: PositiveFloat = 0.9
    """Longer ones within one speaker's talk are too."""
    min_shortened_s: PositiveFloat = 0.2
    """A shortened silence is drawn from between this and its limit."""
    min_backchannel_spacing_s: NonNegativeFloat = 0.0
    """A backchannel this soon after the listener's last sound is dropped."""
    backchannel_dropout: Share = 0.0
    """The share of other backchannels that is dropped."""


class TimingRecipe(SteppedRecipe):
    """The settings for training a model that reads activity alone."""

    backbone: Literal["timing"]
    chunk_seconds: Annotated[float, Field(ge=4)] = 24.0
    event_weight_alpha: PositiveFloat = 8.0
    """The weight of frames in the 2 s before a change of activity."""
    shift_weight: PositiveFloat = 1.0
    """A further factor for frames in the 2 s before the floor passes smoothly."""
    curation: Curation | None = None


class WordsRecipe(SteppedRecipe):
    """The settings for training a model that reads the words around each silence."""

    backbone: Literal["words"]
    corpus: Annotated[str, Field(min_length=1)]
    """What the talk is called where the model is named."""
    language: Annotated[str, Field(pattern=r"^[a-z]{2,3}$")]
    """Its code, such as `en`."""
    vocabulary_size: Annotated[int, Field(ge=10, le=100_000)] = 1000
    """Rarer words all read alike, which keeps the model from learning the corpus's topics."""
    embedding_size: PositiveInt = 32
    tidied_share: Share = 0.4
    """The conversations that lose their fillers and repeats, as in a recogniser's text."""
    batch_size: PositiveInt = 256
    lr: PositiveFloat = 4e-3
    weight_decay: NonNegativeFloat = 0.3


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
