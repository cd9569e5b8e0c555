"""Keeping a bounded number of shards in flight, through crashes and lost nodes."""

import logging
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from turnnat_ray.engine.cluster import cpu_count, live_nodes
from turnnat_ray.engine.executors import Executor
from turnnat_ray.engine.shards import ShardReport
from turnnat_ray.engine.work import Failure, Item, reason_for
from turnnat_ray.errors import RunError, TurnNatError

log = logging.getLogger(__name__)

MAX_CRASHES = 3
# An item that exhausts a machine's memory takes down every node that it is given to.
MAX_LOST_NODES = 8
POLL_S = 1.0


class _Attempt(NamedTuple):
    items: list[Item[Any]]
    n_crashes: int = 0
    n_lost_nodes: int = 0


def _after_crash(attempt: _Attempt, lost_node: bool) -> list[_Attempt]:
    """Halve a shard, to corner an item that kills its worker; retry a lone item a few times."""
    if lost_node and attempt.n_lost_nodes < MAX_LOST_NODES:
        return [attempt._replace(n_lost_nodes=attempt.n_lost_nodes + 1)]
    items, middle = attempt.items, len(attempt.items) // 2
    if middle:
        return [attempt._replace(items=items[:middle]), attempt._replace(items=items[middle:])]
    n_crashes = attempt.n_crashes + 1
    return [attempt._replace(n_crashes=n_crashes)] if n_crashes < MAX_CRASHES else []


class _Scheduler:
    def __init__(
        self,
        shards: list[list[Item[Any]]],
        executor: Executor,
        on_report: Callable[[ShardReport], None],
    ) -> None:
        self._executor = executor
        self._on_report = on_report
        self._queue = deque(_Attempt(items) for items in shards)
        self._running: dict[Any, tuple[_Attempt, set[str]]] = {}
        """Each shard in flight, with the nodes that were up when it was submitted."""

    def _submit(self) -> None:
        n_free = self._executor.max_in_flight() - len(self._running)
        if self._queue and n_free > 0:
            nodes = set(live_nodes())
            for _ in range(min(len(self._queue), n_free)):
                attempt = self._queue.popleft()
                self._running[self._executor.submit(attempt.items)] = attempt, nodes

    def _retry(self, attempt: _Attempt, nodes: set[str], error: Exception) -> None:
        from ray.exceptions import NodeDiedError, OutOfMemoryError

        # For an actor, the error's type does not tell a lost node from a crash.
        lost_node = isinstance(error, NodeDiedError) or not nodes <= live_nodes().keys()
        if lost_node:
            log.warning("A node was lost; redoing %d item(s)", len(attempt.items))
        self._queue.extendleft(retries := _after_crash(attempt, lost_node))
        if not retries:
            cause = "out of memory" if isinstance(error, OutOfMemoryError) else type(error).__name__
            reason = f"it crashed its worker {MAX_CRASHES} times ({cause})"
            self._on_report(ShardReport(0, [Failure(attempt.items[0].id, reason)], 0))

    def _collect(self, reference: Any) -> None:
        import ray
        from ray.exceptions import RayError, RaySystemError, RayTaskError, RuntimeEnvSetupError

        attempt, nodes = self._running.pop(reference)
        try:
            report = ray.get(reference)
        except RayTaskError as error:
            if isinstance(error.cause, TurnNatError):
                raise error.cause from None
            raise RunError(f"a worker failed: {reason_for(error.cause)}") from error
        except (RaySystemError, RuntimeEnvSetupError) as error:
            raise RunError(f"a worker could not start: {error}") from error
        except RayError as error:
            self._executor.release(reference, crashed=True)
            self._retry(attempt, nodes, error)
        else:
            self._executor.release(reference, crashed=False)
            self._on_report(report)

    def run(self) -> None:
        import ray

        try:
            while self._queue or self._running:
                self._submit()
                running = list(self._running)
                ray.wait(running, timeout=POLL_S)
                for reference in ray.wait(running, num_returns=len(running), timeout=0)[0]:
                    self._collect(reference)
        finally:
            self._executor.close(list(self._running))


def run_on_ray(
    shards: list[list[Item[Any]]], executor: Executor, on_report: Callable[[ShardReport], None]
) -> None:
    """Run every shard on `executor`, passing each one's report to `on_report` as it ends."""
    if not cpu_count():
        log.info("The cluster has no CPUs yet; waiting for a node to join")
    _Scheduler(shards, executor, on_report).run()
