"""All that we use of Ray beyond its public interface. Check this file when Ray is upgraded."""

from typing import Any

JOB_SCRATCH = "/runtime_resources/working_dir_files/"
"""Part of the path of a submitted job's copy of its code, which Ray deletes afterwards."""


def machine_cpu_count() -> int:
    """Return the CPUs that Ray would count here, heeding a container's limit."""
    from ray._private import utils

    return int(utils.get_num_cpus(True))


def init_on_loopback(memory_bytes: int, temp_dir: str, **options: Any) -> None:
    """Start a head that listens on loopback alone and has no API server.

    That server probes cloud metadata addresses even with the dashboard and usage reports off, and
    Ray has no switch for it. If Ray has moved it, this raises and starts nothing.
    """
    import ray
    from ray._private import node, ray_constants

    # The calling program may have imported Ray before the environment was set.
    ray_constants.ENABLE_RAY_CLUSTER = False
    head: Any = node.Node
    start_api_server = head.start_api_server
    head.start_api_server = lambda *_, **__: None
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            _memory=memory_bytes,
            _temp_dir=temp_dir,
            **options,
        )
    finally:
        head.start_api_server = start_api_server


def trainer_without_dashboard() -> Any:
    """Return a `TorchTrainer` class that does not wait 12 s for a dashboard when it ends."""
    from ray.train.torch import TorchTrainer

    try:
        from ray.train.v2._internal.callbacks.placement_group_callback import (
            PlacementGroupCleanerCallback,
        )
    except ImportError:
        return TorchTrainer

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()  # type: ignore[misc]
            return [one for one in callbacks if not isinstance(one, PlacementGroupCleanerCallback)]

    return Trainer
