"""Joining a Ray cluster, or starting a private one.

Ray reads some of its settings on import, so modules import it only inside functions that run
after `connect`.
"""

import atexit
import dataclasses
import logging
import os
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage

if TYPE_CHECKING:
    from turnnat_ray.work import Item

log = logging.getLogger(__name__)

# Without a GPU, only settings and reports pass through the object store; Ray would take 30% of
# memory. A GPU's decoded audio does too, up to 184 MB a batch by default.
OBJECT_STORE_BYTES = 256 << 20
OBJECT_STORE_BYTES_PER_GPU = 3 << 30
MAX_GPU_STORE_SHARE = 0.25
JOIN_TIMEOUT_S = 10
PRIVATE_LABEL = "turnnat-private"


def loopback_environment() -> dict[str, str]:
    """Return the variables that keep Ray and PyTorch on loopback."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }


def private_environment() -> dict[str, str]:
    """Return the variables that keep Ray on loopback, behind a token and silent to the outside."""
    return loopback_environment() | {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # When one shard ends a run, the others' errors are the same.
        "RAY_IGNORE_UNHANDLED_ERRORS": "1",
        # Ray lowers its workers' priority, so any other busy program would starve them.
        "RAY_worker_niceness": "0",
        # Training stands still at each checkpoint until Ray next polls, by default for up to 2 s.
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    }


def node_size() -> tuple[int, int, int]:
    """Return a node's CPUs here, and the bytes of memory for its workers and its object store."""
    from turnnat_ray.engine import ray_compat, resources

    n_cpus, memory_bytes = resources.cpus_and_memory(ray_compat.machine_cpu_count())
    store_bytes = OBJECT_STORE_BYTES + min(
        ray_compat.nvidia_gpu_count() * OBJECT_STORE_BYTES_PER_GPU,
        int(MAX_GPU_STORE_SHARE * memory_bytes),
    )
    return n_cpus, max(memory_bytes - store_bytes, OBJECT_STORE_BYTES), store_bytes


def _start_private() -> None:
    os.environ.update(private_environment())
    import ray

    from turnnat_ray.engine import ray_compat
    from turnnat_ray.engine.resources import scratch_folder

    until_exit = ExitStack()
    atexit.register(until_exit.close)
    folder = until_exit.enter_context(scratch_folder())
    until_exit.callback(ray.shutdown)
    n_cpus, memory_bytes, store_bytes = node_size()
    ray_compat.init_on_loopback(
        memory_bytes,
        folder,
        num_cpus=n_cpus,
        object_store_memory=store_bytes,
        labels={PRIVATE_LABEL: "true"},
        logging_level=logging.ERROR,
        log_to_driver=False,
    )
    log.info("Started a private Ray on this machine (%d CPUs, loopback only)", cpu_count())


def _require_listening(address: str) -> None:
    """Fail at once where Ray would retry for minutes."""
    if address.startswith(("http://", "https://")):
        raise InputError(
            f"{address} is a Jobs API address, for `turnnat submit`; "
            "to run here, give the head's HOST:PORT or auto"
        )
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if port.isdecimal():
        socket.create_connection((host.strip("[]"), int(port)), JOIN_TIMEOUT_S).close()


def _join(address: str) -> None:
    os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
    from ray.exceptions import AuthenticationError

    from turnnat_ray.engine import ray_compat

    try:
        _require_listening(address)
        ray_compat.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, AuthenticationError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {error}") from None
    log.info("Joined the Ray cluster at %s (%d CPUs)", address, cpu_count())


