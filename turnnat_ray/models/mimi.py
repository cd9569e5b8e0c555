"""Kyutai's Mimi as DualTurn uses it: frozen, one channel at a time, without the quantiser."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from transformers import MimiModel
from transformers.utils import logging as transformers_logging

from turnnat_ray.errors import InputError
from turnnat_ray.io.downloads import CONFIG_FILE, WEIGHTS_FILE, in_repository, local_file
from turnnat_ray.io.storage import parent
from turnnat_ray.models.base import speed_up_linears
from turnnat_ray.models.info import MimiInfo

STEP_SAMPLES = 960
# The causal convolutions hear under four steps of the past, so blocks with that much are exact.
PAST_STEPS = 4
CPU_BLOCK_STEPS = 50
GPU_BLOCK_STEPS = 125
WHOLE_PAST_STEPS = 1 << 30


def _keep_sizes_on_cpu(model: nn.Module) -> None:
    """Each convolution holds its sizes in buffers, and would wait for a GPU to hand them back."""
    for module in model.modules():
        for name, buffer in list(module.named_buffers(recurse=False)):
            if buffer.ndim == 0:
                delattr(module, name)
                setattr(module, name, buffer.clone())


class Mimi(nn.Module):
    """The Mimi codec's encoder, whose features DualTurn reads."""

    def __init__(self, info: MimiInfo) -> None:
        super().__init__()
        for name in (CONFIG_FILE, WEIGHTS_FILE):
            folder = parent(local_file(in_repository(info.source, name), info.local_files_only))
        transformers_logging.disable_progress_bar()
        result: Any = MimiModel.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            # A config could otherwise name a kernel to download.
            attn_implementation="sdpa",
            output_loading_info=True,
        )
        whole, loaded = result
        if missing := loaded["missing_keys"]:
            raise InputError(f"{info.source} is not a whole Mimi: it lacks {min(missing)}")
        self.convolutions = whole.encoder.encoder_seanet
        self.transformer = whole.encoder.encoder_transformer
        self.downsample = whole.encoder.downsample
        if info.attention == "full":
            self.transformer.config.sliding_window = WHOLE_PAST_STEPS
        _keep_sizes_on_cpu(self)
        speed_up_linears(self.requires_grad_(False).eval())

    def _steps(self, rows: Tensor) -> Tensor:
        size = CPU_BLOCK_STEPS if rows.is_cpu else GPU_BLOCK_STEPS
        blocks = []
        for start in range(0, -(-rows.shape[1] // STEP_SAMPLES), size):
            first = max(0, start - PAST_STEPS)
            heard = rows[:, None, first * STEP_SAMPLES : (start + size) * STEP_SAMPLES]
            blocks.append(self.convolutions(heard)[:, :, start - first :])
        return torch.cat(blocks, dim=2)

    @torch.no_grad()
    def forward(self, waveform: Tensor) -> Tensor:
        """Map [clips, 2, samples] at 24 kHz to [clips, 2, frames at 12.5 Hz, 512]."""
        rows = waveform.flatten(0, 1)
        steps = torch.cat([self._steps(some) for some in rows.split(1 if rows.is_cpu else 32)])
        attended = self.transformer(steps.mT, use_cache=False).last_hidden_state
        return self.downsample(attended.mT).mT.unflatten(0, (-1, 2))


@lru_cache(maxsize=1)
def load_mimi(info: MimiInfo, device: torch.device) -> Mimi:
    """Return the encoder on a device, fit for both scoring and training."""
    # Scoring may be the first to ask, and training cannot use what inference mode made.
    with torch.inference_mode(False):
        return Mimi(info).to(device)
