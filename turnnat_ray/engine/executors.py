"""Where shards run on Ray: as tasks, or on a pool of actors."""

import os
import random
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from turnnat_ray.engine.cluster import cpu_count, is_private, total_resources
from turnnat_ray.engine.shards import ShardFolder, ShardReport, run_shard
from turnnat_ray.work import Item, Worker

CLAIM_PREFIX = "turnnat-core-"


def pin_to_free_core() -> socket.socket | None:
    """Pin this thread, and those that it starts, and return the claim, which the caller must keep.

    Returns None, and pins nothing, if every core is claimed or the system has no affinity.
    """
    if sys.platform == "linux":
        cores = list(os.sched_getaffinity(0))
        # Containers do not see each other's claims, and must not all start at core 0.
        random.SystemRandom().shuffle(cores)
        for core in cores:
            # An abstract socket's name is a lock that leaves no file and ends with its process.
            claim = socket.socket(socket.AF_UNIX)
            with suppress(OSError):
                claim.bind(f"\0{CLAIM_PREFIX}{core}")
                os.sched_setaffinity(0, {core})
                return claim
            claim.close()
    return None


# So many times what fits is asked for, which is how fast an autoscaler grows the cluster.
GROWTH = 2


def ended(references: list[Any]) -> list[Any]:
    """Return those of some Ray references whose calls have ended, without waiting."""
    import ray

    return ray.wait(references, num_returns=len(references), timeout=0)[0] if references else []


class Executor(Protocol):
    """What the scheduler needs of a way to run shards."""

    def n_slots(self) -> int:
        """Return how many shards can run at once."""

    def make_room(self, n_queued: int, nodes: set[str]) -> int:
        """Ask Ray for the workers that `n_queued` shards need, and return how many can start now.

        `nodes` are the ids of the nodes that are up.
        """

    def starting(self) -> list[Any]:
        """Return references that become ready when there is more room."""

    def submit(self, items: list[Item[Any]]) -> Any:
        """Start a shard and return the Ray reference of its report."""

    def release(self, reference: Any, crashed: bool) -> None:
        """Take note that a shard has ended."""

    def close(self) -> None:
        """Stop whatever still runs or waits."""


class TaskExecutor:
    """Runs each shard as a Ray task on one CPU."""

    def __init__(self, worker: Worker[Any], folder: ShardFolder, workers: int | None) -> None:
        import ray

        # The scheduler retries, because it must see each crash to find the item behind it.
        self._task = ray.remote(num_cpus=1, max_retries=0)(run_shard)
        self._worker = ray.put(worker)
        self._folder = folder
        self._workers = workers
        self._running: set[Any] = set()

    def n_slots(self) -> int:
        return self._workers or max(1, cpu_count())

    def make_room(self, n_queued: int, nodes: set[str]) -> int:
        # Queued tasks also hide the round trip to the driver.
        return max(0, (self._workers or GROWTH * self.n_slots()) - len(self._running))

    def starting(self) -> list[Any]:
        return []

    def submit(self, items: list[Item[Any]]) -> Any:
        self._running.add(reference := self._task.remote(self._worker, items, self._folder))
        return reference

    def release(self, reference: Any, crashed: bool) -> None:
        self._running.remove(reference)

    def close(self) -> None:
        import ray

        for reference in self._running:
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
    def __init__(self, pin_core: bool) -> None:
        self._core_claim = pin_to_free_core() if pin_core else None
        self._workers: dict[Any, Worker[Any]] = {}

    def is_up(self) -> None:
        pass

    def run(self, worker: list[Any], items: list[Item[Any]], folder: ShardFolder) -> ShardReport:
        """The worker's reference comes in a list, so that Ray does not fetch it for each shard."""
        import ray

        (reference,) = worker
        if reference not in self._workers:
            self._workers = {reference: ray.get(reference)}
        return run_shard(self._workers[reference], items, folder)


