"""Options of `train`."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.settings import DeviceSettings, Location, as_list
from turnnat_ray.stages.command import Command

Assignment = Annotated[str, Field(pattern=r"^\w+=")]


class TrainOptions(DeviceSettings, InputSettings, RunSettings):
    """Train an FVAD model or a word model from a recipe, with Ray Train."""

    recipe: Location
    """A YAML recipe, such as those in configs/."""
    train_manifest: Location | None = None
    """In place of the recipe's."""
    val_manifest: Location | None = None
    """In place of the recipe's."""
    output_dir: Location | None = None
    """In place of the recipe's."""
    set: Annotated[tuple[Assignment, ...], BeforeValidator(as_list)] = ()
    """Other arguments in place of the recipe's, each as key=value."""
    dry_run: bool = False
    """Check the recipe and its files, and estimate its steps and time; run and write nothing."""

    @field_validator("workers")
    @classmethod
    def _needs_ray(cls, workers: int | None) -> int | None:
        if workers == 0:
            raise ValueError("training runs on Ray Train, so it needs at least 1")
        return workers


COMMANDS = [
    Command(
        "train",
        TrainOptions,
        "train_model",
        "needs",
        positionals=("recipe",),
        beside_job=("recipe",),
        examples={
            "Check a recipe, and see how long it takes": "configs/train_vap_full.yaml --dry-run",
            "The timing model, on your own calls": (
                "configs/train_timing.yaml --train-manifest train.csv --val-manifest val.csv"
            ),
        },
        common="train_manifest val_manifest output_dir set dry_run device address workers",
    )
]
