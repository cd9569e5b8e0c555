"""Which model scores, and how it is run."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from turnnat_ray.models.info import MimiAttention, Precision
from turnnat_ray.settings import DeviceSettings, Location, Settings

Experiment = Literal["auto", "turnnat-dualturn-fvad256"]


class MimiSettings(Settings):
    """DualTurn's audio encoder, and downloads"""

    mimi_model: Location | None = None
    """A Hugging Face id or a folder; by default the checkpoint's, or kyutai/mimi."""
    mimi_attention: MimiAttention | None = None
    """The last 10 s, or the whole past as in transformers up to 5.2; by default the
    checkpoint's, or window."""
    local_files_only: bool = False
    """Download nothing: weights must be given or already cached."""


class ModelSettings(MimiSettings, DeviceSettings):
    """Model"""

    score_backend: (
        Literal["timing", "official-vap", "official-dualturn", "fvad-checkpoint"] | None
    ) = None
    """The kind of model; by default the checkpoint's, or the built-in timing model."""
    checkpoint: Location | None = None
    """A file of weights."""
    vap_ckpt: Location | None = None
    """VAP_state_dict.pt, for official-vap; by default it is downloaded."""
    model_id: Location | None = None
    """DualTurn's Hugging Face id (as id or id@revision) or folder; by default the published one."""
    experiment: Experiment = "auto"
    """The published checkpoint to expect. How a file is read depends on the file alone."""
    chunk_s: Annotated[float, Field(ge=4)] | None = None
    """The most that the model hears at once; by default 60, or 300 for the timing model."""
    chunk_overlap_s: NonNegativeFloat | None = None
    """How much of that the next window hears again; by default 12, or 24 for the timing model."""
    precision: Precision = "fp32"
    """For models that hear audio. bf16 is faster on most GPUs, and moves scores slightly."""
    batch_size: PositiveInt | None = None
    """Windows per forward pass; by default 16 on a GPU and 1 on a CPU."""

    @model_validator(mode="after")
    def _names_one_model(self) -> Self:
        if self.vap_ckpt and self.checkpoint:
            raise ValueError("give --checkpoint or --vap-ckpt, not both")
        if self.vap_ckpt and self.score_backend not in (None, "official-vap"):
            raise ValueError(f"--vap-ckpt is for official-vap, not {self.score_backend}")
        return self
