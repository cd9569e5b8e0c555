"""Packing items into shards, and turning one shard into one Parquet file."""

import hashlib
import io
import math
import re
import socket
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from itertools import pairwise
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from turnnat_ray.arrays import Doubles
from turnnat_ray.engine.cluster import require_visible
from turnnat_ray.engine.watch import Watch
from turnnat_ray.errors import RunError, attempt
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.work import Failure, Item, Worker, reason_for

Argument = TypeVar("Argument")
Result = TypeVar("Result")

# Calls that have begun get this long to end, since one may be stuck on a read for ever.
GRACE_S = 2


@contextmanager
def mapped_ahead(
    function: Callable[[Argument], Result], arguments: Sequence[Argument], n_threads: int
) -> Iterator[Iterator[Result]]:
    """Map on threads, and yield an iterator of the results in order.

    Unlike a `ThreadPoolExecutor`'s, a stuck thread does not keep Python from exiting.
    """
    if min(n_threads, len(arguments)) < 2:
        yield map(function, arguments)
        return
    futures: list[Future[Result]] = [Future() for _ in arguments]
    waiting = deque(zip(futures, arguments, strict=True))

    def work() -> None:
        with suppress(IndexError):  # None is left.
            while True:
                future, argument = waiting.popleft()
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(function(argument))
                    except BaseException as error:
                        future.set_exception(error)

    try:
        for _ in range(n_threads):
            Thread(target=copy_context().run, args=[work], daemon=True).start()
        yield (future.result() for future in futures)
    finally:
        wait([future for future in futures if not future.cancel()], GRACE_S)


# Long enough to hide scheduling, short enough that a killed run loses little.
TARGET_SHARD_S = 20
MAX_SHARD_ITEMS = 2000
SHARDS_PER_SLOT = 4
OUTPUTS = pa.list_(pa.struct([("path", pa.string()), ("stamp", pa.string())]))
SHARD_NAME = re.compile(r"[0-9a-f]{16}-(?P<digest>[0-9a-f]{16})\.parquet")


@dataclass(frozen=True)
class ShardFolder:
    """Where a step's shards are."""

    run_folder: str
    step: str
    code: str
    """The worker's `code_fingerprint` on the driver."""
    must_see: tuple[str, ...] = ()
    """Locations that a node must reach before it works on a shard."""
    item_timeout_s: float | None = None

    def key(self, item: Item[Any]) -> str:
        """Return what an item's row is stored under."""
        return self.code + item.fingerprint + item.change_mark

    def path(self, *name: str) -> str:
        return storage.join(self.run_folder, "shards", self.step, *name)

    def output_stamp(self, path: str) -> str:
        return repr(storage.stamp(storage.join(self.run_folder, path)))


class ShardReport(NamedTuple):
    """What a finished shard tells the driver; its rows stay in storage."""

    n_done: int
    failures: list[Failure]
    busy_s: float


def digest_of(content: bytes) -> str:
    """Return the part of a shard's name by which damage to any of its bytes is found."""
    return hashlib.sha256(content).hexdigest()[:16]


def write_shard(folder: ShardFolder, table: pa.Table) -> None:
    """Store a table under a new name that carries the digest of its bytes."""
    buffer = io.BytesIO()
    pq.write_table(table, buffer, compression="zstd")
    content = buffer.getvalue()
    name = f"{uuid.uuid4().hex[:16]}-{digest_of(content)}.parquet"
    storage.write_bytes(folder.path(name), content)


def _costs_s(items: Sequence[Item[Any]]) -> Doubles:
    return np.maximum([item.cost_s for item in items], TARGET_SHARD_S / MAX_SHARD_ITEMS)


def cost_s(items: Sequence[Item[Any]]) -> float:
    """Return the guessed CPU time of some items, of which none is taken to be free."""
    return float(_costs_s(items).sum())


