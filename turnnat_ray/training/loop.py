"""The one training loop. A task says what is learned, from what, and when to take stock."""

from collections.abc import Iterator
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from turnnat_ray.errors import RunError
from turnnat_ray.io import storage
from turnnat_ray.training.distributed import DistributedContext, State

HISTORY_FILE = "artifacts/history.json"
PROGRESS_FILE = "artifacts/progress.json"
TASK_KEY = "course"
"""As in the resume states that users have stored."""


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
