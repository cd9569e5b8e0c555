"""What is known of a model without loading it."""

from dataclasses import dataclass
from typing import Literal

TargetScheme = Literal["shared-binary", "native-soft"]


@dataclass(frozen=True)
class ModelInfo:
    backend: str
    name: str
    frame_hz: float
    scheme: TargetScheme
    """shared-binary: 256 logits, one per state. native-soft: 8, one per speaker and bin."""
    window_s: float
    """The most that the model takes at once."""
    context_s: float
    """How much of the previous window each later one hears again."""
    sample_rate: int | None = None
    """The rate of the audio it hears; None if it needs only speech activity."""
    checkpoint: str | None = None
    sha256: str | None = None
    global_step: int | None = None
    """Set for a trained checkpoint file, whose tables go to `step_<8 digits>/`."""
    epoch: int | None = None
