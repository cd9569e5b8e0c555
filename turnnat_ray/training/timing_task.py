"""Training the timing model."""

import json

import safetensors.torch
import torch
from torch import Tensor, nn

from turnnat_ray.models.timing import N_FEATURES, features
from turnnat_ray.models.timing_info import TIMING_FORMAT
from turnnat_ray.timing.labels import N_STATES
from turnnat_ray.training.distributed import DistributedContext
from turnnat_ray.training.stepped import SteppedTask
from turnnat_ray.training.timing_data import ActivityCorpus, Chunks
from turnnat_ray.training.timing_recipe import TimingRecipe


class TimingNetwork(nn.Module):
    """The timing model's weights while they learn. `TimingModel` runs the file that it writes."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(N_FEATURES, hidden_size, batch_first=True)
        self.head = nn.Linear(hidden_size, N_STATES)

    def forward(self, activity: Tensor) -> Tensor:
        """Map [clips, 2, T] activity to [clips, ceil(T/4), 256] logits."""
        hidden, _ = self.lstm(
            torch.from_numpy(features(activity.cpu().numpy())).to(activity.device)
        )
        return self.head(hidden)

    def to_safetensors(self, global_step: int) -> bytes:
        # One key, because safetensors writes several in random order and hashes would differ.
        about = json.dumps({"format": TIMING_FORMAT, "global_step": global_step})
        return safetensors.torch.save(self.state_dict(), {"turnnat": about})


class _Objective(nn.Module):
    def __init__(self, model: TimingNetwork, own_rows: slice) -> None:
        super().__init__()
        self.model, self._own_rows = model, own_rows

    def forward(self, chunks: Chunks) -> Tensor:
        activity, labels, weights = (part[self._own_rows] for part in chunks)
        logits = self.model(activity).flatten(0, 1)
        nll = nn.functional.cross_entropy(logits, labels.flatten(), reduction="none")
        n_right = (logits.argmax(dim=1) == labels.flatten()).sum()
        n_frames = chunks.labels.numel()
        loss = (nll * weights.flatten()).sum() / chunks.weights.sum()
        return torch.stack([loss, nll.sum() / n_frames, n_right / n_frames])


class TimingTask(SteppedTask):
    """Learns the next two seconds of activity from chunks of it."""

    weights_file = "checkpoints/timing.safetensors"
    metrics = ("loss", "fvad_nll", "acc")

    def __init__(
        self, recipe: TimingRecipe, corpora: dict[str, ActivityCorpus], context: DistributedContext
    ) -> None:
        torch.manual_seed(recipe.seed)
        self._timing = TimingNetwork(recipe.hidden_size)
        objective = _Objective(self._timing, slice(context.rank, None, context.world_size))
        super().__init__(recipe, corpora, context, self._timing, objective)

    def weights_bytes(self, step: int) -> bytes:
        return self._timing.to_safetensors(step)
