"""Keeping Whisper's large buffers in the heap from one window to the next.

glibc would hand each back to the system, and faulting them in again takes a quarter of the
encoder's time.
"""

import ctypes
import platform

KEPT_BYTES = 1 << 29
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8

WORKER_ENVIRONMENT = (("MALLOC_ARENA_MAX", "1"),)
"""For a process that starts many threads before Whisper, after which it is too late to say so."""


def keep_buffers() -> None:
    """Set this for the whole process. It does nothing without glibc."""
    if platform.libc_ver()[0] == "glibc":
        for option in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, KEPT_BYTES), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(*option)
