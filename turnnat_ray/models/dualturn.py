"""DualTurn: both channels' Mimi features through a causal Qwen2, with a head per signal."""

import json
from collections.abc import Collection
from typing import Self

import torch
from torch import Tensor, nn
from transformers import Qwen2Config, Qwen2Model

from turnnat_ray.models.base import Batch, FvadModel, Weights, speed_up_linears
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.mimi import load_mimi
from turnnat_ray.models.vap import mlp_head
from turnnat_ray.timing.labels import EVENT_TASKS, N_STATES, TASKS


class DualTurn(FvadModel):
    """The DualTurn network. Mimi stays outside it, as it is frozen and in no checkpoint."""

    def __init__(
        self, info: ModelInfo, n_features: int = 512, head_hidden: int = 256, mixes: bool = True
    ) -> None:
        """`mixes` gives each task its own mix of the layers, in place of the last one."""
        super().__init__()
        self.info = info
        # Inputs are embeddings, so the vocabulary's 136 million weights are left out.
        no_tokens = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"))
        values = json.loads(info.qwen_config or "{}") | no_tokens | {"vocab_size": 1}
        config = Qwen2Config(**values)
        # A config could otherwise name a kernel to download.
        config._attn_implementation = "sdpa"
        width = config.hidden_size
        projection = nn.Linear(2 * n_features, width), nn.GELU(), nn.Linear(width, width)
        self.mimi_projection = nn.ModuleDict({"proj": nn.Sequential(*projection)})
        self.qwen = Qwen2Model(config)
        del self.qwen.embed_tokens
        # Its table is not stored, so it must be real even when the rest awaits its weights.
        with torch.device("cpu"):
            self.qwen.rotary_emb = type(self.qwen.rotary_emb)(config)
        speed_up_linears(self.qwen)
        self.task_layer_weights = nn.ParameterDict(
            {task: torch.zeros(config.num_hidden_layers + 1) for task in TASKS if mixes}
        )
        self.fvad_head = nn.Linear(width, 8)
        if info.scheme == "shared-binary":
            self.fvad_head_256 = nn.Linear(width, N_STATES)
        for channel in (0, 1):
            self.add_module(f"vad_head_ch{channel}", nn.Linear(width, 1))
            for task in EVENT_TASKS:
                self.add_module(f"{task}_head_ch{channel}", mlp_head(width, head_hidden, 1))

    @classmethod
    def shaped_like(cls, weights: Weights, info: ModelInfo) -> Self:
        with torch.device("meta"):
            return cls(
                info,
                n_features=weights["mimi_projection.proj.0.weight"].shape[1] // 2,
                head_hidden=len(weights.get("eot_head_ch0.0.bias", ())),
                mixes=all(f"task_layer_weights.{task}" in weights for task in TASKS),
            )

    def heads(self, task: str) -> list[nn.Module]:
        if task != "fvad":
            return [self.get_submodule(f"{task}_head_ch{channel}") for channel in (0, 1)]
        return [self.fvad_head_256 if self.info.scheme == "shared-binary" else self.fvad_head]

    def _features(self, batch: Batch) -> Tensor:
        if batch.features is not None:
            return batch.features
        return load_mimi(self.info.mimi, self.device)(batch.waveform)

    def signals(self, batch: Batch, tasks: Collection[str]) -> dict[str, Tensor]:
        frames = self.mimi_projection["proj"](self._features(batch).transpose(1, 2).flatten(2))
        # Under autocast too, the residual stream stays in float32.
        output = self.qwen(inputs_embeds=frames.float(), output_hidden_states=True, use_cache=False)
        states, logits = torch.stack(output.hidden_states), {}
        for task in tasks:
            mixed = states[-1]
            if self.task_layer_weights:
                mixed = torch.tensordot(self.task_layer_weights[task].softmax(0), states, dims=1)
            logits[task] = torch.cat([head(mixed) for head in self.heads(task)], dim=2)
        return logits