@dataclass
class SpareActors:
    """The idle actors that a step leaves to the next one, if that has the same pool."""

    pool: Pool | None = None
    actors: list[Any] = field(default_factory=list)
    nodes: set[str] = field(default_factory=set)
    """The nodes that were up when the actors were left."""

    def take(self, pool: Pool | None) -> list[Any]:
        """Hand over the actors for a pool. Any others are ended, as they hold its CPUs."""
        actors, self.actors = self.actors, []
        if actors and pool != self.pool:
            import ray

            for actor in actors:
                ray.kill(actor)
            return []
        return actors


class ActorExecutor:
    """Starts actors as shards need them, gives each one shard at a time, and replaces the dead.

    An actor gets a shard only once it is up. Those that wait for room are the demand that an
    autoscaler sees. Unlike `request_resources`, that adds up across jobs and ends with its driver.
    """

    def __init__(
        self,
        worker: Worker[Any],
        folder: ShardFolder,
        workers: int | None,
        pool: Pool,
        spares: SpareActors | None = None,
    ) -> None:
        """Given `spares`, it starts with those actors, and leaves its own there at the end."""
        import ray

        options: dict[str, Any] = {"num_cpus": pool.num_cpus, "num_gpus": pool.num_gpus}
        if pool.environment:
            options["runtime_env"] = {"env_vars": dict(pool.environment)}
        self._actor_class: Any = ray.remote(**options)(_ShardActor)
        self._worker = ray.put(worker)
        self._folder = folder
        self._workers = workers
        self._pool = pool
        self._can_grow = not is_private()
        self._starting: dict[Any, Any] = {}
        self._spares = spares
        self._idle = spares.take(pool) if spares else []
        self._busy: dict[Any, Any] = {}
        self._nodes = spares.nodes if spares else set()

    def _n_fitting(self) -> int:
        have = total_resources()
        needs = {"CPU": self._pool.num_cpus, "GPU": self._pool.num_gpus}
        return max(1, min(int(have.get(name, 0) // need) for name, need in needs.items() if need))

    def n_slots(self) -> int:
        n_fitting = self._n_fitting()
        n_wanted = self._workers or n_fitting
        return n_wanted if self._can_grow else min(n_wanted, n_fitting)

    def _end_unused(self) -> None:
        import ray

        for actor in (*self._starting.values(), *self._idle):
            ray.kill(actor)
        self._starting, self._idle = {}, []

    def make_room(self, n_queued: int, nodes: set[str]) -> int:
        import ray

        # An actor that was lost with its node would fail a shard, and the items be blamed.
        if not self._nodes <= nodes:
            self._end_unused()
        self._nodes = nodes
        n_most = self.n_slots() * (GROWTH if self._can_grow and not self._workers else 1)
        n_wanted = min(n_queued, max(0, n_most - len(self._busy)))
        # One that failed to start counts as up: its first shard then reports the error.
        self._idle += map(self._starting.pop, ended(self.starting()))
        n_kept = max(n_wanted, len(self._idle) if self._spares else 0)
        while len(self._idle) + len(self._starting) > n_kept:
            ray.kill(self._starting.popitem()[1] if self._starting else self._idle.pop())
        while len(self._idle) + len(self._starting) < n_wanted:
            actor = self._actor_class.remote(self._pool.pin_cores)
            self._starting[actor.is_up.remote()] = actor
        return min(len(self._idle), n_wanted)

    def starting(self) -> list[Any]:
        return list(self._starting)

    def submit(self, items: list[Item[Any]]) -> Any:
        actor = self._idle.pop()
        reference = actor.run.remote([self._worker], items, self._folder)
        self._busy[reference] = actor
        return reference

    def release(self, reference: Any, crashed: bool) -> None:
        import ray

        actor = self._busy.pop(reference)
        if crashed:
            ray.kill(actor)
        else:
            self._idle.append(actor)

    def close(self) -> None:
        import ray

        if spares := self._spares:
            spares.pool, spares.actors, spares.nodes = self._pool, self._idle, self._nodes
            self._idle = []
        self._end_unused()
        for actor in self._busy.values():
            ray.kill(actor)
