"""What the small models' training shares: a fixed number of steps under a one-cycle schedule."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor, nn

from turnnat_ray.io import storage
from turnnat_ray.training.curves import Curves
from turnnat_ray.training.distributed import DistributedContext, State
from turnnat_ray.training.loop import HISTORY_FILE, write_progress
from turnnat_ray.training.stepped_recipe import SteppedRecipe


class Corpus(Protocol):
    """A split's data."""

    def batch(self, number: int) -> Any:
        """Draw a global batch from its number alone."""


class SteppedTask(ABC):
    """Writes the latest weights and the history under the recipe's output folder."""

    weights_file: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    """What the objective returns."""

    def __init__(
        self,
        recipe: SteppedRecipe,
        corpora: Mapping[str, Corpus],
        context: DistributedContext,
        model: nn.Module,
        objective: nn.Module,
    ) -> None:
        self._recipe, self._corpora, self._context = recipe, corpora, context
        self.seed, self.grad_clip = recipe.seed, 1.0
        self._model, self.objective = model, objective
        self.optimizer: torch.optim.Optimizer = torch.optim.AdamW(
            model.parameters(), recipe.lr, weight_decay=recipe.weight_decay
        )
        self._schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.optimizer, recipe.lr, recipe.max_steps
        )
        self._history: list[dict[str, Any]] = []
        self._recent: list[Tensor] = []

    @abstractmethod
    def weights_bytes(self, step: int) -> bytes:
        """Return the content of `weights_file`."""

    def batches(self, first_step: int) -> Iterator[Any]:
        return map(self._corpora["train"].batch, range(first_step, self._recipe.max_steps))

    def _means(self, shares: list[Tensor]) -> dict[str, float]:
        means = self._context.total(torch.stack(shares).mean(dim=0))
        return dict(zip(self.metrics, means.tolist(), strict=True))

    def _publish(self, step: int) -> None:
        if self._context.rank:
            return
        folder, last = self._recipe.output_dir, self._history[-1]
        storage.write_bytes(storage.join(folder, self.weights_file), self.weights_bytes(step))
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
