"""Joining a Ray cluster, or starting a private one.

Ray reads some of its settings on import, so modules import it only inside functions that run
after `connect`.
"""

import atexit
import logging
import os
import secrets
import shutil
import socket
import sys
import tempfile
from typing import Any

from turnnat_ray.errors import InputError, RunError

log = logging.getLogger(__name__)

# Ray adds up to 66 bytes to its folder's path for sockets, and macOS allows 103.
MAX_TEMP_ROOT_BYTES = 18
# Only settings and reports pass through the object store; Ray would take 30% of memory.
OBJECT_STORE_BYTES = 256 << 20
JOIN_TIMEOUT_S = 10
PRIVATE_LABEL = "turnnat-private"


def private_environment() -> dict[str, str]:
    """Return the variables that keep Ray on loopback, behind a token and silent to the outside."""
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # Ray lowers its workers' priority, so any other busy program would starve them.
        "RAY_worker_niceness": "0",
        # Training stands still at each checkpoint until Ray next polls, by default for up to 2 s.
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
    }


def _start_private() -> None:
    os.environ.update(private_environment())
    import ray

    from turnnat_ray.engine import allotment, ray_compat

    root = tempfile.gettempdir()
    folder = tempfile.mkdtemp(
        prefix="turnnat-", dir=root if len(os.fsencode(root)) <= MAX_TEMP_ROOT_BYTES else "/tmp"
    )
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(ray.shutdown)
    n_cpus, memory_bytes = allotment.cpus_and_memory(ray_compat.machine_cpu_count())
    ray_compat.init_on_loopback(
        max(memory_bytes - OBJECT_STORE_BYTES, OBJECT_STORE_BYTES),
        folder,
        num_cpus=n_cpus,
        object_store_memory=OBJECT_STORE_BYTES,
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
    import ray
    from ray.exceptions import AuthenticationError

    try:
        _require_listening(address)
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, AuthenticationError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {error}") from None
    log.info("Joined the Ray cluster at %s (%d CPUs)", address, cpu_count())


def connect(address: str | None) -> None:
    """Make Ray available until the process ends. An existing connection is kept."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return
    address = address or os.environ.get("RAY_ADDRESS")
    # To Ray, "local" means starting a head with its open defaults.
    if address and address != "local":
        _join(address)
    else:
        _start_private()


def cpu_count() -> int:
    """Return the CPUs of the connected cluster, busy or not."""
    import ray

    return int(ray.cluster_resources().get("CPU", 0))


def live_nodes() -> dict[str, dict[str, Any]]:
    """Return Ray's description of each node that is up, by the node's id."""
    import ray

    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}


def is_private() -> bool:
    """Tell whether the connected Ray is one that `connect` started."""
    return any(PRIVATE_LABEL in node["Labels"] for node in live_nodes().values())