def in_stretches(items: Sequence[Item[Any]], n_stretches: int) -> list[list[Item[Any]]]:
    """Cut items into at most so many stretches of like cost, in order."""
    costs = _costs_s(items)
    numbers = ((np.cumsum(costs) - costs / 2) * n_stretches // costs.sum()).astype(int)
    starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
    return [list(items[start:end]) for start, end in pairwise([*starts, len(items)])]


def pack(
    items: Sequence[Item[Any]], n_slots: int, target_s: float = TARGET_SHARD_S
) -> list[list[Item[Any]]]:
    """Cut items into shards of like cost, costliest first, and several for each slot.

    Neighbours stay together, so that the reducer, which works in item order, reads each shard once.
    """
    n_shards = max(SHARDS_PER_SLOT * n_slots, math.ceil(cost_s(items) / target_s))
    return sorted(in_stretches(items, n_shards), key=cost_s, reverse=True)


def _refuse_unknown_keys(rows: Sequence[Row], columns: pa.Schema | pa.StructType) -> None:
    """Raise for keys that the schema lacks, which Arrow would silently drop."""
    if unknown := {key for row in rows for key in row} - set(columns.names):
        raise RunError(f"a worker gave a value for {min(unknown)}, which its schema lacks")
    for column in columns:
        if pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type):
            firsts = [row[column.name][0] for row in rows if row.get(column.name)]
            _refuse_unknown_keys(firsts, column.type.value_type)


def _process(
    worker: Worker[Any], items: list[Item[Any]], watch: Watch, n_threads: int
) -> list[Row | str]:
    def process(batch: list[Item[Any]]) -> list[Row | str]:
        return list(worker.process_all([item.payload for item in batch]))

    length = worker.batch_length([item.payload for item in items])
    batches = [items[start : start + length] for start in range(0, len(items), length)]
    results: list[Row | str] = []
    with watch.kept(), mapped_ahead(process, batches, n_threads) as processed:
        for batch in batches:
            with watch.timing(batch):
                results += next(processed)
    return results


def run_shard(
    worker: Worker[Any],
    items: list[Item[Any]],
    folder: ShardFolder,
    is_worker: bool = True,
    n_threads: int = 1,
) -> ShardReport:
    """Process items and write their rows atomically. Failures are only reported, to be retried."""
    started = time.perf_counter()
    require_visible(folder.must_see)
    if worker.code_fingerprint() != folder.code:
        raise RunError(
            f"turnnat-ray's code on {socket.gethostname()} is not the code that started this run; "
            "install one version on every node, or restart Python if it was edited"
        )
    worker.setup()
    rows, failures = list[Row](), []
    watch = Watch(folder.run_folder, folder.step, folder.item_timeout_s, is_worker)
    for item, result in zip(items, _process(worker, items, watch, n_threads), strict=True):
        if isinstance(result, str):
            failures.append(Failure(item.id, result))
            continue
        outputs = [{"path": p, "stamp": folder.output_stamp(p)} for p in result.get("outputs", ())]
        rows.append(result | {"id": item.id, "fingerprint": folder.key(item), "outputs": outputs})
    if rows:
        schema = pa.schema(
            [
                ("id", pa.string()),
                ("fingerprint", pa.string()),
                ("outputs", OUTPUTS),
                *worker.schema,
            ]
        )
        _refuse_unknown_keys(rows, schema)
        try:
            table = pa.Table.from_pylist(rows, schema)
        except UnicodeError:  # Such as a file's name in another encoding. It costs only its item.
            errors = {row["id"]: attempt(pa.Table.from_pylist, [row], schema) for row in rows}
            bad = {name: one for name, one in errors.items() if isinstance(one, UnicodeError)}
            failures += [Failure(name, reason_for(error)) for name, error in bad.items()]
            table = pa.Table.from_pylist(rows := [r for r in rows if r["id"] not in bad], schema)
        write_shard(folder, table)
    return ShardReport(len(rows), failures, time.perf_counter() - started)
