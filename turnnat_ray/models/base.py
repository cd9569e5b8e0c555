"""The one interface through which scoring and training see a model."""

from dataclasses import dataclass

from torch import Tensor, nn

from turnnat_ray.models.info import ModelInfo


@dataclass(frozen=True)
class Batch:
    """Clips padded at the end, which a causal model's earlier frames never see."""

    activity: Tensor
    """Boolean [clips, 2, frames] at 50 Hz."""
    waveform: Tensor | None = None
    """[clips, 2, samples] at the model's `sample_rate`, if it has one."""


class FvadModel(nn.Module):
    """A causal model of both speakers' future voice activity."""

    info: ModelInfo

    def forward(self, batch: Batch) -> Tensor:
        """Return logits [clips, model frames, 256 or 8]."""
        raise NotImplementedError
