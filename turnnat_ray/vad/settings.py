"""How cached probabilities and levels become speech activity."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from turnnat_ray.settings import Settings

Probability = Annotated[float, Field(gt=0, lt=1)]


class VadSettings(Settings):
    """Speech activity"""

    vad_source: Literal["silero", "rms"] = "silero"
    """What tells speech from silence."""
    rms_threshold: PositiveFloat = 0.015
    """The level at which the rms source hears speech."""
    silero_threshold: Probability = 0.5
    """The probability at which speech starts."""
    silero_min_speech_ms: NonNegativeFloat = 100
    """Silero drops shorter speech."""
    silero_min_silence_ms: NonNegativeFloat = 50
    """Silero bridges shorter silence."""
    clean_min_speech_ms: NonNegativeFloat = 150
    """Cleaning erases shorter speech."""
    clean_min_silence_ms: NonNegativeFloat = 150
    """Cleaning then fills shorter silence."""
