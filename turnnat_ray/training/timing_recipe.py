"""The settings for training the timing model."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from turnnat_ray.scoring.settings import Share
from turnnat_ray.settings import Settings
from turnnat_ray.training.stepped_recipe import SteppedRecipe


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
