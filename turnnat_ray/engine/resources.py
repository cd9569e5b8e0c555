"""The CPUs, memory and temporary folder that a private Ray may use.

Ray heeds a container's limits and CUDA_VISIBLE_DEVICES, but not CPU affinity, Slurm's variables
or the limits of a nested control group.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from turnnat_ray.engine.lock import is_taken, locked

# The driver with Ray's servers, and one worker with Silero, the built-in model or LiveKit's.
BASE_MEMORY_BYTES = 700 << 20
WORKER_MEMORY_BYTES = 650 << 20


def _slurm(name: str) -> int:
    """Return a Slurm limit; 0 stands for none."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _control_group_limits(root: Path, name: str) -> Iterator[list[int]]:
    """Yield the numbers in a limit's file, for this process's group and each one above it."""
    with suppress(FileNotFoundError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            for folder in (Path(group), *Path(group).parents):
                file = root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name
                # A group without a limit has no such file, or one that says "max".
                with suppress(OSError, ValueError):
                    yield [int(word) for word in file.read_text().split()]


def cpus_and_memory(n_machine_cpus: int, root: Path = Path("/")) -> tuple[int, int]:
    """Return how many workers fit the allotted CPUs and memory, and that memory in bytes."""
    cpu_limits = [
        n_machine_cpus,
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0,
        _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE"),
        *(max(1, quota // period) for quota, period in _control_group_limits(root, "cpu.max")),
    ]
    n_cpus = min(filter(None, cpu_limits), default=1)
    memory_limits = [
        psutil.virtual_memory().total,
        (_slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * n_cpus) << 20,
        *(limit for (limit,) in _control_group_limits(root, "memory.max")),
        *(limit for (limit,) in _control_group_limits(root, "memory.limit_in_bytes")),
    ]
    memory_bytes = min(filter(None, memory_limits))
    n_fitting = (memory_bytes - BASE_MEMORY_BYTES) // WORKER_MEMORY_BYTES
    return max(1, min(n_cpus, n_fitting)), memory_bytes


PREFIX = "turnnat-"
# Written once the folder is locked, so a folder with this file and no lock has lost its driver.
OWNED_FILE = "private-ray"
# Ray adds up to 66 bytes to its folder's path for sockets, and macOS allows 103.
MAX_ROOT_BYTES = 18


def _remove(folder: Path) -> None:
    # Ray's agents outlive a killed driver by a minute. This folder's are those that log to it.
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            files = process.open_files() if (process.info["name"] or "").startswith("ray::") else ()
            if any(Path(file.path).is_relative_to(folder.resolve()) for file in files):
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a new folder, having removed this user's abandoned ones."""
    root = tempfile.gettempdir()
    root = root if len(os.fsencode(root)) <= MAX_ROOT_BYTES else "/tmp"
    for earlier in Path(root).glob(f"{PREFIX}*"):
        with suppress(OSError):  # It is someone else's, or another run has just removed it.
            is_ours = earlier.lstat().st_uid == os.getuid() and (earlier / OWNED_FILE).exists()
            if is_ours and not is_taken(str(earlier)):
                _remove(earlier)
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=root))
    try:
        with locked(str(folder)):
            (folder / OWNED_FILE).touch()
            yield str(folder)
    finally:
        _remove(folder)
