"""Choosing between CPUs and GPUs, and keeping a GPU's process free of CPU work."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from turnnat_ray.engine import cluster
from turnnat_ray.engine.cluster import cpu_count, is_private
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.settings import DeviceSettings

# A GPU's actor reserves no CPU, so that the tasks it waits for can never be crowded out by it.
POOLS = {"cpu": Pool(), "cuda": Pool(num_cpus=0, num_gpus=1)}
MAX_TASKS_AHEAD = 8


def gpu_count() -> int:
    """Return the GPUs of the connected cluster, busy or not."""
    import ray

    return int(ray.cluster_resources().get("GPU", 0))


def may_wait(settings: DeviceSettings) -> bool:
    """Tell whether to wait for nodes to join, which a private Ray never gets."""
    return settings.wait_for_nodes and not is_private()


def choose_device(run: Run, settings: DeviceSettings) -> Literal["cpu", "cuda"]:
    """Return where the run's model goes, and note that in its record."""
    if settings.device == "cpu":
        has_gpu = False
    elif run.in_process:
        import torch

        has_gpu, problem = torch.cuda.is_available(), "PyTorch finds no GPU; pass --device cpu"
    else:
        cluster.connect(run.options.address)
        has_gpu = gpu_count() > 0 or (settings.device == "cuda" and may_wait(settings))
        problem = "the cluster has no GPU; pass --device cpu, or --wait-for-nodes if it autoscales"
    if settings.device == "cuda" and not has_gpu:
        raise InputError(f"the device is cuda, but {problem}")
    device: Literal["cpu", "cuda"] = "cuda" if has_gpu else "cpu"
    run.record.device = device
    return device


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


def map_on_cpus(function: Callable[[Any], Any], arguments: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, in CPU tasks that run a few results ahead of the caller."""
    import ray

    task, shared = ray.remote(num_cpus=1)(_call), ray.put(function)
    n_ahead = min(MAX_TASKS_AHEAD, cpu_count())
    running: deque[Any] = deque()
    for argument in arguments:
        running.append(task.remote(shared, argument))
        if len(running) > n_ahead:
            yield ray.get(running.popleft())
    while running:
        yield ray.get(running.popleft())


def decoding_map(run: Run, device: str) -> Callable[..., Iterator[Any]]:
    """Return the `map` with which a model's worker decodes: CPU tasks for a GPU, else itself."""
    return map_on_cpus if device == "cuda" and not run.in_process else map
