"""A private Ray keeps to its allotment, and ends with its driver."""

import json
import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.engine.servers import free_port
from tests.support import TURNNAT, timing_corpus, turnnat, wait_until
from turnnat_ray.engine.resources import cpus_and_memory, scratch_folder
from turnnat_ray.engine.scheduler import POLL_S

GB = 1 << 30
ON_RAY = "--address", "local"
"""So small a job would otherwise start none."""


@pytest.fixture
def large_machine(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = psutil.virtual_memory()._replace(total=256 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("slurm", "expected"),
    [
        ({}, (64, 256 * GB)),
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "8", "MEM_PER_CPU": "2048"}, (4, 8 * GB)),
        ({"CPUS_ON_NODE": "8", "MEM_PER_NODE": "2048"}, (2, 2 * GB)),
    ],
)
def test_affinity_and_slurm_limit_the_workers(
    large_machine, monkeypatch, tmp_path, slurm, expected
):
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert cpus_and_memory(128, tmp_path) == expected


def test_limits_of_an_enclosing_control_group_count(large_machine, tmp_path):
    for path, text in {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/cpu.max": "600000 100000\n",
        "sys/fs/cgroup/job/memory.max": f"{16 * GB}\n",
        "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
    }.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert cpus_and_memory(128, tmp_path) == (6, 16 * GB)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def temp_root():
    """A temporary folder that no other test's Ray uses, and short enough for sockets."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


def default_signals():
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def stuck_run(folder, temp_root):
    manifest = timing_corpus(folder, 2)
    # A worker that opens this pipe waits, so the run is still at work when stopped.
    (folder / "talk1.json").unlink()
    os.mkfifo(folder / "talk1.json")
    with psutil.Popen(
        [*TURNNAT, "cache", "vad", "--manifest", manifest, "--output-dir", folder / "out", *ON_RAY],
        env=os.environ | {"SLURM_CPUS_PER_TASK": "1", "TMPDIR": str(temp_root)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=default_signals,
    ) as run:
        try:
            yield run
        finally:
            with suppress(psutil.NoSuchProcess):
                run.kill()


def ray_processes(run):
    started = run.children(recursive=True)
    assert "raylet" in [process.name() for process in started if is_running(process)]
    return started


def send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@pytest.mark.ray
@pytest.mark.parametrize(
    ("number", "reaches_all", "is_head_first"),
    [
        (signal.SIGINT, False, False),
        (signal.SIGTERM, False, False),
        (signal.SIGTERM, True, False),
        (signal.SIGTERM, True, True),
    ],
    ids=["ctrl-c", "sigterm", "to every process, as from Slurm", "to the head first"],
)
def test_a_signal_ends_a_run_cleanly(tmp_path, temp_root, number, reaches_all, is_head_first):
    with stuck_run(tmp_path, temp_root) as run:
        wait_until(lambda: any(tmp_path.glob("out/shards/vad/*.parquet")))
        started = ray_processes(run)
        if is_head_first:
            (head,) = (one for one in started if is_running(one) and one.name() == "gcs_server")
            head.send_signal(number)
            time.sleep(2 * POLL_S)  # By then the driver is waiting for a head that has died.
        os.killpg(run.pid, number) if number == signal.SIGINT else run.send_signal(number)
        if reaches_all:
            send(number, started)
        log = run.communicate(timeout=120)[1]
    assert run.returncode == 128 + number
    assert log.splitlines() == [
        "Started a private Ray on this machine (1 CPUs, loopback only)",
        "Interrupted. Run the same command to resume.",
    ]
    assert json.loads((tmp_path / "out/run.json").read_text())["state"] == "stopped"
    wait_until(lambda: not any(map(is_running, started)), timeout_s=30)
    assert not list(temp_root.glob("turnnat-*"))


@pytest.mark.ray
def test_sigterm_while_ray_starts_leaves_nothing(tmp_path, temp_root):
    with stuck_run(tmp_path, temp_root) as run:
        wait_until(lambda: any(temp_root.glob("turnnat-*/session_latest/logs/gcs_server.out")))
        started = run.children(recursive=True)
        run.terminate()
        log = run.communicate(timeout=120)[1]
    assert (run.returncode, log) == (143, "Interrupted. Run the same command to resume.\n")
    wait_until(lambda: not any(map(is_running, started)), timeout_s=30)
    assert not list(temp_root.glob("turnnat-*"))


@pytest.mark.ray
def test_a_rerun_removes_what_a_killed_run_left(tmp_path, temp_root):
    with stuck_run(tmp_path, temp_root) as run:
        wait_until(lambda: any(tmp_path.glob("out/shards/vad/*.parquet")))
        started = ray_processes(run)
    (half_written := tmp_path / "out" / f".{'0' * 32}.partial").write_text("half")
    (abandoned,) = temp_root.glob("turnnat-*")
    (users := temp_root / "turnnat-notes").mkdir()
    (tmp_path / "talk1.json").unlink()
    flags = "--manifest", timing_corpus(tmp_path, 2), "--output-dir", tmp_path / "out", *ON_RAY
    done = turnnat("cache", "vad", *flags, env=os.environ | {"TMPDIR": str(temp_root)})
    assert done.returncode == 0
    assert not any(map(is_running, started))
    assert not abandoned.exists()
    assert not half_written.exists()
    assert list(temp_root.glob("turnnat-*")) == [users]


def test_the_folder_of_a_live_ray_is_left_alone(temp_root, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(temp_root))
    with scratch_folder() as first:
        with scratch_folder():
            pass
        assert list(temp_root.iterdir()) == [Path(first)]


@pytest.mark.ray
def test_a_wrong_address_fails_at_once(tmp_path):
    flags = "--manifest", timing_corpus(tmp_path, 1), "--output-dir", tmp_path / "out"
    done = turnnat("cache", "vad", *flags, "--address", f"127.0.0.1:{free_port()}")
    assert done.returncode == 1
    assert "cannot join the Ray cluster" in done.stderr
