"""Working in this process for as long as that is quicker than starting Ray."""

import logging
import os
from copy import copy
from functools import cache
from typing import Any

from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.scheduler import OnReport, run_here
from turnnat_ray.engine.shards import ShardFolder, ShardReport, cost_s, pack
from turnnat_ray.work import Item, Worker

log = logging.getLogger(__name__)

RAY_START_S = 6
"""The time that starting and stopping Ray adds to a run."""
# Costs are guessed from files' sizes and for a cold cache, so the work may be far less.
MAX_OVERESTIMATE = 4
TRIAL_S = 1
# Threads share the interpreter's lock, so many cores are left to Ray.
MAX_THREADS = 4


def may_be_small(items: list[Item[Any]], pool: Pool | None) -> bool:
    """Tell whether to begin without Ray. A pool's model takes too long to load for a mere trial."""
    return cost_s(items) <= RAY_START_S * (1 if pool else MAX_OVERESTIMATE)


def _n_threads(pool: Pool | None) -> int:
    from turnnat_ray.engine.resources import cpus_and_memory

    # A pool's worker keeps state, and its model takes one request at a time.
    return 1 if pool else min(MAX_THREADS, cpus_and_memory(os.cpu_count() or 1)[0])


def run_while_small(
    items: list[Item[Any]],
    worker: Worker[Any],
    pool: Pool | None,
    folder: ShardFolder,
    on_report: OnReport,
) -> list[Item[Any]]:
    """Run items here until their pace shows that Ray would be faster, and return those left."""
    # What `setup` loads must neither count as pace nor travel to Ray with the worker.
    (own := copy(worker)).setup()
    n_threads, total_cost_s = _n_threads(pool), cost_s(items)
    spent_s = done_cost_s = 0.0

    def timed(report: ShardReport) -> None:
        nonlocal spent_s
        spent_s += report.busy_s
        on_report(report)

    shards = pack(items, n_slots=0, target_s=TRIAL_S * n_threads)
    while shards:
        shard, *shards = shards
        run_here([shard], own, folder, timed, n_threads)
        done_cost_s += cost_s(shard)
        left = {item.id for later in shards for item in later}
        if len(left) > 1 and spent_s * (total_cost_s / done_cost_s - 1) > RAY_START_S:
            return [item for item in items if item.id in left]
    return []


@cache
def say_that_ray_was_skipped() -> None:
    """Log this once, however many stages a job has."""
    log.info("A small job, so it ran in this process, without Ray")
