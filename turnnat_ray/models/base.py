"""The one interface through which scoring and training see a model that hears audio."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnnat_ray.models.info import ModelInfo, Precision

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    """Clips padded at the end, which a causal model's earlier frames never see."""

    activity: Tensor
    """Boolean [clips, 2, frames] at 50 Hz."""
    waveform: Tensor | None = None
    """[clips, 2, samples] at the model's `sample_rate`, if it has one."""
    features: Tensor | None = None
    """Mimi's [clips, 2, frames, 512], which DualTurn takes in place of the waveform."""

    def to(self, device: torch.device) -> "Batch":
        def moved(tensor: Tensor | None) -> Tensor | None:
            return None if tensor is None else tensor.to(device, non_blocking=True)

        return Batch(self.activity.to(device), moved(self.waveform), moved(self.features))


def computing_in(precision: Precision, device: torch.device) -> torch.autocast:
    """Return a context in which a model computes in bfloat16, if `precision` asks for it."""
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


class FvadModel(nn.Module):
    """A causal model of both speakers' future voice activity."""

    info: ModelInfo

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, batch: Batch) -> Tensor:
        """Return logits [clips, model frames, 256 or 8]."""
        return self.signals(batch, ["fvad"])["fvad"]

    def signals(self, batch: Batch, tasks: Collection[str]) -> dict[str, Tensor]:
        """Return logits by task: fvad as in `forward`, any other as [clips, model frames, 2]."""
        raise NotImplementedError

    @torch.inference_mode()
    def predict(self, batch: Batch) -> Tensor:
        """Return float32 logits on the CPU, computed on the model's device at its precision."""
        with computing_in(self.info.precision, self.device):
            return self(batch.to(self.device)).float().cpu()


# Below this, repacking the weights costs more than the faster kernel saves.
MIN_ROWS = 64


class Linear(nn.Linear):
    """A linear layer that runs a large product as a convolution.

    PyTorch sends products to MKL, which runs at half speed on CPUs that are not Intel's. It sends
    convolutions to oneDNN, which does not.
    """

    def forward(self, input: Tensor) -> Tensor:
        n_rows = input.numel() // self.in_features
        if not (input.is_cpu and torch.backends.mkl.is_available()) or n_rows < MIN_ROWS:
            return super().forward(input)
        planes = input.reshape(1, 1, n_rows, -1).permute(0, 3, 1, 2)
        # On one thread, PyTorch keeps a 1x1 kernel from oneDNN unless it is strided or dilated.
        product = functional.conv2d(planes, self.weight[..., None, None], self.bias, stride=(2, 1))
        return product.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)


def speed_up_linears(model: nn.Module) -> None:
    """Turn a model's plain linear layers into `Linear`, in place."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
