"""Choosing between CPUs and GPUs, and keeping a GPU's process free of CPU work."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

from turnnat_ray.engine import cluster
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.ray_compat import object_bytes
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.settings import DeviceSettings

log = logging.getLogger(__name__)

# A GPU's actor reserves no CPU, so that the tasks it waits for can never be crowded out by it.
POOLS = {"cpu": Pool(), "cuda": Pool(num_cpus=0, num_gpus=1)}
MAX_TASKS_AHEAD = 8
# Ray writes objects to disk once its store is 80% full.
USABLE_STORE_SHARE = 0.75
# The caller still holds one result while it takes the next.
N_RESULTS_HELD = 2


def gpu_count() -> int:
    """Return the GPUs of the connected cluster, busy or not."""
    return int(cluster.total_resources().get("GPU", 0))


def may_wait(settings: DeviceSettings) -> bool:
    """Tell whether to wait for nodes to join, which a private Ray never gets."""
    return settings.wait_for_nodes and not cluster.is_private()


def _why_no_cuda() -> str | None:
    import torch

    if torch.cuda.is_available():
        return None
    if torch.version.cuda:
        return f"PyTorch finds no GPU, or no driver that runs CUDA {torch.version.cuda}"
    return f"PyTorch {torch.__version__} is built without CUDA"


def _why_nodes_lack_cuda() -> str | None:
    """Ray also calls Apple's and Intel's chips GPUs, and counts cards that PyTorch cannot use."""
    import ray
    from ray.exceptions import RayError

    names = {
        cluster.on_node(node_id, _why_no_cuda): node["NodeManagerHostname"]
        for node_id, node in cluster.live_nodes().items()
        if node["Resources"].get("GPU")
    }
    for reference, name in names.items():
        with suppress(RayError):  # A node that has just been lost is the scheduler's concern.
            if reason := ray.get(reference):
                return f"Ray counts a GPU on {name}, where {reason}"
    return None


def _why_no_gpu(run: Run, settings: DeviceSettings) -> str | None:
    if run.in_process:
        return _why_no_cuda()
    cluster.connect(run.options.address)
    if gpu_count():
        if (reason := _why_nodes_lack_cuda()) and settings.device == "auto":
            log.info("Using CPUs: %s", reason)
        return reason
    if may_wait(settings):
        if settings.device == "cuda":
            return None
        log.warning("Using CPUs, as the cluster has no GPU yet; --device cuda waits for one")
    return "the cluster has no GPU (--wait-for-nodes waits for one, if it autoscales)"


def _device(
    settings: DeviceSettings, why_no_gpu: Callable[[], str | None]
) -> Literal["cpu", "cuda"]:
    problem = None if settings.device == "cpu" else why_no_gpu()
    if problem and settings.device == "cuda":
        raise InputError(f"the device is cuda, but {problem}; --device cpu needs none")
    return "cpu" if problem or settings.device == "cpu" else "cuda"


def local_device(settings: DeviceSettings) -> Literal["cpu", "cuda"]:
    """Return where models go that run in this process."""
    return _device(settings, _why_no_cuda)


def choose_device(run: Run, settings: DeviceSettings) -> Literal["cpu", "cuda"]:
    """Return where the run's models go, and note that in its record."""
    if run.record.device is None:
        run.record.device = _device(settings, lambda: _why_no_gpu(run, settings))
    return "cuda" if run.record.device == "cuda" else "cpu"


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


def map_on_cpus(function: Callable[[Any], Any], arguments: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, in CPU tasks that run as far ahead of the caller as their results fit."""
    import ray

    task, shared = ray.remote(num_cpus=1)(_call), ray.put(function)
    store_bytes = cluster.total_resources()["object_store_memory"]
    usable_bytes = USABLE_STORE_SHARE * store_bytes / max(1, gpu_count())
    running: deque[Any] = deque()
    n_ahead, largest_bytes = 0, 1

    def take() -> Any:
        nonlocal n_ahead, largest_bytes
        result = ray.get(reference := running.popleft())
        largest_bytes = max(largest_bytes, object_bytes(reference))
        n_fitting = int(usable_bytes // largest_bytes) - N_RESULTS_HELD
        n_ahead = max(0, min(MAX_TASKS_AHEAD, n_fitting))
        return result

    for argument in arguments:
        running.append(task.remote(shared, argument))
        while len(running) > n_ahead:
            yield take()
    while running:
        yield take()


def decoding_map(run: Run, device: str) -> Callable[..., Iterator[Any]]:
    """Return the `map` with which a model's worker decodes: CPU tasks for a GPU, else itself."""
    return map_on_cpus if device == "cuda" and not run.in_process else map
