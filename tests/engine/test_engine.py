"""The rules of a run, in this process and on real Ray."""

import errno
import gc
import ipaddress
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pyarrow as pa
import pytest

from tests.support import read_csv, wait_until
from turnnat_ray.engine.cluster import connect
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.engine.shards import ShardFolder, pack, run_shard
from turnnat_ray.errors import InputError, RunError
from turnnat_ray.io import storage
from turnnat_ray.work import Item, Worker


@dataclass(frozen=True)
class Squarer(Worker):
    bad: tuple = ()
    deadly: tuple = ()

    schema = pa.schema([("square", pa.int64())])

    def process(self, number):
        if number in self.deadly:
            os._exit(1)
        if number in self.bad:
            raise InputError(f"{number} is bad")
        return {"square": number * number}


def items(numbers, version="v1"):
    return [Item(f"n{number:03d}", f"{version}-{number}", 1, number) for number in numbers]


ON_RAY_TOO = pytest.mark.parametrize("workers", [0, pytest.param(None, marks=pytest.mark.ray)])


def squares(folder, planned, worker, pool=None, workers=0):
    with Run("test", str(folder), RunSettings(workers=workers), {}) as run:
        rows = [
            row["square"] for _, row in run.map("square", planned, worker, pool).rows(["square"])
        ]
    return rows, json.loads((folder / "run.json").read_text())["steps"]["square"]


@pytest.mark.ray
def test_collections_leave_out_the_plan_while_ray_works_and_take_it_in_afterwards(tmp_path):
    was_searched = []

    class Payload:
        def is_searched(self):
            return any(one is self for one in gc.get_objects())

        def __reduce__(self):
            was_searched.append(self.is_searched())
            return int, (3,)

    payload = Payload()
    rows, _ = squares(tmp_path, [Item("n", "v1", 1, payload)], Squarer(), workers=1)
    assert rows == [9]
    assert was_searched == [False]
    assert payload.is_searched()


def test_shards_are_balanced_by_cost_and_keep_neighbours_together():
    planned = [Item(str(number), "", 30 if number < 10 else 1, number) for number in range(310)]
    shards = pack(planned, n_slots=2)
    assert max(sum(item.cost_s for item in shard) for shard in shards) <= 30
    assert [
        item for shard in sorted(shards, key=lambda s: s[0].payload) for item in shard
    ] == planned


@ON_RAY_TOO
def test_a_rerun_does_only_missing_failed_and_changed_items(tmp_path, workers):
    rows, _ = squares(tmp_path, items(range(20)), Squarer(bad=(7,)), workers=workers)
    assert rows == [n * n for n in range(20) if n != 7]
    assert read_csv(tmp_path / "failures.csv") == [
        {"id": "n007", "step": "square", "reason": "7 is bad"}
    ]

    planned = items(range(1, 22))
    planned[2] = items([3], "v2")[0]
    rows, counts = squares(tmp_path, planned, Squarer(bad=(1, 2, 4)), workers=workers)
    assert rows == [n * n for n in range(1, 22)]
    assert (counts["kept"], counts["failed"]) == (17, 0)
    assert read_csv(tmp_path / "failures.csv") == []


@pytest.mark.parametrize("place", [40, -20], ids=["data", "footer"])
def test_a_shard_with_one_wrong_byte_is_redone(tmp_path, place):
    expected, _ = squares(tmp_path, items(range(20)), Squarer())
    shard = next((tmp_path / "shards" / "square").iterdir())
    content = bytearray(shard.read_bytes())
    content[place] ^= 1
    shard.write_bytes(content)
    rows, counts = squares(tmp_path, items(range(20)), Squarer())
    assert rows == expected
    assert 0 < counts["kept"] < 20


class Namer(Worker):
    schema = pa.schema([("name", pa.string())])

    def process(self, number):
        return {"name": "\udcff" if number == 1 else "plain"}


def test_text_that_cannot_be_stored_costs_only_its_item(tmp_path):
    with Run("test", str(tmp_path), RunSettings(workers=0), {}) as run:
        kept = [place for place, _ in run.map("name", items(range(3)), Namer()).rows(["name"])]
    assert kept == [0, 2]
    assert [row["id"] for row in read_csv(tmp_path / "failures.csv")] == ["n001"]


@pytest.mark.ray
def test_an_item_that_kills_its_actor_costs_one_row(tmp_path):
    rows, _ = squares(tmp_path, items(range(16)), Squarer(deadly=(5,)), Pool(), workers=None)
    assert rows == [n * n for n in range(16) if n != 5]
    assert [row["id"] for row in read_csv(tmp_path / "failures.csv")] == ["n005"]


@dataclass(frozen=True)
class Locator(Worker):
    tag: str

    schema = pa.schema([("pid", pa.int64()), ("tag", pa.string())])

    def process(self, number):
        return {"pid": os.getpid(), "tag": self.tag}


