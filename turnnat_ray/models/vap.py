"""Voice Activity Projection (Ekstedt and Skantze): a CPC encoder and a two-channel transformer.

Submodules are named as in the published state dict.
"""

from collections.abc import Collection
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnnat_ray.models.base import Batch, FvadModel, Linear, Weights
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.timing.labels import N_STATES, bits_of_every_state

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
    """The contrastive predictive coding encoder, named as in the published state dict."""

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


SLOPES = (1 / 4, 1 / 16, 1 / 64, 1 / 256)
DROPOUT = 0.1
QUERY_BLOCK = 128


def mlp_head(width: int, hidden: int, n_outputs: int, dropout: float = DROPOUT) -> nn.Module:
    """Return a head with one hidden layer, or a linear one if `hidden` is 0."""
    if not hidden:
        return nn.Linear(width, n_outputs)
    return nn.Sequential(
        nn.Linear(width, hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, n_outputs)
    )


class _Attention(nn.Module):
    """Causal attention whose scores fall with distance (ALiBi)."""

    m: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("m", torch.tensor(SLOPES))
        self.query, self.key, self.value, self.proj = (
            Linear(width, width, bias=False) for _ in range(4)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, frames: Tensor, source: Tensor) -> Tensor:
        query, key, value = (
            projected.unflatten(2, (len(SLOPES), -1)).transpose(1, 2)
            for projected in (self.query(frames), self.key(source), self.value(source))
        )
        # Blocks of queries skip the masked half of the scores. The bias depends on distance
        # alone, so the last block's, cut from the left, serves all of them.
        n_frames = frames.shape[1]
        last_start = (n_frames - 1) // QUERY_BLOCK * QUERY_BLOCK
        positions = torch.arange(last_start + QUERY_BLOCK, device=frames.device)
        distance = positions[last_start:, None] - positions
        bias = (-self.m[None, :, None, None] * distance).to(query.dtype)
        bias[..., last_start:].masked_fill_(distance[:, last_start:] < 0, -torch.inf)
        blocks = []
        for start in range(0, n_frames, QUERY_BLOCK):
            stop = min(n_frames, start + QUERY_BLOCK)
            block = functional.scaled_dot_product_attention(
                query[:, :, start:stop],
                key[:, :, :stop],
                value[:, :, :stop],
                bias[:, :, : stop - start, last_start - start :][..., :stop],
                dropout_p=self.dropout.p if self.training else 0,
                scale=frames.shape[2] ** -0.5,
            )
            blocks.append(block.transpose(1, 2))
        return self.dropout(self.proj(torch.cat(blocks, dim=1).flatten(2)))


class _Layer(nn.Module):
    def __init__(self, width: int, hears_partner: bool) -> None:
        super().__init__()
        self.hears_partner = hears_partner
        self.ln_self_attn, self.mha = nn.LayerNorm(width), _Attention(width)
        if hears_partner:
            self.ln_src_attn, self.mha_cross = nn.LayerNorm(width), _Attention(width)
        self.ln_ffnetwork = nn.LayerNorm(width)
        self.ffnetwork = nn.Sequential(
            Linear(width, 3 * width, bias=False),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            Linear(3 * width, width, bias=False),
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, rows: Tensor) -> Tensor:
        """`rows` is [clips·2, frames, width], with a clip's channels next to each other."""
        normed = self.ln_self_attn(rows)
        frames = rows + self.dropout(self.mha(normed, normed))
        if self.hears_partner:
            partner = rows.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)
            frames = frames + self.dropout(self.mha_cross(self.ln_src_attn(frames), partner))
        return frames + self.dropout(self.ffnetwork(self.ln_ffnetwork(frames)))


class _Combinator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.h0_a, self.h0_b = (Linear(width, width, bias=False) for _ in range(2))
        self.ln = nn.LayerNorm(width)

    def forward(self, towers: Tensor) -> Tensor:
        first, second = self.ln(self.h0_a(towers[:, 0])), self.ln(self.h0_b(towers[:, 1]))
        return functional.gelu(first) + functional.gelu(second)


class Vap(FvadModel):
    """Voice Activity Projection: a CPC encoder, then attention within and across channels."""

    def __init__(
        self, info: ModelInfo, width: int = 256, n_cross_layers: int = 3, head_hidden: int = 0
    ) -> None:
        super().__init__()
        self.info = info
        self.encoder = CpcEncoder(width)
        own = {"layers": nn.Sequential(_Layer(width, hears_partner=False))}
        cross = {
            "layers": nn.Sequential(*(_Layer(width, True) for _ in range(n_cross_layers))),
            "combinator": _Combinator(width),
        }
        self.transformer = nn.ModuleDict(
            {"ar_channel": nn.ModuleDict(own), "ar": nn.ModuleDict(cross)}
        )
        self.va_classifier = nn.Linear(width, 1)
        self.vap_head = mlp_head(width, head_hidden, N_STATES)
        # Unused, but part of every VAP file.
        table = nn.Module()
        table.register_buffer("weight", torch.from_numpy(bits_of_every_state()))
        self.objective = nn.ModuleDict({"codebook": nn.ModuleDict({"emb": table})})

    @classmethod
    def shaped_like(cls, weights: Weights, info: ModelInfo) -> Self:
        layers = {key.split(".")[3] for key in weights if key.startswith("transformer.ar.layers.")}
        width = len(weights["encoder.encoder.gEncoder.conv0.weight"])
        return cls(info, width, len(layers), len(weights.get("vap_head.0.bias", ())))

    def signals(self, batch: Batch, tasks: Collection[str]) -> dict[str, Tensor]:
        assert batch.waveform is not None
        part = self.transformer.get_submodule
        rows = self.encoder(batch.waveform.flatten(0, 1))
        towers = part("ar.layers")(part("ar_channel.layers")(rows)).unflatten(0, (-1, 2))
        logits = {"fvad": self.vap_head(part("ar.combinator")(towers))}
        if "vad" in tasks:
            logits["vad"] = self.va_classifier(towers)[..., 0].mT
        return logits
