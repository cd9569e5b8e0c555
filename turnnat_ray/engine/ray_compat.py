"""All that we use of Ray beyond its public interface. Check this file when Ray is upgraded."""

import signal
from contextlib import ExitStack
from typing import Any

JOB_SCRATCH = "/runtime_resources/working_dir_files/"
"""Part of the path of a submitted job's copy of its code, which Ray deletes afterwards."""


def machine_cpu_count() -> int:
    """Return the CPUs that Ray would count here, heeding a container's limit."""
    from ray._private import utils

    return int(utils.get_num_cpus(True))


def nvidia_gpu_count() -> int:
    """Return the NVIDIA cards that Ray would count here."""
    from ray._private.accelerators import NvidiaGPUAcceleratorManager as Cards

    visible = Cards.get_current_process_visible_accelerator_ids()
    n_cards = Cards.get_current_node_num_accelerators()
    return n_cards if visible is None else min(n_cards, len(visible))


def object_bytes(reference: Any) -> int:
    """Return the size of a finished call's result."""
    from ray.experimental import get_local_object_locations

    return int(get_local_object_locations([reference])[reference]["object_size"] or 0)


def _replace(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Set an attribute until the stack closes. If Ray has moved it, this raises."""
    stack.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def init(**options: Any) -> None:
    """Call `ray.init`, but leave SIGTERM to this program if it has a handler.

    Ray's own would print a C++ stack, or spend seconds on draining the node, and then exit.
    """
    import ray
    from ray._private import ray_constants, utils

    with ExitStack() as stack:
        if callable(signal.getsignal(signal.SIGTERM)):
            _replace(stack, utils, "set_sigterm_handler", lambda _: None)
            _replace(stack, ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True)
        ray.init(**options)


def init_on_loopback(memory_bytes: int, temp_dir: str, **options: Any) -> None:
    """Start a head that listens on loopback alone and has no API server.

    That server probes cloud metadata addresses even with the dashboard and usage reports off, and
    Ray has no switch for it. If Ray has moved it, this raises and starts nothing.
    """
    from ray._private import node, ray_constants, worker

    # The calling program may have imported Ray before the environment was set.
    ray_constants.ENABLE_RAY_CLUSTER = False
    with ExitStack() as stack:
        _replace(stack, node.Node, "start_api_server", lambda *_, **__: None)
        # It prints a paragraph among the results for each dead worker; the scheduler says why.
        _replace(stack, worker, "listen_error_messages", lambda *_: None)
        init(
            address="local",
            include_dashboard=False,
            _memory=memory_bytes,
            _temp_dir=temp_dir,
            **options,
        )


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
