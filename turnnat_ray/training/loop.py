"""The one training loop, what it needs from whatever runs it, and the tasks of small models."""

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol

import torch
from tensorboardX import SummaryWriter
from torch import Tensor, nn

from turnnat_ray.errors import RunError
from turnnat_ray.io import storage
from turnnat_ray.training.recipe import SteppedRecipe

State = dict[str, Any]


class DistributedContext(Protocol):
    """What the training loop needs of the workers around it."""

    rank: int
    world_size: int
    device: torch.device

    def wrap(self, model: nn.Module) -> nn.Module:
        """Return the model, which is on `device`, with gradients averaged over all workers."""

    def total(self, values: Tensor) -> Tensor:
        """Return the sum of a tensor over all workers."""

    def resume(self) -> State | None:
        """Return the state that was last reported, if any."""

    def report(self, state: State) -> None:
        """Save a state to resume from. Every worker calls this equally often."""


CURVES_FOLDER = "tensorboard"


class Curves:
    """Writes TensorBoard curves. Each flush makes a file, as object storage cannot append."""

    def __init__(self, output_dir: str) -> None:
        self._folder = storage.join(output_dir, CURVES_FOLDER)
        self._points: list[tuple[str, float, int, float]] = []

    def add(self, step: int, group: str, values: Mapping[str, Any]) -> None:
        self._points += [
            (f"{group}/{name}", value, step, time.time())
            for name, value in values.items()
            if isinstance(value, float)
        ]

    def flush(self) -> None:
        if not self._points:
            return
        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for point in self._points:
                    writer.add_scalar(*point)
            events = next(Path(scratch).iterdir()).read_bytes()
        name = f"events.out.tfevents.{self._points[-1][2]:010d}"
        storage.write_bytes(storage.join(self._folder, name), events)
        self._points = []


HISTORY_FILE = "artifacts/history.json"
PROGRESS_FILE = "artifacts/progress.json"
TASK_KEY = "course"
"""The key of the task's state. Users' stored resume states have it, so it must not change."""


class TrainingTask(Protocol):
    """What the training loop needs of a model and its data."""

    objective: nn.Module
    """Maps a batch to this worker's share of the global batch's metrics, the loss first."""
    optimizer: torch.optim.Optimizer
    seed: int
    grad_clip: float

    def batches(self, first_step: int) -> Iterator[Any]:
        """Yield the remaining batches, each a function of its step alone."""

    def after_step(self, step: int, shares: Tensor) -> bool:
        """Record, evaluate and publish as due, and say whether to save a state to resume from."""

    def state(self) -> State:
        """Return all that changes during training, but the optimiser."""

    def restore(self, step: int, state: State) -> None: ...


def write_progress(folder: str, step: int, n_steps: int, **figures: float) -> None:
    """Leave a line for the driver to show."""
    shown = "".join(f", {name.replace('_', ' ')} {value:.3f}" for name, value in figures.items())
    storage.write_json(storage.join(folder, PROGRESS_FILE), f"step {step:,} of {n_steps:,}{shown}")


def train(task: TrainingTask, context: DistributedContext) -> None:
    """Run a task's remaining steps on this worker, from the saved state if there is one."""
    step = 0
    if saved := context.resume():
        step = saved["step"]
        task.restore(step, saved[TASK_KEY])
        task.optimizer.load_state_dict(saved["optimizer"])
        del saved
    objective = context.wrap(task.objective)
    trained = [weight for weight in objective.parameters() if weight.requires_grad]
    for batch in task.batches(step):
        # So that dropout after a restart is what it would have been without one.
        torch.manual_seed(storage.seed_from(task.seed, step, context.rank))
        shares = objective(batch)
        task.optimizer.zero_grad()
        # Workers' gradients are averaged, but their shares of the loss add up.
        (shares[0] * context.world_size).backward()
        step += 1
        if not nn.utils.clip_grad_norm_(trained, task.grad_clip or torch.inf).isfinite():
            raise RunError(f"the gradient of step {step} is not finite; try a lower learning rate")
        task.optimizer.step()
        if task.after_step(step, shares.detach()):
            optimizer = task.optimizer.state_dict()
            context.report({"step": step, TASK_KEY: task.state(), "optimizer": optimizer})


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
