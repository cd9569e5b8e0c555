"""Which rows of a manifest to take, and how to read their audio."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from turnnat_ray.settings import CommaList, Settings, TextList

Partition = Literal["all", "train", "dev", "test"]


class InputSettings(Settings):
    """Input"""

    limit: PositiveInt | None = None
    """Take only the first N rows."""
    sample: PositiveInt | None = None
    """Take N rows at random; the choice depends only on their ids and --sample-seed."""
    sample_seed: int = 0
    """Seeds --sample."""
    partition: Partition = "all"
    """Take a fixed share by CRC-32 of the id: test and dev are a tenth each, train the rest."""
    channels: Annotated[CommaList[NonNegativeInt], Field(min_length=2, max_length=2)] | None = None
    """The two channels to use, as I,J from 0, for files with more than two."""
    allow_mono: bool = False
    """Double a mono file instead of refusing it; all its speech then counts as overlap."""

    suppress_leakage: bool = False
    """Drop speech activity that is only the partner's voice leaking into a channel."""
    path_map: TextList = ()
    """OLD=NEW: read the manifest's paths under the folder OLD from NEW. May be repeated."""

    @field_validator("path_map")
    @classmethod
    def _old_and_new(cls, moves: tuple[str, ...]) -> tuple[str, ...]:
        for move in moves:
            if not all(move.partition("=")):
                raise ValueError(f"write OLD=NEW, not {move!r}")
        return moves

    @field_validator("channels")
    @classmethod
    def _two_channels(cls, channels: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if channels and channels[0] == channels[1]:
            raise ValueError("name two different channels")
        return channels
