"""An item that overruns its time costs one row, and is named while it is slow."""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.engine.test_engine import Squarer, items
from tests.support import read_csv, run, shown, timing_corpus, wait_until
from turnnat_ray.commands.options.running import StatusOptions
from turnnat_ray.commands.status import show_status
from turnnat_ray.engine import watch
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.work import Item

EVERYWHERE = pytest.mark.parametrize(
    ("workers", "pool"),
    [
        pytest.param(0, None, id="here"),
        pytest.param(None, None, marks=pytest.mark.ray, id="tasks"),
        pytest.param(None, Pool(), marks=pytest.mark.ray, id="actors"),
    ],
)


@dataclass(frozen=True)
class Reader(Squarer):
    """Reads a pipe before it squares 5."""

    pipe: str = ""
    is_batching: bool = False

    def batch_length(self, payloads):
        return len(payloads) if self.is_batching else 1

    def process(self, number):
        if number == 5:
            with open(self.pipe) as pipe:
                pipe.read()
        return super().process(number)


class LockHolder(Squarer):
    def setup(self):
        watch.LAST_RESORT_S = 0.5

    def process(self, number):
        # Unlike CDLL, this keeps the interpreter's lock.
        ctypes.PyDLL(None).sleep(3600 if number == 1 else 0)
        return super().process(number)


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return str(tmp_path / "pipe")


def squares(folder, worker, pool=None, n_items=12, **settings):
    with Run("test", str(folder), RunSettings(**settings), {}) as run:
        results = run.map("square", items(range(n_items)), worker, pool)
        return [row["square"] for _, row in results.rows(["square"])], run.reasons("square")


@pytest.mark.slow
@EVERYWHERE
@pytest.mark.parametrize("is_batching", [False, True], ids=["singly", "batched"])
def test_a_stuck_item_costs_one_row(tmp_path, pipe, workers, pool, is_batching):
    worker = Reader(pipe=pipe, is_batching=is_batching)
    rows, reasons = squares(tmp_path, worker, pool, 16, workers=workers, item_timeout_s=1)
    assert rows == [n * n for n in range(16) if n != 5]
    assert list(reasons) == ["n005"]
    assert "stopped after 1 s" in reasons["n005"]
    assert "--item-timeout-s" in reasons["n005"]
    assert not watch.read_notes(str(tmp_path))


@pytest.mark.ray
def test_native_code_that_stops_every_thread_costs_one_row(tmp_path):
    rows, reasons = squares(tmp_path, LockHolder(), Pool(), 3, item_timeout_s=0.5)
    assert (rows, list(reasons)) == ([0, 4], ["n001"])


@pytest.mark.slow
def test_the_limit_is_for_each_item_and_not_for_its_shard(tmp_path):
    class Sleeper(Squarer):
        def process(self, number):
            time.sleep(0.3)
            return super().process(number)

    # The first is so costly that all the others share a shard.
    planned = [Item(f"n{number}", str(number), 0 if number else 9, number) for number in range(6)]
    with Run("test", str(tmp_path), RunSettings(workers=0, item_timeout_s=1), {}) as run:
        assert len(run.map("square", planned, Sleeper())) == 6
    assert len(list(tmp_path.glob("shards/square/*"))) == 2


def test_the_default_limit_grows_with_the_item():
    short, long = (watch.limit_s([Item("", "", cost_s, 0)], None) for cost_s in (0.01, 60))
    assert (short, long) == (301, 6300)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, pytest.param(None, marks=pytest.mark.ray)])
def test_status_names_the_slow_item_and_counts_all_that_have_ended(tmp_path, pipe, workers):
    def seen():
        status = show_status(StatusOptions(run_dir=tmp_path / "out"))
        return status.tables["steps"].to_pylist()[0], shown(status).splitlines()[-1]

    if workers is None:  # Ray's processes would end with the thread that started them.
        squares(tmp_path / "first", Squarer())
    with ThreadPoolExecutor() as threads:
        settings = {"workers": workers, "item_timeout_s": 20}
        running = threads.submit(squares, tmp_path / "out", Reader(pipe=pipe), None, 6, **settings)
        wait_until(lambda: watch.read_notes(str(tmp_path / "out")))
        wait_until(lambda: seen()[0]["done"] >= (5 if workers is None else 1), timeout_s=15)
        step, last_line = seen()
        os.close(os.open(pipe, os.O_WRONLY))
    assert "square: n005 has taken" in last_line
    assert "stopped at 20 s" in last_line
    assert step["left_s"] is None
    assert running.result() == ([n * n for n in range(6)], {})
    assert not watch.read_notes(str(tmp_path / "out"))


@pytest.mark.slow
def test_a_pipe_as_audio_is_one_row_of_a_scoring_run(tmp_path):
    manifest = timing_corpus(tmp_path, 3, duration_s=20)
    flags = "--manifest", manifest, "--output-dir", tmp_path / "out", "--no-report"
    assert run("score", *flags) == 0
    os.mkfifo(tmp_path / "stuck.wav")
    rows = manifest.read_text().replace("timing_path", "timing_path,audio_path")
    manifest.write_text(f"{rows}stuck,,stuck.wav\n")
    assert run("score", *flags, "--item-timeout-s", 2) == 3
    (failure,) = read_csv(tmp_path / "out/failures.csv")
    assert failure["id"] == "stuck"
    assert "stopped after 2 s" in failure["reason"]