def is_connected() -> bool:
    """Tell whether this process already has a Ray, without importing it."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def named_address(address: str | None) -> str | None:
    """Return the cluster that an option or else the environment names."""
    return address or os.environ.get("RAY_ADDRESS") or None


def connect(address: str | None) -> None:
    """Make Ray available until the process ends. An existing connection is kept."""
    if is_connected():
        return
    address = named_address(address)
    # To Ray, "local" means starting a head with its open defaults.
    if address and address != "local":
        _join(address)
    else:
        _start_private()


def _ask_head(question: Callable[[], Any]) -> Any:
    """Ask the head node something, on a thread, so that a signal still ends this process.

    Ray heeds none while it waits for a head that has died, as when Slurm ends a whole job.
    """
    answer: Future[Any] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer.result()


def total_resources() -> dict[str, float]:
    """Return the CPUs, GPUs and memory of the connected cluster, busy or not."""
    import ray

    return dict(_ask_head(ray.cluster_resources))


def cpu_count() -> int:
    """Return the CPUs of the connected cluster, busy or not."""
    return int(total_resources().get("CPU", 0))


def live_nodes() -> dict[str, dict[str, Any]]:
    """Return Ray's description of each node that is up, by the node's id."""
    import ray

    return {node["NodeID"]: node for node in _ask_head(ray.nodes) if node["Alive"]}


def on_node(node_id: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Start a call on one node, however busy it is, and return its Ray reference."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    task = ray.remote(num_cpus=0, max_retries=0)(function)
    return task.options(scheduling_strategy=there).remote(*arguments)


def is_private() -> bool:
    """Tell whether the connected Ray is one that `connect` started."""
    return any(PRIVATE_LABEL in node["Labels"] for node in live_nodes().values())


MARKER_PREFIX = ".driver-"
SAMPLED_ITEMS = 200
MAX_INPUT_FOLDERS = 16
# A network filesystem shows a new file to other machines a little late.
SETTLING_S = 3
PROBE_TIMEOUT_S = 60


def mark(folder: str) -> str:
    """Write and return a file by which a node can tell this `folder` from a namesake."""
    marker = storage.join(folder, MARKER_PREFIX + storage.safe_name(socket.gethostname()))
    if not storage.exists(marker):
        storage.write_bytes(marker, b"")
    return marker


def _paths_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and os.path.isabs(value):
        yield value
    elif isinstance(value, tuple | list):
        for inner in value:
            yield from _paths_in(inner)
    elif dataclasses.is_dataclass(value):
        yield from _paths_in([getattr(value, field.name) for field in dataclasses.fields(value)])


def input_files(worker: object, items: "Sequence[Item[Any]]") -> list[str]:
    """Return a local input file for each folder that the worker or a sample of the items names."""
    payloads = [item.payload for item in items[:: 1 + len(items) // SAMPLED_ITEMS]]
    files = filter(os.path.isfile, _paths_in([worker, payloads]))
    return list(islice({storage.parent(file): file for file in files}.values(), MAX_INPUT_FOLDERS))


def _unseen(locations: Sequence[str]) -> list[str]:
    deadline = time.monotonic() + SETTLING_S
    while locations := [location for location in locations if not storage.exists(location)]:
        if time.monotonic() >= deadline:
            break
        time.sleep(0.5)
    return locations


def _refusal(node_name: str, unseen: Sequence[str]) -> InputError:
    shown = [
        storage.parent(path) if os.path.basename(path).startswith(MARKER_PREFIX) else path
        for path in unseen
    ]
    return InputError(
        f"the node {node_name} cannot see {', '.join(dict.fromkeys(shown))}. On a cluster, inputs "
        "and outputs must be on a filesystem that every node mounts, or be s3:// or gs:// URIs"
    )


def require_visible(locations: Sequence[str]) -> None:
    """Raise unless this node sees them all. It catches the nodes that join during a run."""
    if unseen := _unseen(locations):
        raise _refusal(socket.gethostname(), unseen)


def check_nodes(required: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Raise unless every working node sees `required`; return what any lacks of `wanted`."""
    import ray
    from ray.exceptions import RayError, RayTaskError

    names = {
        on_node(node_id, _unseen, [*required, *wanted]): node["NodeManagerHostname"]
        for node_id, node in live_nodes().items()
        if node["Resources"].get("CPU")
    }
    lacking: set[str] = set()
    if names:
        for reference in ray.wait(list(names), num_returns=len(names), timeout=PROBE_TIMEOUT_S)[0]:
            # A node that has just been lost is the scheduler's concern.
            with suppress(RayError):
                try:
                    unseen = ray.get(reference)
                except RayTaskError as error:
                    raise InputError(
                        f"the node {names[reference]} cannot work for this run: {error.cause}"
                    ) from None
                if missed := [location for location in unseen if location in required]:
                    raise _refusal(names[reference], missed)
                lacking.update(unseen)
    return sorted(lacking)
