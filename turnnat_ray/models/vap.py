"""Voice Activity Projection (Ekstedt and Skantze): CPC, then a two-channel transformer.

Submodules are named as in the published state dict.
"""

from collections.abc import Collection
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from turnnat_ray.models.base import Batch, FvadModel, Weights
from turnnat_ray.models.cpc import CpcEncoder
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.linear import Linear
from turnnat_ray.timing.labels import N_STATES, bits_of_every_state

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
