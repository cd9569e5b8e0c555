"""Running a training loop on Ray Train's workers."""

import logging
import signal
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from turnnat_ray.engine import cluster
from turnnat_ray.engine.cluster import cpu_count, is_private
from turnnat_ray.engine.devices import choose_device, gpu_count, may_wait
from turnnat_ray.engine.ray_compat import trainer_without_dashboard
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.io import buckets, storage
from turnnat_ray.settings import DeviceSettings

log = logging.getLogger(__name__)

STATE_FILE = "state.pt"
MAX_FAILURES = 3


class TrainWorkers(NamedTuple):
    """How many processes train, and on which kind of device."""

    n_workers: int
    device: str


class RayTrainContext:
    """A training loop's link to the other workers, and to the state that it resumes from."""

    def __init__(self, device: str) -> None:
        import ray.train
        import ray.train.torch

        context = ray.train.get_context()
        self.rank: int = context.get_world_rank()
        self.world_size: int = context.get_world_size()
        self.device = ray.train.torch.get_device() if device == "cuda" else torch.device("cpu")

    def wrap(self, model: nn.Module) -> nn.Module:
        import ray.train.torch

        wrapped: nn.Module = ray.train.torch.prepare_model(model, move_to_device=self.device)
        return wrapped

    def total(self, values: Tensor) -> Tensor:
        total = values.to(self.device, copy=True)
        torch.distributed.all_reduce(total)
        return total.to(values.device)

    def resume(self) -> dict[str, Any] | None:
        import ray.train

        if (checkpoint := ray.train.get_checkpoint()) is None:
            return None
        with checkpoint.as_directory() as folder:
            state: dict[str, Any] = torch.load(
                Path(folder, STATE_FILE), map_location="cpu", weights_only=True
            )
        return state

    def report(self, state: dict[str, Any]) -> None:
        import ray.train

        with tempfile.TemporaryDirectory() as folder:
            checkpoint = None
            if self.rank == 0:
                torch.save(state, Path(folder, STATE_FILE))
                checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report({"step": state["step"]}, checkpoint=checkpoint)


def require_shareable(batch_size: int, n_workers: int | None) -> None:
    """Raise if a batch would leave a worker without an example."""
    if (n_workers or 1) > batch_size:
        raise InputError(
            f"a batch of {batch_size} cannot be shared by {n_workers} workers; "
            "the recipe's batch size is for all of them together"
        )


def plan_workers(run: Run, settings: DeviceSettings, batch_size: int) -> TrainWorkers:
    """Return `--workers` workers, else one per GPU or a single CPU. Raise if they cannot run."""
    require_shareable(batch_size, run.options.workers)
    cluster.connect(run.options.address)
    device = choose_device(run, settings)
    unit, n_present = ("GPU", gpu_count()) if device == "cuda" else ("CPU", cpu_count())
    n_workers = run.options.workers or (max(1, min(n_present, batch_size)) if unit == "GPU" else 1)
    if n_workers > n_present:
        problem = f"{n_workers} worker(s) need as many {unit}s, and the cluster has {n_present}"
        if not may_wait(settings):
            raise InputError(f"{problem}; lower --workers, or --wait-for-nodes if it autoscales")
        log.info("%s; training waits for more", problem)
    run.record.training_workers = n_workers
    return TrainWorkers(n_workers, device)


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ray Train answers Ctrl-C by stopping its workers and exiting, and leaves its handler on."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit:
        raise KeyboardInterrupt from None
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def fit(
    run: Run,
    loop: Callable[[RayTrainContext], None],
    fingerprint: str,
    workers: TrainWorkers,
    environment: Mapping[str, Any] | None = None,
) -> None:
    """Run `loop` on each worker. A run with the same fingerprint resumes the earlier one."""
    import ray.train
    from ray.train.torch import TorchTrainer

    from turnnat_ray.engine import rendezvous

    log.info("Training on %d %s worker(s)", workers.n_workers, workers.device)
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    resume = run.path("resume")
    filesystem, path = buckets.for_arrow(resume) if storage.is_uri(resume) else (None, resume)
    # Ray gives each worker its GPU through that variable.
    variables = {k: str(v) for k, v in (environment or {}).items() if k != "CUDA_VISIBLE_DEVICES"}
    trainer = (trainer_without_dashboard() if is_private() else TorchTrainer)(
        lambda: loop(RayTrainContext(workers.device)),
        torch_config=rendezvous.on_this_machine(workers.device) if is_private() else None,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers.n_workers, use_gpu=workers.device == "cuda"
        ),
        # The type checker sees the RunConfig of Ray Train's first version.
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]
            name=fingerprint,
            storage_path=path,
            storage_filesystem=filesystem,
            worker_runtime_env={"env_vars": variables} if variables else None,
            failure_config=ray.train.FailureConfig(max_failures=MAX_FAILURES),
            checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
        ),
    )
    try:
        with _interruptible():
            trainer.fit()
    except ray.train.TrainingFailedError as error:
        for cause in getattr(error, "worker_failures", {}).values():
            if isinstance(cause, TurnNatError):
                raise cause from None
        raise RunError(f"training failed: {error}") from error
