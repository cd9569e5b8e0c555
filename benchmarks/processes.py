"""Running a command while adding up the CPU time and memory of every process that it starts."""

import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

POLL_S = 0.5


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    worker_cpu_s: float
    driver_cpu_s: float
    driver_mb: float
    worker_mb: float
    """The peak resident memory of the largest Ray worker."""

    def __str__(self) -> str:
        return (
            f"{self.wall_s:.1f} s, CPU {self.cpu_s:.1f} s (workers {self.worker_cpu_s:.1f} s, "
            f"driver {self.driver_cpu_s:.1f} s), "
            f"peak memory: driver {self.driver_mb:.0f} MB, worker {self.worker_mb:.0f} MB"
        )


def _peak_mb(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        return max((int(s.split()[1]) / 1000 for s in status if s.startswith("VmHWM")), default=0)


def measure(*arguments: object) -> Usage:
    """Run Python with these arguments, on Linux."""
    started = time.monotonic()
    driver = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    cpu_s: dict[int, float] = {}
    peak_mb: dict[int, float] = {}
    workers = set()
    while driver.status() != psutil.STATUS_ZOMBIE:
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.Error, OSError):
                cpu_s[process.pid] = sum(process.cpu_times()[:2])
                peak_mb[process.pid] = max(peak_mb.get(process.pid, 0), _peak_mb(process.pid))
                if process.name().startswith("ray::"):
                    workers.add(process.pid)
        time.sleep(POLL_S)
    # It has ended, but its times can be read until it is waited for.
    cpu_s[driver.pid] = sum(driver.cpu_times()[:2])
    if driver.wait():
        raise SystemExit(f"{' '.join(driver.args)} ended with {driver.returncode}")
    return Usage(
        time.monotonic() - started,
        sum(cpu_s.values()),
        sum(cpu_s[pid] for pid in workers),
        cpu_s[driver.pid],
        peak_mb[driver.pid],
        max((peak_mb[pid] for pid in workers), default=0),
    )
