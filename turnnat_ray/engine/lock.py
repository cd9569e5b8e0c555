"""One run at a time in a folder. A second waits its turn; a killed one leaves nothing to clean."""

import errno
import fcntl
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from random import uniform
from typing import Protocol

from turnnat_ray.errors import InputError, RunError, TurnNatError
from turnnat_ray.io import storage

log = logging.getLogger(__name__)

LOCK_FILE = ".lock"
LEASE_FOLDER = ".leases"
LEASE_S = 60
RENEW_EVERY_S = 10
RETRY_EVERY_S = 0.5


class FolderLock(Protocol):
    """A run's sole claim on its output folder."""

    def is_taken(self) -> bool:
        """Tell whether a live run holds the folder."""

    def try_acquire(self) -> bool: ...

    def confirm(self) -> None:
        """Raise if the folder has passed to another run."""

    def release(self) -> None: ...


class _KernelLock:
    """The lock of a folder on a filesystem. The kernel releases it when its holder dies."""

    def __init__(self, folder: str) -> None:
        self._path = storage.join(folder, LOCK_FILE)

    def is_taken(self) -> bool:
        try:
            with open(self._path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def try_acquire(self) -> bool:
        os.makedirs(storage.parent(self._path), exist_ok=True)
        self._file = open(self._path, "ab")  # noqa: SIM115
        is_ours = False
        try:
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed the file just after it was opened here.
                is_ours = os.path.samestat(os.fstat(self._file.fileno()), os.stat(self._path))
        finally:
            if not is_ours:
                self._file.close()
        return is_ours

    def confirm(self) -> None:
        pass

    def release(self) -> None:
        with self._file:
            storage.remove(self._path)


def _process_table() -> str:
    """Name the set of processes whose ids mean here what they meant to their owner."""
    namespace = storage.stamp("/proc/self/ns/pid") and os.readlink("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace}"


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


class _Lease:
    """For object storage: each contender writes a file of its own, then looks for others.

    Of two that overlap, at least one sees the other and steps back.
    """

    def __init__(self, folder: str) -> None:
        self._folder = storage.join(folder, LEASE_FOLDER)
        self._path = storage.join(self._folder, f"{uuid.uuid4().hex}.json")
        self._released = threading.Event()
        self._renewing = threading.Lock()
        self._is_lost = False

    def _others(self) -> dict[str, bool]:
        """Return the other leases, and whether each one's holder is alive."""
        others = {}
        for name in storage.list_names(self._folder):
            if name.endswith(".json") and (path := storage.join(self._folder, name)) != self._path:
                with suppress(InputError, FileNotFoundError):  # It was released meanwhile.
                    lease = storage.read_json(path)
                    is_gone = lease["host"] == _process_table() and not _is_running(lease["pid"])
                    others[path] = time.time() < lease["expires"] and not is_gone
        return others

    def _write(self) -> None:
        expires = time.time() + LEASE_S
        lease = {"host": _process_table(), "pid": os.getpid(), "expires": expires}
        storage.write_json(self._path, lease)
        self._expires = expires

    def _renew(self) -> None:
        with self._renewing:
            if self._released.is_set() or self._is_lost:
                return
            # A run that takes over an expired lease removes it.
            self._is_lost = not storage.exists(self._path)
            if not self._is_lost:
                self._write()

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_EVERY_S):
            with suppress(TurnNatError):  # The run meets the same outage, and reports it.
                self._renew()

    def is_taken(self) -> bool:
        return any(self._others().values())

    def try_acquire(self) -> bool:
        if self.is_taken():
            return False
        self._write()
        others = self._others()
        if any(others.values()):
            storage.remove(self._path)
            return False
        for path in others:
            storage.remove(path)
        threading.Thread(target=self._keep_renewing, daemon=True).start()
        return True

    def confirm(self) -> None:
        if time.time() > self._expires - RENEW_EVERY_S:
            self._renew()
        if self._is_lost:
            raise RunError(
                f"this run was silent for over {LEASE_S} s, "
                f"and another has taken over {storage.parent(self._folder)}"
            )

    def release(self) -> None:
        with self._renewing:
            self._released.set()
        with suppress(TurnNatError):  # It expires by itself.
            storage.remove(self._path)


def _lacks_locks(error: OSError) -> bool:
    """Lustre and NFS can be mounted without locks."""
    return error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def is_taken(folder: str) -> bool:
    """Tell whether a live run holds a folder, without taking it."""
    if not storage.is_uri(folder):
        try:
            return _KernelLock(folder).is_taken()
        except OSError as error:
            if not _lacks_locks(error):
                raise
    return _Lease(folder).is_taken()


def _wait_for(lock: FolderLock, folder: str) -> FolderLock:
    if not lock.try_acquire():
        log.warning("Another run is using %s; waiting for it to end", folder)
        while not lock.try_acquire():
            time.sleep(RETRY_EVERY_S * uniform(0.5, 1.5))
    return lock


def _acquire(folder: str) -> FolderLock:
    if not storage.is_uri(folder):
        try:
            return _wait_for(_KernelLock(folder), folder)
        except OSError as error:
            storage.raise_if_full(error, folder)
            if not _lacks_locks(error):
                raise InputError(
                    f"{folder} cannot hold results: {error.strerror}; "
                    "make it writable, or choose another place for the output"
                ) from None
    return _wait_for(_Lease(folder), folder)


_held: dict[tuple[int, str], FolderLock] = {}


@contextmanager
def locked(folder: str) -> Iterator[FolderLock]:
    """Hold a folder, waiting as long as another run does. A thread never waits for itself."""
    key = threading.get_ident(), folder
    if key in _held:
        yield _held[key]
        return
    _held[key] = _acquire(folder)
    try:
        yield _held[key]
    finally:
        _held.pop(key).release()
