"""Where the model for mono calls comes from."""

from typing import Annotated

from pydantic import Field

from turnnat_ray.settings import Location, Settings


class MonoSettings(Settings):
    """Mono calls"""

    speaker_model: Annotated[Location, Field(min_length=1)] | None = None
    """A folder with pyannote's segmentation model, which finds the speakers in mono audio; by
    default it is downloaded when it is first needed."""
    local_files_only: bool = False
    """Download nothing: weights must be given or already cached."""
