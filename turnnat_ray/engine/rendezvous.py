"""How the training workers of a private Ray find each other: through a file, and no port.

Ray Train would use torch's TCP store, which listens on every interface, outside Ray's token, and
looks its peers' names up. This module imports Ray, so it is imported after `cluster.connect`.
"""

import os
import secrets
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray.train
import torch.distributed
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

from turnnat_ray.engine.cluster import live_nodes


def _join(path: str, config: "FileRendezvous") -> None:
    context = ray.train.get_context()
    torch.distributed.init_process_group(
        config.backend,
        store=torch.distributed.FileStore(path, context.get_world_size()),
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=config.timeout_s),
    )


class _FileBackend(TorchConfig().backend_cls):  # type: ignore[misc]
    """Ray's own backend, but for how it starts."""

    def on_start(self, worker_group: Any, backend_config: "FileRendezvous") -> None:
        # Workers that replace killed ones must not read the addresses that those left.
        path = os.path.join(backend_config.folder, f"rendezvous-{secrets.token_hex(8)}")
        worker_group.execute(_join, path, backend_config)


@dataclass
class FileRendezvous(TorchConfig):
    """The process group of workers that share a machine."""

    folder: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


def on_this_machine(device: str) -> TorchConfig:
    """Meet in the private Ray's folder, which only this user can enter and which goes with it."""
    node, *_ = live_nodes().values()
    folder = os.path.dirname(node["RayletSocketName"])
    return FileRendezvous(backend="nccl" if device == "cuda" else "gloo", folder=folder)
