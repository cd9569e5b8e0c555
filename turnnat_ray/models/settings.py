"""Which model scores."""

from typing import Literal

from turnnat_ray.settings import Location, Settings


class ModelSettings(Settings):
    """Model"""

    score_backend: Literal["timing"] | None = None
    """The kind of model; by default the checkpoint's, or the built-in timing model."""
    checkpoint: Location | None = None
    """A file of weights."""
