"""The settings that the small models' recipes share."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from turnnat_ray.corpus.settings import Partition
from turnnat_ray.settings import Location, Settings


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
