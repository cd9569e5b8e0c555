"""The built-in model: a small LSTM that sees only who is speaking."""

import json
from typing import Self

import safetensors.torch
import torch
from torch import Tensor, nn

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.base import Batch, FvadModel
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.timing_info import TIMING_FORMAT, TIMING_INFO
from turnnat_ray.timing.labels import N_STATES, frame_stride

STRIDE = frame_stride(TIMING_INFO.frame_hz)
N_FEATURES = 2 * (STRIDE + 1)
# Training chunks hold no longer run, so the model must never be shown one.
MAX_RUN_FRAMES = 1000


def features(activity: Tensor) -> Tensor:
    """Map [clips, 2, T] activity to [clips, ceil(T/4), 10].

    Per channel: the frame's four activity values, and the log of the current run's length.
    """
    padded = nn.functional.pad(activity.float(), (0, -activity.shape[2] % STRIDE))
    index = torch.arange(padded.shape[2], device=padded.device)
    changed = padded != padded.roll(1, dims=2)
    run_frames = index - (index * changed).cummax(dim=2).values + 1
    log_run = run_frames[..., STRIDE - 1 :: STRIDE, None].clamp(max=MAX_RUN_FRAMES).log() / 3 - 1
    per_channel = torch.cat([2 * padded.unflatten(2, (-1, STRIDE)) - 1, log_run], dim=3)
    return per_channel.transpose(1, 2).flatten(2)


class TimingModel(FvadModel):
    """An LSTM that predicts future voice activity from past activity alone."""

    def __init__(self, hidden_size: int = 128, info: ModelInfo = TIMING_INFO) -> None:
        super().__init__()
        self.info = info
        self.lstm = nn.LSTM(N_FEATURES, hidden_size, batch_first=True)
        self.head = nn.Linear(hidden_size, N_STATES)

    def forward(self, batch: Batch) -> Tensor:
        hidden, _ = self.lstm(features(batch.activity))
        logits: Tensor = self.head(hidden)
        return logits

    def to_safetensors(self, global_step: int) -> bytes:
        # One key, because safetensors writes several in random order and hashes would differ.
        about = json.dumps({"format": TIMING_FORMAT, "global_step": global_step})
        return safetensors.torch.save(self.state_dict(), {"turnnat": about})

    @classmethod
    def load(cls, location: str, info: ModelInfo) -> Self:
        try:
            weights = safetensors.torch.load(storage.read_bytes(location))
            model = cls(weights["head.weight"].shape[1], info)
            model.load_state_dict(weights)
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{location} is not a whole timing model: {error}") from None
        return model.eval()
