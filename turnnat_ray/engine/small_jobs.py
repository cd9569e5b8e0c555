"""Working in this process for as long as that is quicker than starting Ray."""

from copy import copy
from typing import Any

from turnnat_ray.engine.scheduler import OnReport, run_here
from turnnat_ray.engine.shards import ShardFolder, ShardReport, cost_s, pack
from turnnat_ray.engine.work import Item, Worker

RAY_START_S = 6
"""Until its workers have their first results, and to end it."""
# Costs are guessed from files' sizes and for a cold cache, so the work may be far less.
MAX_OVERESTIMATE = 4
TRIAL_SHARD_S = 1


def may_be_small(items: list[Item[Any]], is_cheap_to_try: bool) -> bool:
    """Tell whether to begin without Ray. A worker that loads a large model is dear to try."""
    return cost_s(items) <= RAY_START_S * (MAX_OVERESTIMATE if is_cheap_to_try else 1)


def run_while_small(
    items: list[Item[Any]], worker: Worker[Any], folder: ShardFolder, on_report: OnReport
) -> list[Item[Any]]:
    """Return the items that are left once the pace so far shows that Ray would pay."""
    # What `setup` loads must neither count as pace nor travel to Ray with the worker.
    (own := copy(worker)).setup()
    busy_s = done_cost_s = 0.0

    def timed(report: ShardReport) -> None:
        nonlocal busy_s
        busy_s += report.busy_s
        on_report(report)

    shards, total_cost_s = pack(items, 1, TRIAL_SHARD_S), cost_s(items)
    while shards:
        shard, *shards = shards
        run_here([shard], own, folder, timed)
        done_cost_s += cost_s(shard)
        left = {item.id for later in shards for item in later}
        if len(left) > 1 and busy_s * (total_cost_s / done_cost_s - 1) > RAY_START_S:
            return [item for item in items if item.id in left]
    return []
