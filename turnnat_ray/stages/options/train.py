"""Options of `train`."""

from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import Location
from turnnat_ray.stages.options.command import Command


class TrainOptions(RunSettings):
    """Train an FVAD model from a recipe, with Ray Train."""

    recipe: Location
    """A YAML recipe, such as configs/train_timing.yaml."""
    train_manifest: Location | None = None
    """In place of the recipe's."""
    val_manifest: Location | None = None
    """In place of the recipe's."""
    output_dir: Location | None = None
    """In place of the recipe's."""


COMMANDS = [Command("train", TrainOptions, "train:train_model", positional="recipe")]
