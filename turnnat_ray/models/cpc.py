"""VAP's audio encoder: CPC's convolutions and LSTM, then a downsampler to 50 Hz."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Kernel, stride and padding.
CONVOLUTIONS = ((10, 5, 3), (8, 4, 2), (4, 2, 1), (4, 2, 1), (4, 2, 1))
STEP_SAMPLES = 160
NORM_EPS = 1e-5
# On a CPU a block's activations stay in the cache; on a GPU blocks only bound the memory.
CPU_BLOCK_STEPS = 50
GPU_BLOCK_STEPS = 1000


class _ChannelNorm(nn.Module):
    """A layer norm with the unbiased variance, folded into the fused kernel's gain and epsilon."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(1, width, 1))
        self.bias = nn.Parameter(torch.zeros(1, width, 1))

    def forward(self, steps: Tensor) -> Tensor:
        width = steps.shape[-1]
        biased = (width - 1) / width
        gain = self.weight.view(-1) * biased**0.5
        return functional.layer_norm(steps, [width], gain, self.bias.view(-1), NORM_EPS * biased)


def _as_2d(convolution: nn.Conv1d) -> Tensor:
    return convolution.weight[:, :, None].contiguous(memory_format=torch.channels_last)


def _convolve(steps: Tensor, convolution: nn.Conv1d, weight: Tensor) -> Tensor:
    """Convolve [rows, steps, width] without transposing it, which only 2-D kernels can."""
    stride, padding = (1, convolution.stride[0]), (0, int(convolution.padding[0]))
    planes = steps[:, None].permute(0, 3, 1, 2)
    return functional.conv2d(planes, weight, convolution.bias, stride, padding)[:, :, 0].mT


class _Convolutions(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self._layers = []
        for number, shape in enumerate(CONVOLUTIONS):
            convolution = nn.Conv1d(width if number else 1, width, *shape)
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"batchNorm{number}", norm := _ChannelNorm(width))
            self._layers.append((convolution, norm))

    def _block(self, samples: Tensor, weights: list[Tensor]) -> Tensor:
        # With one input channel the first convolution is a product with its patches.
        (first, norm), (kernel, stride, padding) = self._layers[0], CONVOLUTIONS[0]
        patches = functional.pad(samples, (padding, padding)).unfold(1, kernel, stride)
        steps = norm(functional.linear(patches, first.weight[:, 0], first.bias)).relu_()
        for (convolution, norm), weight in zip(self._layers[1:], weights, strict=True):
            steps = norm(_convolve(steps, convolution, weight)).relu_()
        return steps

    def forward(self, samples: Tensor) -> Tensor:
        """Map [rows, samples] to [rows, steps at 100 Hz, width]."""
        weights = [_as_2d(convolution) for convolution, _ in self._layers[1:]]
        n_steps = (samples.shape[1] + 1) // STEP_SAMPLES
        size, n_rows = (CPU_BLOCK_STEPS, 2) if samples.is_cpu else (GPU_BLOCK_STEPS, len(samples))

        def block(rows: Tensor, start: int) -> Tensor:
            # A step hears under one step to either side, so one more on each hides the cuts.
            first = max(0, start - 1)
            heard = rows[:, first * STEP_SAMPLES : (start + size + 1) * STEP_SAMPLES]
            return self._block(heard, weights)[:, start - first :][:, :size]

        return torch.cat(
            [
                torch.cat([block(rows, start) for start in range(0, n_steps, size)], dim=1)
                for rows in samples.split(n_rows)
            ]
        )


class CpcEncoder(nn.Module):
    """Submodules are named as in the published state dict."""

    def __init__(self, width: int) -> None:
        super().__init__()
        recurrent = nn.ModuleDict({"baseNet": nn.LSTM(width, width, batch_first=True)})
        self.encoder = nn.ModuleDict({"gEncoder": _Convolutions(width), "gAR": recurrent})
        self.downsample = nn.ModuleDict(
            {"1": nn.Conv1d(width, width, 5, 2), "2": nn.ModuleDict({"ln": nn.LayerNorm(width)})}
        )

    def forward(self, samples: Tensor) -> Tensor:
        """Map [rows, samples] at 16 kHz to [rows, frames at 50 Hz, width]."""
        part = self.get_submodule
        steps = part("encoder.gEncoder")(samples)
        # Autocast would run cuDNN's LSTM in float16 even when bfloat16 was asked for.
        with torch.autocast(samples.device.type, enabled=False):
            steps, _ = part("encoder.gAR.baseNet")(steps.float())
        frames = part("downsample.1")(functional.pad(steps.mT, (4, 0))).mT
        return functional.gelu(part("downsample.2.ln")(frames))
