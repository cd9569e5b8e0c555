"""A private Ray keeps to its allotment, and ends with its driver."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.engine.servers import free_port
from tests.support import TURNNAT, timing_corpus, turnnat, wait_until
from turnnat_ray.engine.allotment import cpus_and_memory

GB = 1 << 30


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


@pytest.mark.ray
def test_ctrl_c_leaves_no_ray_process(tmp_path):
    manifest = timing_corpus(tmp_path, 2)
    # A worker that opens this pipe waits for ever, so the run is still at work when stopped.
    (tmp_path / "talk1.json").unlink()
    os.mkfifo(tmp_path / "talk1.json")
    with psutil.Popen(
        [*TURNNAT, "cache", "vad", "--manifest", manifest, "--output-dir", tmp_path / "out"],
        env=os.environ | {"SLURM_CPUS_PER_TASK": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        wait_until(lambda: any(tmp_path.glob("out/shards/vad/*.parquet")))
        started = run.children(recursive=True)
        assert "raylet" in [process.name() for process in started if is_running(process)]
        os.killpg(run.pid, signal.SIGINT)
        log = run.communicate(timeout=120)[1]
    assert run.returncode == 130
    assert "private Ray on this machine (1 CPUs" in log
    assert "Traceback" not in log
    wait_until(lambda: not any(map(is_running, started)), timeout_s=30)


@pytest.mark.ray
def test_a_wrong_address_fails_at_once(tmp_path):
    flags = "--manifest", timing_corpus(tmp_path, 1), "--output-dir", tmp_path / "out"
    done = turnnat("cache", "vad", *flags, "--address", f"127.0.0.1:{free_port()}")
    assert done.returncode == 1
    assert "cannot join the Ray cluster" in done.stderr
