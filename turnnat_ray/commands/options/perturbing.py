"""Options of `perturb`, which must depend on no scorer."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from turnnat_ray.commands.command import Command
from turnnat_ray.corpus.settings import InputSettings, Manifest
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.perturb.settings import (
    DEFAULT_SEED,
    EDIT_TYPES,
    EditSettings,
    EditType,
    LevelSettings,
    TurnSettings,
)
from turnnat_ray.settings import CommaList, Location

SplitName = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=60, coerce_numbers_to_str=True)]


class PerturbOptions(EditSettings, TurnSettings, LevelSettings, InputSettings, RunSettings):
    """Make pairs of natural and perturbed clips from natural conversations."""

    natural_csv: Manifest
    """The manifest of recordings."""
    out_root: Location
    """The folder for clips and manifests."""
    split: SplitName = "unnatural_blockwise"
    """The name of this set of pairs, and of its subfolder."""
    types: Annotated[CommaList[EditType], Field(min_length=1)] = EDIT_TYPES
    """The perturbations to make."""
    per_type: PositiveInt = 10
    """How many pairs to make of each."""
    max_per_recording: PositiveInt = 25
    """The most pairs of one type from one recording."""
    seed: int = DEFAULT_SEED
    """Decides the places, amounts and crops."""
    num_shards: PositiveInt = 1
    """Split the plan's rendering into this many parts."""
    shard_index: NonNegativeInt = 0
    """The part to render, from 0."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.shard_index >= self.num_shards:
            raise ValueError(f"shard_index must be below num_shards ({self.num_shards})")
        return self

    @property
    def edit_types(self) -> tuple[EditType, ...]:
        """The `types`, each once and in their usual order."""
        return tuple(kind for kind in EDIT_TYPES if kind in self.types)

    @property
    def n_pairs(self) -> int:
        """How many are asked for in all."""
        return self.per_type * len(self.edit_types)


COMMANDS = [
    Command(
        "perturb",
        PerturbOptions,
        "perturb:generate_pairs",
        "spec",
        aliases={"natural_csv": "--manifest", "out_root": "--output-dir"},
        examples={
            "Ten pairs of each type": "--manifest calls.csv --output-dir results/pairs",
            "Only late replies, by 2 to 3 s": (
                "--manifest calls.csv --output-dir results/late --types late_response "
                "--min-delay-ms 2000 --max-delay-ms 3000"
            ),
        },
        common=(
            "natural_csv out_root split types per_type seed min_delay_ms max_delay_ms turn_source "
            "partition address workers"
        ),
    ),
]
