"""Options of training, its caches, and the commands that handle weights."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.models.settings import DeviceSettings, MimiSettings, ModelSettings
from turnnat_ray.settings import Location, Settings
from turnnat_ray.stages.options.command import Command
from turnnat_ray.vad.settings import VadSettings


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Manifests = Annotated[tuple[Location, ...], BeforeValidator(_as_list)]
Assignment = Annotated[str, Field(pattern=r"^\w+=")]


class TrainOptions(DeviceSettings, InputSettings, RunSettings):
    """Train an FVAD model from a recipe, with Ray Train."""

    recipe: Location
    """A YAML recipe, such as those in configs/."""
    train_manifest: Location | None = None
    """In place of the recipe's."""
    val_manifest: Location | None = None
    """In place of the recipe's."""
    output_dir: Location | None = None
    """In place of the recipe's."""
    set: Annotated[tuple[Assignment, ...], BeforeValidator(_as_list)] = ()
    """Other arguments in place of the recipe's, each as key=value."""


class ExportOptions(Settings):
    """Reduce a training checkpoint to what scoring needs."""

    input: Location
    """A best.pt or last.pt."""
    output: Location
    """The file to write."""


class FetchOptions(ModelSettings):
    """Download and check the weights that a job, a recipe or a backend needs."""

    job: Location | None = None
    """A job file or a recipe; without one, the model that the flags name."""


class CacheSignalsOptions(VadSettings, InputSettings, RunSettings):
    """Write DualTurn's six training signals for each recording."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets an <id>.npz each."""
    vad_cache_dir: Location | None = None
    """The output of `cache vad`, to take activity from."""
    skip_existing: bool = True
    """Accepted for compatibility: finished recordings are always skipped."""


class CacheMimiOptions(MimiSettings, DeviceSettings, InputSettings, RunSettings):
    """Write Mimi's features for each recording, so that DualTurn trains without running it."""

    manifest: Manifests
    """The recordings; one manifest or several."""
    output_dir: Location
    """Gets <id>/mimi_feat_ch0.npy and mimi_feat_ch1.npy."""


COMMANDS = [
    Command("cache signals", CacheSignalsOptions, "train_caches:cache_signals"),
    Command("cache mimi", CacheMimiOptions, "train_caches:cache_mimi"),
    Command("train", TrainOptions, "train:train_model", positional="recipe"),
    Command("export", ExportOptions, "train_weights:export_checkpoint"),
    Command("fetch", FetchOptions, "train_weights:fetch_weights", positional="job", in_jobs=False),
]
