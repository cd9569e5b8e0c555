"""Keeping a bounded number of shards in flight, through crashes."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from turnnat_ray.engine.executors import Executor
from turnnat_ray.engine.shards import ShardReport
from turnnat_ray.engine.work import Failure, Item, reason_for
from turnnat_ray.errors import RunError, TurnNatError

MAX_CRASHES = 3
POLL_S = 1.0


class _Attempt(NamedTuple):
    items: list[Item[Any]]
    n_crashes: int = 0


def _after_crash(attempt: _Attempt) -> list[_Attempt]:
    """Halve a shard, to corner an item that kills its worker; retry a lone item a few times."""
    items, middle = attempt.items, len(attempt.items) // 2
    if middle:
        return [_Attempt(items[:middle]), _Attempt(items[middle:])]
    return [_Attempt(items, attempt.n_crashes + 1)] if attempt.n_crashes + 1 < MAX_CRASHES else []


def run_on_ray(
    shards: list[list[Item[Any]]], executor: Executor, on_report: Callable[[ShardReport], None]
) -> None:
    import ray
    from ray.exceptions import RayError, RayTaskError

    queue = deque(_Attempt(items) for items in shards)
    running: dict[Any, _Attempt] = {}
    try:
        while queue or running:
            for _ in range(min(len(queue), executor.max_in_flight() - len(running))):
                attempt = queue.popleft()
                running[executor.submit(attempt.items)] = attempt
            for reference in ray.wait(list(running), timeout=POLL_S)[0]:
                attempt = running.pop(reference)
                try:
                    report = ray.get(reference)
                except RayTaskError as error:
                    if isinstance(error.cause, TurnNatError):
                        raise error.cause from None
                    raise RunError(f"a worker failed: {reason_for(error.cause)}") from error
                except RayError as error:
                    executor.release(reference, crashed=True)
                    queue.extendleft(retries := _after_crash(attempt))
                    if not retries:
                        reason = (
                            f"it crashed its worker {MAX_CRASHES} times ({type(error).__name__})"
                        )
                        on_report(ShardReport(0, [Failure(attempt.items[0].id, reason)], 0))
                else:
                    executor.release(reference, crashed=False)
                    on_report(report)
    finally:
        executor.close(list(running))
