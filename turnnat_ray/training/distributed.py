"""What a training loop needs from whatever runs it."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn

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
