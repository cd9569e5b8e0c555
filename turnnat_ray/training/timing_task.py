"""Training the timing model: a fixed number of steps under a one-cycle schedule."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from turnnat_ray.io import storage
from turnnat_ray.models.base import Batch
from turnnat_ray.models.timing import TimingModel
from turnnat_ray.training.curves import Curves
from turnnat_ray.training.distributed import DistributedContext, State
from turnnat_ray.training.loop import HISTORY_FILE, write_progress
from turnnat_ray.training.timing_data import ActivityCorpus, Chunks
from turnnat_ray.training.timing_recipe import TimingRecipe

WEIGHTS_FILE = "checkpoints/timing.safetensors"
METRICS = ("loss", "fvad_nll", "acc")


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


class TimingTask:
    """Writes the latest weights and the history under the recipe's output folder."""

    def __init__(
        self, recipe: TimingRecipe, corpora: dict[str, ActivityCorpus], context: DistributedContext
    ) -> None:
        self._recipe, self._corpora, self._context = recipe, corpora, context
        self.seed, self.grad_clip = recipe.seed, 1.0
        torch.manual_seed(recipe.seed)
        self._model = TimingModel(recipe.hidden_size)
        own_rows = slice(context.rank, None, context.world_size)
        self.objective: nn.Module = _Objective(self._model, own_rows)
        self.optimizer: torch.optim.Optimizer = torch.optim.AdamW(
            self._model.parameters(), recipe.lr, weight_decay=recipe.weight_decay
        )
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, recipe.lr, recipe.max_steps
        )
        self._history: list[dict[str, Any]] = []
        self._recent: list[Tensor] = []

    def batches(self, first_step: int) -> Iterator[Chunks]:
        return map(self._corpora["train"].batch, range(first_step, self._recipe.max_steps))

    def _means(self, shares: list[Tensor]) -> dict[str, float]:
        means = self._context.total(torch.stack(shares).mean(dim=0))
        return dict(zip(METRICS, means.tolist(), strict=True))

    def _publish(self, step: int) -> None:
        if self._context.rank:
            return
        folder, last = self._recipe.output_dir, self._history[-1]
        storage.write_bytes(storage.join(folder, WEIGHTS_FILE), self._model.to_safetensors(step))
        storage.write_json(storage.join(folder, HISTORY_FILE), self._history)
        curves = Curves(folder)
        for split in ("train", "val"):
            curves.add(step, split, last[split])
        curves.flush()
        write_progress(folder, step, self._recipe.max_steps, validation_loss=last["val"]["loss"])

    @torch.no_grad()
    def after_step(self, step: int, shares: Tensor) -> bool:
        self._schedule.step()
        self._recent.append(shares)
        if step % self._recipe.eval_every_steps and step < self._recipe.max_steps:
            return False
        batches = map(self._corpora["val"].batch, range(self._recipe.val_batches))
        val = self._means([self.objective(batch) for batch in batches])
        self._history.append({"global_step": step, "train": self._means(self._recent), "val": val})
        self._recent = []
        self._publish(step)
        return True

    def state(self) -> State:
        weights, schedule = self._model.state_dict(), self._schedule.state_dict()
        return {"weights": weights, "schedule": schedule, "history": self._history}

    def restore(self, step: int, state: State) -> None:
        self._model.load_state_dict(state["weights"])
        self._schedule.load_state_dict(state["schedule"])
        self._history = state["history"]
        self._publish(step)
