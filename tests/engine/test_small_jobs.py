"""Work that is less than Ray's start stays in the process that asked for it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextvars import ContextVar
from dataclasses import dataclass

import pyarrow as pa
import pytest
from threadpoolctl import ThreadpoolController

from tests.engine.test_engine import Squarer
from tests.engine.test_stuck_items import Reader
from tests.support import DEMO_MANIFEST, ROOT, result_files, run, turnnat
from turnnat_ray.engine import cluster, small_jobs
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.engine.shards import mapped_ahead
from turnnat_ray.errors import RunError
from turnnat_ray.work import Item, Worker


class RayWasAskedForError(Exception):
    pass


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    def connect(_address):
        raise RayWasAskedForError

    monkeypatch.setattr(cluster, "connect", connect)
    monkeypatch.setattr(cluster, "is_connected", lambda: False)
    monkeypatch.setattr("turnnat_ray.engine.resources.cpus_and_memory", lambda _: (2, 0))


@dataclass(frozen=True)
class Whereabouts(Worker):
    """Sleeps for its payload's seconds."""

    schema = pa.schema({"process": pa.int64(), "thread": pa.string()})

    def process(self, seconds):
        time.sleep(seconds)
        return {"process": os.getpid(), "thread": threading.current_thread().name}


def work(folder, worker, payloads, cost_s, pool=None, **settings):
    items = [Item(f"n{n:03d}", str(n), cost_s, payload) for n, payload in enumerate(payloads)]
    with Run("test", str(folder), RunSettings(**settings), {}) as own:
        rows = own.map("step", items, worker, pool).rows(worker.schema.names)
        return [row for _, row in rows], own.reasons("step")


@pytest.mark.slow
def test_a_small_job_starts_no_ray_says_so_and_gives_the_same_files(tmp_path):
    flags = "score", "--manifest", DEMO_MANIFEST, "--output-dir", tmp_path / "out"
    done = turnnat(*flags, "--cache-dir", tmp_path / "cold")
    assert done.returncode == 0
    assert "in this process, without Ray" in done.stderr
    assert "Started a private Ray" not in done.stderr
    small = result_files(tmp_path / "out")
    assert run(*flags, "--recompute") == 0
    assert result_files(tmp_path / "out") == small


@pytest.mark.parametrize("settings", [{"workers": 1}, {"address": "local"}, {"address": "auto"}])
def test_whoever_names_workers_or_a_cluster_gets_ray(tmp_path, settings):
    with pytest.raises(RayWasAskedForError):
        work(tmp_path, Squarer(), range(2), 0.01, **settings)


def test_the_environments_cluster_counts_as_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    with pytest.raises(RayWasAskedForError):
        work(tmp_path, Squarer(), range(2), 0.01)


@pytest.mark.parametrize(("cost_s", "pool"), [(3, None), (1, Pool())])
def test_a_large_job_goes_to_ray_before_any_work(tmp_path, cost_s, pool):
    with pytest.raises(RayWasAskedForError):
        work(tmp_path, Squarer(), range(10), cost_s, pool)
    assert not list(tmp_path.glob("shards/step/*"))


def test_a_job_that_only_looked_large_stays(tmp_path):
    rows, _ = work(tmp_path, Squarer(), range(10), cost_s=2)
    assert [row["square"] for row in rows] == [n * n for n in range(10)]


@pytest.mark.ray
def test_a_job_that_only_looked_small_moves_to_ray_and_keeps_what_is_done(tmp_path):
    program = f"""
import json, os
from tests.engine.test_small_jobs import Whereabouts, small_jobs, work
small_jobs.RAY_START_S, small_jobs.TRIAL_S = 0.5, 0.02
rows, _ = work({str(tmp_path)!r}, Whereabouts(), [0.2] * 24, 0.02)
print(json.dumps([row["process"] == os.getpid() for row in rows]))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE)
    were_here = json.loads(done.stdout)
    assert len(were_here) == 24
    assert 0 < sum(were_here) <= small_jobs.MAX_THREADS + 1
    step = json.loads((tmp_path / "run.json").read_text())["steps"]["step"]
    assert (step["planned"], step["done"], step["kept"]) == (24, 24, 0)


@pytest.mark.parametrize(("pool", "n_threads"), [(None, 2), (Pool(), 1)])
def test_threads_share_the_work_but_never_a_pools_model(tmp_path, pool, n_threads):
    rows, _ = work(tmp_path, Whereabouts(), [0.1] * 6, 0.01, pool)
    assert len({row["thread"] for row in rows}) == n_threads


@pytest.mark.slow
def test_a_bad_item_and_one_stuck_on_a_thread_cost_a_row_each(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    worker = Reader(bad=(2,), pipe=str(pipe))
    rows, reasons = work(tmp_path / "out", worker, range(9), 0.01, item_timeout_s=1)
    os.close(os.open(pipe, os.O_WRONLY))
    assert [row["square"] for row in rows] == [n * n for n in range(9) if n not in (2, 5)]
    assert reasons["n002"] == "2 is bad"
    assert "stopped after 1 s" in reasons["n005"]


def test_an_error_on_a_thread_that_must_end_the_run_does(tmp_path):
    class Doomed(Squarer):
        def process(self, number):
            raise RunError("the disk is full")

    with pytest.raises(RunError, match="the disk is full"):
        work(tmp_path, Doomed(), range(4), 0.01)


def test_ctrl_c_waits_for_the_calls_that_began_and_starts_no_more(request):
    # A shell starts a job in the background with Ctrl-C ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    began, ended = [], []

    def call(number):
        began.append(number)
        if number == 1:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.5)
        ended.append(number)

    with pytest.raises(KeyboardInterrupt), mapped_ahead(call, range(20), 2) as results:
        list(results)
    assert sorted(ended) == sorted(began)
    assert len(began) < 20


def test_threads_see_the_runs_context():
    (variable := ContextVar("listing")).set("stamps")
    with mapped_ahead(lambda _: variable.get(None), range(4), 2) as results:
        assert list(results) == ["stamps"] * 4


def test_numpy_keeps_to_one_thread_during_a_run_and_no_longer(tmp_path):
    if not (blas := ThreadpoolController().select(prefix="libscipy_openblas")):
        pytest.skip("this NumPy does not bring its own OpenBLAS")

    def n_threads():
        return blas.info()[0]["num_threads"]

    # SciPy's copy, if that is loaded, has the same name.
    blas = blas.select(
        filepath=[one["filepath"] for one in blas.info() if "64_" in one["filepath"]]
    )
    with blas.limit(limits=2):
        with Run("test", str(tmp_path), RunSettings(), {}):
            assert n_threads() == 1
        assert n_threads() == 2
