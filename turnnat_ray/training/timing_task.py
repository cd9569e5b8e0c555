"""Training the timing model."""

import torch
from torch import Tensor, nn

from turnnat_ray.models.base import Batch
from turnnat_ray.models.timing import TimingModel
from turnnat_ray.training.distributed import DistributedContext
from turnnat_ray.training.stepped import SteppedTask
from turnnat_ray.training.timing_data import ActivityCorpus, Chunks
from turnnat_ray.training.timing_recipe import TimingRecipe


class _Objective(nn.Module):
    def __init__(self, model: TimingModel, own_rows: slice) -> None:
        super().__init__()
        self.model, self._own_rows = model, own_rows

    def forward(self, chunks: Chunks) -> Tensor:
        activity, labels, weights = (part[self._own_rows] for part in chunks)
        logits = self.model(Batch(activity)).flatten(0, 1)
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
        self._timing = TimingModel(recipe.hidden_size)
        objective = _Objective(self._timing, slice(context.rank, None, context.world_size))
        super().__init__(recipe, corpora, context, self._timing, objective)

    def weights_bytes(self, step: int) -> bytes:
        return self._timing.to_safetensors(step)
