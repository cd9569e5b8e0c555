"""Keeping a bounded number of shards in flight, through crashes, overruns and lost nodes."""

import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from turnnat_ray.engine.cluster import cpu_count, live_nodes
from turnnat_ray.engine.executors import Executor, ended
from turnnat_ray.engine.shards import ShardFolder, ShardReport, run_shard
from turnnat_ray.engine.watch import Overrun, SlowNote, read_notes
from turnnat_ray.errors import RunError, TurnNatError
from turnnat_ray.io import storage
from turnnat_ray.libraries import frozen_heap
from turnnat_ray.work import Failure, Item, Worker, reason_for

log = logging.getLogger(__name__)

MAX_CRASHES = 3
# An item that exhausts a machine's memory takes down every node that it is given to.
MAX_LOST_NODES = 8
POLL_S = 1.0
READ_NOTES_EVERY_S = 10

Shard = list[Item[Any]]
OnReport = Callable[[ShardReport], None]


class _Attempt(NamedTuple):
    items: Shard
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


def _after_overrun(items: Shard, note: SlowNote) -> tuple[ShardReport, list[Shard]]:
    """Return the failure that a note means, and what is left to do of its shard."""
    if len(note.item_ids) > 1:
        return ShardReport(0, [], 0), [[item] for item in items]
    reason = (
        f"it was stopped after {note.limit_s:,.0f} s; if its files are readable and it only "
        "needs longer, raise --item-timeout-s"
    )
    place = [item.id for item in items].index(note.item_ids[0])
    rest = [part for part in (items[:place], items[place + 1 :]) if part]
    return ShardReport(0, [Failure(note.item_ids[0], reason)], note.limit_s), rest


def task_error(error: Exception) -> TurnNatError:
    """Return the error that ends a run, for one that Ray has raised."""
    cause = getattr(error, "cause", None) or error
    if isinstance(cause, TurnNatError):
        return cause
    return RunError(f"a worker failed: {reason_for(cause)}")


def run_here(
    shards: list[Shard],
    worker: Worker[Any],
    folder: ShardFolder,
    on_report: OnReport,
    n_threads: int = 1,
) -> None:
    """Run every shard in this process."""
    queue = deque(shards)
    while queue:
        items = queue.popleft()
        try:
            report = run_shard(worker, items, folder, is_worker=False, n_threads=n_threads)
        except Overrun as overrun:
            report, rest = _after_overrun(items, overrun.note)
            queue.extendleft(rest)
        on_report(report)


class _Scheduler:
    def __init__(
        self, shards: list[Shard], executor: Executor, folder: ShardFolder, on_report: OnReport
    ) -> None:
        self._executor = executor
        self._folder = folder
        self._on_report = on_report
        self._queue = deque(_Attempt(items) for items in shards)
        self._running: dict[Any, tuple[_Attempt, set[str]]] = {}
        """Each shard in flight, with the nodes that were up when it was submitted."""
        self._told: set[tuple[str, float]] = set()
        self._read_notes_at = time.monotonic()
        self._has_told_of_crash = False
        self.has_lost_workers = False

    def _submit(self) -> None:
        n_queued, nodes = len(self._queue), set(live_nodes())
        for _ in range(min(n_queued, self._executor.make_room(n_queued, nodes))):
            attempt = self._queue.popleft()
            self._running[self._executor.submit(attempt.items)] = attempt, nodes

    def _take_overrun(self, items: Shard) -> SlowNote | None:
        """Remove the notes of a worker that has died, and return the one that says why."""
        ids, overrun = {item.id for item in items}, None
        for location, note in read_notes(self._folder.run_folder).items():
            if note.step == self._folder.step and note.item_ids[0] in ids:
                storage.remove(location)
                overrun = note if note.has_overrun else overrun
        return overrun

    def _retry(self, attempt: _Attempt, nodes: set[str], error: Exception) -> None:
        from ray.exceptions import NodeDiedError, OutOfMemoryError

        self.has_lost_workers = True
        if note := self._take_overrun(attempt.items):
            report, rest = _after_overrun(attempt.items, note)
            self._queue.extendleft(map(_Attempt, rest))
            self._on_report(report)
            return
        # For an actor, the error's type does not tell a lost node from a crash.
        lost_node = isinstance(error, NodeDiedError) or not nodes <= live_nodes().keys()
        cause = "out of memory" if isinstance(error, OutOfMemoryError) else type(error).__name__
        if lost_node:
            log.warning("A node was lost; redoing %d item(s)", len(attempt.items))
        elif not self._has_told_of_crash:
            self._has_told_of_crash = True
            log.warning("A worker died (%s); redoing its items", cause)
        self._queue.extendleft(retries := _after_crash(attempt, lost_node))
        if not retries:
            reason = f"it crashed its worker {MAX_CRASHES} times ({cause})"
            self._on_report(ShardReport(0, [Failure(attempt.items[0].id, reason)], 0))

    def _collect(self, reference: Any) -> None:
        import ray
        from ray.exceptions import RayError, RaySystemError, RayTaskError, RuntimeEnvSetupError

        attempt, nodes = self._running.pop(reference)
        try:
            report = ray.get(reference)
        except RayTaskError as error:
            raise task_error(error) from error
        except (RaySystemError, RuntimeEnvSetupError) as error:
            raise RunError(f"a worker could not start: {error}") from error
        except RayError as error:
            self._executor.release(reference, crashed=True)
            self._retry(attempt, nodes, error)
        else:
            self._executor.release(reference, crashed=False)
            self._on_report(report)

    def _tell_of_slow_items(self) -> None:
        if time.monotonic() - self._read_notes_at >= READ_NOTES_EVERY_S:
            self._read_notes_at = time.monotonic()
            for location, note in read_notes(self._folder.run_folder).items():
                if (location, note.started) not in self._told:
                    self._told.add((location, note.started))
                    log.info("%s", note.describe())

    def run(self) -> None:
        import ray

        try:
            while self._queue or self._running:
                self._submit()
                running = list(self._running)
                ray.wait([*running, *self._executor.starting()], timeout=POLL_S)
                for reference in ended(running):
                    self._collect(reference)
                # The record stays current while nothing ends.
                self._on_report(ShardReport(0, [], 0))
                self._tell_of_slow_items()
        finally:
            self._executor.close()


@frozen_heap()
def run_on_ray(
    shards: list[Shard], executor: Executor, folder: ShardFolder, on_report: OnReport
) -> bool:
    """Run every shard on `executor`, reporting each as it ends. Tell whether a worker died."""
    if not cpu_count():
        log.info("The cluster has no CPUs yet; waiting for a node to join")
    scheduler = _Scheduler(shards, executor, folder, on_report)
    scheduler.run()
    return scheduler.has_lost_workers
