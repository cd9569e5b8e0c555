"""Running our models inside someone else's training loop."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_guest_of_torch() -> Iterator[None]:
    """Leave the caller's random numbers as they were, and keep its autocast off our models."""
    import torch

    with (
        torch.random.fork_rng(devices=()),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.device("cpu"),
    ):
        yield
