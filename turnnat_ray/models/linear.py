"""A linear layer that is as fast on every make of CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Below this, repacking the weights costs more than the faster kernel saves.
MIN_ROWS = 64


class Linear(nn.Linear):
    """PyTorch sends products to MKL, which runs at half speed on CPUs that are not Intel's.

    It sends convolutions to oneDNN, which does not, so a large product is posed as one.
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
