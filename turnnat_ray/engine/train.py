"""Running a training loop on Ray Train's workers."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from turnnat_ray import storage
from turnnat_ray.engine.cluster import connect, cpu_count
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.training.harness import Harness, State

STATE_FILE = "state.pt"
MAX_FAILURES = 3


class _RayHarness:
    def __init__(self) -> None:
        import ray.train

        context = ray.train.get_context()
        self.rank: int = context.get_world_rank()
        self.world_size: int = context.get_world_size()

    def wrap(self, model: nn.Module) -> nn.Module:
        import ray.train.torch

        wrapped: nn.Module = ray.train.torch.prepare_model(model)
        return wrapped

    def total(self, values: Tensor) -> Tensor:
        total = values.clone()
        torch.distributed.all_reduce(total)
        return total

    def resume(self) -> State | None:
        import ray.train

        if (checkpoint := ray.train.get_checkpoint()) is None:
            return None
        with checkpoint.as_directory() as folder:
            state: State = torch.load(
                Path(folder, STATE_FILE), map_location="cpu", weights_only=True
            )
        return state

    def report(self, metrics: dict[str, Any], state: State) -> None:
        import ray.train

        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if self.rank == 0:
                torch.save(state, Path(folder, STATE_FILE))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report(metrics, checkpoint=checkpoint)


def fit(run: Run, loop: Callable[[Harness], None], fingerprint: str, n_workers: int) -> None:
    """Run `loop` on each worker. A run with the same fingerprint resumes the earlier one."""
    connect(run.options.address)
    import ray.train
    import ray.train.torch

    if n_workers > cpu_count():
        raise InputError(
            f"{n_workers} workers need as many CPUs, and the cluster has {cpu_count()}"
        )
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    trainer = ray.train.torch.TorchTrainer(
        lambda: loop(_RayHarness()),
        scaling_config=ray.train.ScalingConfig(num_workers=n_workers),
        run_config=ray.train.RunConfig(
            name=fingerprint,
            storage_path=storage.join(run.folder, "resume"),
            failure_config=ray.train.FailureConfig(max_failures=MAX_FAILURES),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    try:
        trainer.fit()
    except ray.train.TrainingFailedError as error:
        for cause in getattr(error, "worker_failures", {}).values():
            if isinstance(cause, TurnNatError):
                raise cause from None
        raise RunError(f"training failed: {error}") from error
