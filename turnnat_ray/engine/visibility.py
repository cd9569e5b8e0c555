"""Finding, before work starts, the paths that a cluster's nodes cannot see."""

import dataclasses
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from turnnat_ray.engine.cluster import live_nodes, on_node
from turnnat_ray.engine.work import Item
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

MARKER_PREFIX = ".driver-"
SAMPLED_ITEMS = 200
MAX_INPUT_FOLDERS = 16
# A network filesystem shows a new file to other machines a little late.
SETTLING_S = 3
PROBE_TIMEOUT_S = 60


def mark(folder: str) -> str:
    """Return a file that tells this machine's `folder` from a namesake on another."""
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


def input_files(worker: object, items: Sequence[Item[Any]]) -> list[str]:
    """Return a local file from each of the folders that a worker or a spread of items names."""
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
