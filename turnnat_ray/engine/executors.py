"""Where shards run on Ray: as tasks, or on a pool of actors."""

from dataclasses import dataclass
from typing import Any, Protocol

from turnnat_ray.engine.cluster import cpu_count
from turnnat_ray.engine.pinning import pin_to_free_core
from turnnat_ray.engine.shards import ShardFolder, ShardReport, run_shard
from turnnat_ray.engine.work import Item, Worker


class Executor(Protocol):
    """What the scheduler needs of a way to run shards."""

    def n_slots(self) -> int:
        """Return how many shards can run at once."""

    def max_in_flight(self) -> int: ...

    def submit(self, items: list[Item[Any]]) -> Any:
        """Start a shard and return the Ray reference of its report."""

    def release(self, reference: Any, crashed: bool) -> None:
        """Take note that a shard has ended."""

    def close(self, unfinished: list[Any]) -> None: ...


class TaskExecutor:
    """Runs each shard as a Ray task on one CPU."""

    def __init__(self, worker: Worker[Any], folder: ShardFolder, workers: int | None) -> None:
        import ray

        # The scheduler retries, because it must see each crash to find the item behind it.
        self._task = ray.remote(num_cpus=1, max_retries=0)(run_shard)
        self._worker = ray.put(worker)
        self._folder = folder
        self._workers = workers

    def n_slots(self) -> int:
        return self._workers or max(1, cpu_count())

    def max_in_flight(self) -> int:
        # Queued tasks hide the round trip to the driver, and tell an autoscaler to grow.
        return self._workers or 2 * self.n_slots()

    def submit(self, items: list[Item[Any]]) -> Any:
        return self._task.remote(self._worker, items, self._folder)

    def release(self, reference: Any, crashed: bool) -> None:
        pass

    def close(self, unfinished: list[Any]) -> None:
        import ray

        for reference in unfinished:
            ray.cancel(reference, force=True)


@dataclass(frozen=True)
class Pool:
    """Actors that each keep one worker, and so its model, for a whole step."""

    num_cpus: float = 1
    num_gpus: float = 0
    pin_cores: bool = False
    """Keep each actor on a core of its own, for a model whose threads ignore `num_cpus`."""
    environment: tuple[tuple[str, str], ...] = ()
    """Variables that must be set before an actor's process starts."""


class _ShardActor:
    def __init__(self, worker: Worker[Any], folder: ShardFolder, pin_core: bool) -> None:
        self._core_claim = pin_to_free_core() if pin_core else None
        self._worker = worker
        self._folder = folder

    def run(self, items: list[Item[Any]]) -> ShardReport:
        return run_shard(self._worker, items, self._folder)


class ActorExecutor:
    """Starts actors as shards need them, gives each one shard at a time, and replaces the dead."""

    def __init__(
        self, worker: Worker[Any], folder: ShardFolder, workers: int | None, pool: Pool
    ) -> None:
        import ray

        options: dict[str, Any] = {"num_cpus": pool.num_cpus, "num_gpus": pool.num_gpus}
        if pool.environment:
            options["runtime_env"] = {"env_vars": dict(pool.environment)}
        self._actor_class: Any = ray.remote(**options)(_ShardActor)
        self._arguments = worker, folder, pool.pin_cores
        self._workers = workers
        self._pool = pool
        self._idle: list[Any] = []
        self._busy: dict[Any, Any] = {}

    def n_slots(self) -> int:
        import ray

        # An actor beyond what fits would hold its shard and wait forever.
        have, needs = (
            ray.cluster_resources(),
            {"CPU": self._pool.num_cpus, "GPU": self._pool.num_gpus},
        )
        fitting = min(int(have.get(name, 0) // amount) for name, amount in needs.items() if amount)
        return max(1, min(fitting, self._workers or fitting))

    def max_in_flight(self) -> int:
        return self.n_slots()

    def submit(self, items: list[Item[Any]]) -> Any:
        actor = self._idle.pop() if self._idle else self._actor_class.remote(*self._arguments)
        reference = actor.run.remote(items)
        self._busy[reference] = actor
        return reference

    def release(self, reference: Any, crashed: bool) -> None:
        import ray

        actor = self._busy.pop(reference)
        if crashed:
            ray.kill(actor)
        else:
            self._idle.append(actor)

    def close(self, unfinished: list[Any]) -> None:
        import ray

        for actor in (*self._idle, *self._busy.values()):
            ray.kill(actor)
