"""Faults on a cluster of several nodes. Each run must equal an undisturbed one."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pytest

from tests.engine.servers import process_with
from tests.support import (
    DEMO,
    DEMO_MANIFEST,
    TURNNAT,
    read_csv,
    result_files,
    timing_corpus,
    turnnat,
    wait_until,
    write_csv,
)
from turnnat_ray.commands.cache import cache_vad
from turnnat_ray.commands.options.running import CacheVadOptions, StatusOptions
from turnnat_ray.commands.status import show_status
from turnnat_ray.engine import devices, scheduler
from turnnat_ray.engine.cluster import connect, live_nodes
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import ActorExecutor, Pool
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.engine.shards import ShardFolder
from turnnat_ray.io import storage
from turnnat_ray.settings import DeviceSettings
from turnnat_ray.work import Item, Worker

N_ITEMS = 16
SQUARES = [number * number for number in range(N_ITEMS)]
EITHER_EXECUTOR = pytest.mark.parametrize("pool", [None, Pool()], ids=["tasks", "actors"])


@dataclass(frozen=True)
class HeldSquarer(Worker):
    """Notes where each number is worked on, and holds some until the test lets go."""

    notes: Path
    held: tuple = ()
    deadly: tuple = ()

    schema = pa.schema([("square", pa.int64())])

    def process(self, number):
        import ray

        place = {"pid": os.getpid(), "node": ray.get_runtime_context().get_node_id()}
        storage.write_json(str(self.notes / f"{number}.json"), place)
        if number in self.deadly:
            os.kill(os.getpid(), signal.SIGKILL)
        if number in self.held:
            wait_until((go := self.notes / "go").exists)
            # A worker outlives its node by a moment, in which it must not finish.
            wait_until(lambda: storage.read_json(str(go)) != place["node"])
        return {"square": number * number}

    def place_of(self, number):
        wait_until((note := self.notes / f"{number}.json").exists)
        return json.loads(note.read_text())

    def nodes_used(self):
        return {json.loads(note.read_text())["node"] for note in self.notes.glob("*.json")}

    def let_go(self, except_on=None):
        storage.write_json(str(self.notes / "go"), except_on)


def squares(
    folder, worker, pool=None, n_items=N_ITEMS, max_crashes=scheduler.MAX_CRASHES, workers=None
):
    items = [Item(f"n{number:02d}", str(number), 1, number) for number in range(n_items)]
    with (
        mock.patch.object(scheduler, "MAX_CRASHES", max_crashes),
        Run("test", str(folder), RunSettings(workers=workers), {}) as run,
    ):
        results = run.map("square", items, worker, pool)
        return [row["square"] for _, row in results.rows(["square"])], run.failures.to_pylist()


def vad_counts(manifest, folder):
    assert cache_vad(CacheVadOptions(manifest=manifest, output_dir=folder)).exit_code == 0
    return storage.read_json(f"{folder}/run.json")["steps"]["vad"]


@pytest.fixture(scope="module")
def driver(cluster):
    """A process that has joined the cluster. This one has a private Ray."""
    with process_with(cluster.variables) as process:
        process.submit(connect, cluster.address).result()
        yield process


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return timing_corpus(tmp_path_factory.mktemp("corpus"), 100, duration_s=30)


@pytest.fixture(scope="module")
def undisturbed(driver, corpus, tmp_path_factory):
    driver.submit(vad_counts, corpus, folder := tmp_path_factory.mktemp("undisturbed")).result()
    return result_files(folder)


def test_a_killed_worker_changes_nothing(driver, tmp_path):
    worker = HeldSquarer(tmp_path, held=(5,))
    run = driver.submit(squares, tmp_path / "out", worker)
    victim = worker.place_of(5)["pid"]
    os.kill(victim, signal.SIGKILL)
    worker.let_go()
    assert run.result() == (SQUARES, [])
    assert worker.place_of(5)["pid"] != victim


@EITHER_EXECUTOR
def test_a_lost_node_counts_against_no_item(cluster, driver, tmp_path, pool):
    worker = HeldSquarer(tmp_path, held=(1,))
    # Every item is alone in its shard, and a single crash would make it a failure.
    run = driver.submit(squares, tmp_path / "out", worker, pool, n_items=4, max_crashes=1)
    cluster.remove_node(victim := worker.place_of(1)["node"])
    worker.let_go(except_on=victim)
    cluster.add_node()
    assert run.result() == (SQUARES[:4], [])
    assert worker.place_of(1)["node"] != victim


def shards_done_after_a_loss(folder):
    import ray

    worker, nodes = HeldSquarer(folder), set(live_nodes())
    shards = ShardFolder(str(folder), "square", worker.code_fingerprint())
    with closing(ActorExecutor(worker, shards, None, Pool())) as pool:
        n_actors = pool.n_slots()
        wait_until(lambda: pool.make_room(n_actors, nodes) == n_actors)
        (folder / "all-up").touch()
        wait_until(lambda: not nodes <= live_nodes().keys())
        wait_until(lambda: pool.make_room(n_actors, set(live_nodes())) == n_actors)
        reports = ray.get([pool.submit([Item(f"n{n}", "", 1, n)]) for n in range(n_actors)])
    return sum(report.n_done for report in reports)


def test_no_shard_goes_to_an_actor_whose_node_was_lost_while_it_waited(cluster, driver, tmp_path):
    run = driver.submit(shards_done_after_a_loss, tmp_path)
    wait_until(lambda: (tmp_path / "all-up").exists() or run.done())
    cluster.remove_node(min(cluster.nodes))
    cluster.add_node()
    assert run.result() >= len(cluster.nodes)


@EITHER_EXECUTOR
def test_an_added_node_takes_work_and_status_shows_the_run(cluster, driver, tmp_path, pool):
    worker = HeldSquarer(tmp_path, held=tuple(range(N_ITEMS)))
    run = driver.submit(squares, tmp_path / "out", worker, pool)
    wait_until(lambda: worker.nodes_used() == cluster.nodes)
    (step,) = show_status(StatusOptions(run_dir=tmp_path)).tables["steps"].to_pylist()
    assert (step["state"], step["planned"], step["done"]) == ("running", N_ITEMS, 0)
    added = cluster.add_node()
    wait_until(lambda: added in worker.nodes_used())
    worker.let_go()
    assert run.result() == (SQUARES, [])
    cluster.remove_node(added)


def unmet_demand(address):
    """Count the requests that an autoscaler would add nodes for, by what they ask for."""
    from ray._raylet import GcsClient
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    counts = Counter()
    for waiting in get_cluster_resource_state(GcsClient(address)).pending_resource_requests:
        counts[" ".join(waiting.request.resources_bundle)] += waiting.count
    return counts


@pytest.fixture(scope="module")
def demand(cluster):
    with process_with(cluster.variables) as process:
        yield lambda: process.submit(unmet_demand, cluster.address).result()


@pytest.mark.parametrize(("workers", "n_unmet"), [(None, 2), (7, 5), (64, N_ITEMS - 2)])
def test_a_pool_asks_for_what_its_queue_needs(cluster, driver, demand, tmp_path, workers, n_unmet):
    assert len(cluster.nodes) == 2
    worker = HeldSquarer(tmp_path, held=tuple(range(N_ITEMS)))
    run = driver.submit(squares, tmp_path / "out", worker, Pool(), workers=workers)
    try:
        wait_until(lambda: worker.nodes_used() == cluster.nodes)
        wait_until(lambda: demand() == {"CPU": n_unmet}, timeout_s=30)
    finally:
        worker.let_go()
    assert run.result() == (SQUARES, [])
    wait_until(lambda: not demand(), timeout_s=30)


def test_a_pool_waits_for_gpus_and_its_demand_ends_with_a_killed_driver(cluster, demand, tmp_path):
    with process_with(cluster.variables) as doomed:
        doomed.submit(connect, cluster.address).result()
        pid = doomed.submit(os.getpid).result()
        doomed.submit(squares, tmp_path, HeldSquarer(tmp_path), POOLS["cuda"], workers=4)
        try:
            wait_until(lambda: demand() == {"GPU": 4}, timeout_s=60)
        finally:
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not demand(), timeout_s=60)


def chosen_device(folder, **settings):
    with (
        Run("test", str(folder), RunSettings(), {}) as run,
        mock.patch.object(devices, "log") as log,
    ):
        return choose_device(run, DeviceSettings(**settings)), str(log.warning.call_args)


def test_waiting_for_nodes_says_that_it_waits_for_gpus_only_if_asked(driver, tmp_path):
    device, warning = driver.submit(chosen_device, tmp_path, wait_for_nodes=True).result()
    assert device == "cpu"
    assert "--device cuda waits" in warning
    asked = driver.submit(chosen_device, tmp_path, wait_for_nodes=True, device="cuda")
    assert asked.result() == ("cuda", "None")


def test_a_file_that_always_crashes_its_worker_is_one_failure(driver, tmp_path):
    rows, failures = driver.submit(squares, tmp_path, HeldSquarer(tmp_path, deadly=(5,))).result()
    assert rows == [square for square in SQUARES if square != 25]
    assert [failure["id"] for failure in failures] == ["n05"]
    assert "crashed its worker 3 times" in failures[0]["reason"]


def test_a_killed_driver_resumes(cluster, driver, corpus, undisturbed, tmp_path):
    flags = "--manifest", corpus, "--output-dir", tmp_path, "--workers", "1", "--address", "auto"
    with subprocess.Popen([*TURNNAT, "cache", "vad", *flags], env=cluster.environment) as run:
        wait_until(lambda: any(tmp_path.glob("shards/vad/*.parquet")))
        run.kill()
    assert show_status(StatusOptions(run_dir=tmp_path)).summary == {str(tmp_path): "killed"}
    assert driver.submit(vad_counts, corpus, tmp_path).result()["kept"] > 0
    assert result_files(tmp_path) == undisturbed


def test_truncated_shards_and_cache_files_are_redone(driver, tmp_path):
    driver.submit(vad_counts, DEMO_MANIFEST, tmp_path).result()
    expected = result_files(tmp_path)
    for file in [*tmp_path.glob("shards/vad/*"), next(tmp_path.glob("profiles/*/*.npz"))]:
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    assert driver.submit(vad_counts, DEMO_MANIFEST, tmp_path).result()["kept"] == 0
    assert result_files(tmp_path) == expected


def test_storage_that_is_away_for_seconds_changes_nothing(driver, s3, bucket, tmp_path):
    for call in DEMO.glob("synthetic*"):
        storage.write_bytes(f"{bucket}/in/{call.name}", call.read_bytes())
    run = driver.submit(vad_counts, f"{bucket}/in/synthetic.csv", f"{bucket}/out")
    wait_until(lambda: storage.list_names(f"{bucket}/out/shards/vad") or run.done())
    with s3.away():
        time.sleep(3)
        assert not run.done()
    assert run.result()["failed"] == 0
    driver.submit(vad_counts, DEMO_MANIFEST, tmp_path).result()
    for file in [*tmp_path.glob("*.npz"), tmp_path / "recordings.csv"]:
        assert storage.read_bytes(f"{bucket}/out/{file.name}") == file.read_bytes()


def test_a_manifest_that_grew_by_a_hundredth_redoes_a_hundredth(driver, corpus, tmp_path):
    driver.submit(vad_counts, corpus, tmp_path).result()
    shutil.copy(corpus.with_name("talk0.json"), corpus.with_name("new.json"))
    rows = [{"id": "new", "timing_path": "new.json"}, *read_csv(corpus)]
    counts = driver.submit(vad_counts, write_csv(corpus.with_name("grown.csv"), rows), tmp_path)
    assert (counts.result()["kept"], counts.result()["done"]) == (100, 1)


@pytest.mark.parametrize("hidden", ["input", "output"])
def test_a_path_that_nodes_cannot_see_stops_the_run_first(
    cluster, corpus, with_own_disk, tmp_path, hidden
):
    (private := tmp_path / "private").mkdir()
    source = private if hidden == "input" else tmp_path
    output = (private if hidden == "output" else tmp_path) / "out"
    copy_first = ["sh", "-c", f'cp {corpus.parent}/* "$0" && exec "$@"', source]
    flags = "--manifest", source / corpus.name, "--output-dir", output, "--address", cluster.address
    done = subprocess.run(
        [*with_own_disk(private), *copy_first, *TURNNAT, "cache", "vad", *flags],
        env=cluster.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert f"cannot see {private}" in done.stderr
    assert not list(tmp_path.rglob("*.npz"))


def test_a_full_disk_is_named_and_the_run_resumes(
    cluster, corpus, undisturbed, with_own_disk, tmp_path
):
    # The cluster's nodes cannot see this disk, so the first run has a private Ray.
    (disk := tmp_path / "disk").mkdir()
    keep_afterwards = [
        "sh",
        "-c",
        f'"$@"; code=$?; cp -a {disk} "$0"; exit $code',
        tmp_path / "out",
    ]
    flags = "--manifest", corpus, "--output-dir", disk, "--address", "local"
    done = subprocess.run(
        [*with_own_disk(disk, "500k"), *keep_afterwards, *TURNNAT, "cache", "vad", *flags],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert f"error: the disk is full at {disk}" in done.stderr
    flags = "--manifest", corpus, "--output-dir", tmp_path / "out", "--address", cluster.address
    assert turnnat("cache", "vad", *flags, env=cluster.environment).returncode == 0
    assert storage.read_json(f"{tmp_path}/out/run.json")["steps"]["vad"]["kept"] > 0
    assert result_files(tmp_path / "out") == undisturbed
