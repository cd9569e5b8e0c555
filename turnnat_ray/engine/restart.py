"""Starting the program afresh when it crashes on a file that it reads without Ray.

Nothing in a process can be trusted after a crash. The new program finds its run unfinished and
goes on with Ray, where a crash costs only its own item.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
NOTICE = b"warning: this process crashed on a file, so the run goes on with Ray, to find which\n"

_command_line: list[str] = []


def allow_restart() -> None:
    """Say that the process runs nothing but our own command, and so may be started again."""
    _command_line[:] = [os.getcwd(), sys.executable, *sys.orig_argv[1:]]


def _restart(number: int) -> None:
    folder, *words = _command_line
    try:
        os.write(2, NOTICE)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, CRASHES)
        os.chdir(folder)
        os.execv(words[0], words)
    finally:
        os._exit(128 + number)


_HANDLER = ctypes.CFUNCTYPE(None, ctypes.c_int)(_restart)


@contextmanager
def restarting_after_crash() -> Iterator[None]:
    """Start the program again if the block crashes. Python's own handlers would run too late."""
    set_handler = ctypes.CDLL(None).signal
    set_handler.argtypes, set_handler.restype = (ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p
    earlier = {one: set_handler(one, _HANDLER) for one in (CRASHES if _command_line else ())}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            set_handler(number, handler)