@pytest.mark.ray
def test_actors_are_kept_for_steps_with_their_pool_and_no_longer(tmp_path):
    def pid(step, pool):
        rows = [
            r for _, r in run.map(step, items(range(4)), Locator(step), pool).rows(["pid", "tag"])
        ]
        assert {row["tag"] for row in rows} == {step}
        (only,) = {row["pid"] for row in rows}
        return only

    with Run("test", str(tmp_path), RunSettings(workers=1), {}) as run:
        with run.keeping_actors():
            first = pid("a", Pool())
            assert pid("b", Pool()) == first
            other = pid("c", Pool(num_cpus=0.5))
            wait_until(lambda: not psutil.pid_exists(first))
            run.map("tasks", items(range(4)), Locator("tasks"))
            wait_until(lambda: not psutil.pid_exists(other))
            last = pid("d", Pool())
        wait_until(lambda: not psutil.pid_exists(last))
        assert pid("e", Pool()) != pid("f", Pool())


@ON_RAY_TOO
def test_a_systematic_fault_ends_the_run_early(tmp_path, workers):
    with pytest.raises(RunError, match="all failed"):
        squares(tmp_path, items(range(900)), Squarer(bad=tuple(range(900))), workers=workers)
    assert 50 <= len(read_csv(tmp_path / "failures.csv")) < 450
    assert json.loads((tmp_path / "run.json").read_text())["state"] == "stopped"


class Misplacer(Squarer):
    def process_all(self, payloads):
        for shard in Path(self.bad[0]).glob("*.parquet"):
            shard.unlink(missing_ok=True)
        return super().process_all(payloads)


def test_the_reducer_notices_lost_items(tmp_path):
    with pytest.raises(RunError, match="neither a result nor a failure"):
        squares(tmp_path, items(range(20)), Misplacer(bad=(str(tmp_path / "shards" / "square"),)))


def test_someone_elses_run_json_is_left_alone(tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not written by turnnat"):
        squares(tmp_path, items([1]), Squarer())
    assert (tmp_path / "run.json").read_text() == '{"mine": 1}'


@pytest.mark.ray
def test_private_ray_listens_on_loopback_and_has_no_api_server():
    connect(None)
    import ray

    processes = ray._private.worker._global_node.all_processes
    assert "dashboard" not in processes
    servers = [psutil.Process(processes[name][0].process.pid) for name in ("gcs_server", "raylet")]
    listening = [c.laddr.ip for p in servers for c in p.net_connections() if c.status == "LISTEN"]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert len(os.environ["RAY_AUTH_TOKEN"]) == 64


class Interrupter(Squarer):
    def process(self, number):
        if number in self.deadly:
            raise KeyboardInterrupt
        return super().process(number)


def test_an_interrupted_run_in_this_process_keeps_its_finished_shards(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        squares(tmp_path, items(range(20)), Interrupter(deadly=(12,)))
    rows, counts = squares(tmp_path, items(range(20)), Interrupter())
    assert (rows, counts["kept"]) == ([n * n for n in range(20)], 10)


@pytest.mark.parametrize("after_another_command", [False, True])
def test_a_run_resumes_whichever_write_fills_the_disk(tmp_path, monkeypatch, after_another_command):
    def uses_up(folder, n_writes):
        left = iter(range(n_writes))

        def write_json(*arguments, write=storage.write_json):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(*arguments)

        with monkeypatch.context() as patch, suppress(OSError):
            patch.setattr(storage, "write_json", write_json)
            with suppress(KeyboardInterrupt):
                squares(folder, items(range(20)), Interrupter(deadly=(12,)))
        return next(left, None) is None

    for n_writes in range(100):
        folder = tmp_path / str(n_writes)
        if after_another_command:
            with Run("other", str(folder), RunSettings(workers=0), {}) as run:
                run.map("cube", items([1, 2]), Squarer(bad=(1,)))
        is_full = uses_up(folder, n_writes)
        assert squares(folder, items(range(20)), Interrupter())[0] == [n * n for n in range(20)]
        if after_another_command:
            assert [row["id"] for row in read_csv(folder / "failures-other.csv")] == ["n001"]
        if not is_full:
            break
    assert 3 < n_writes < 99


class Cuber(Squarer):
    schema = pa.schema([("square", pa.int64()), ("cube", pa.int64())])


def test_a_new_column_redoes_the_shards(tmp_path):
    squares(tmp_path, items(range(4)), Squarer())
    assert squares(tmp_path, items(range(4)), Squarer())[1]["kept"] == 4
    assert squares(tmp_path, items(range(4)), Cuber())[1]["kept"] == 0


@pytest.mark.parametrize("row", [{"cube": 8}, {"parts": [{"square": 4, "cube": 8}]}])
def test_a_value_that_the_schema_lacks_is_not_dropped(tmp_path, row):
    class Lavish(Worker):
        schema = pa.schema({"parts": pa.list_(pa.struct({"square": pa.int64()}))})

        def process(self, number):
            return row

    with pytest.raises(RunError, match="a value for cube, which its schema lacks"):
        squares(tmp_path, items([2]), Lavish())


def test_a_node_with_other_code_stores_nothing(tmp_path):
    folder = ShardFolder(str(tmp_path), "square", Cuber().code_fingerprint())
    with pytest.raises(RunError, match="is not the code that started this run"):
        run_shard(Squarer(), items([2]), folder)
    assert not list(tmp_path.iterdir())
