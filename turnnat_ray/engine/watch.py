"""Watching a step: its progress, and the items that take long or overrun their limit."""

import faulthandler
import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress

from turnnat_ray.errors import InputError, TurnNatError
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.work import Item

log = logging.getLogger(__name__)

LOG_EVERY_S = 30


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how many more are finished."""
    console = Console(stderr=True)
    started = logged = time.monotonic()
    n_done, rate = 0, 0.0

    def advance(count: int) -> None:
        nonlocal n_done, rate, logged
        n_done += count
        now = time.monotonic()
        if count:  # Between two shards' ends work goes on unseen, so the rate has not fallen.
            rate = n_done / max(now - started, 1e-9)
        left = timedelta(seconds=round((total - n_done) / rate)) if rate else "?"
        text = f"{n_done:,}/{total:,}, {rate:.1f}/s, {left} left"
        bar.update(task, completed=n_done, text=text)
        if not console.is_terminal and now - logged >= LOG_EVERY_S:
            logged = now
            log.info("%s: %s", label, text)

    columns = "{task.description}", BarColumn(), "{task.fields[text]}"
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total, text=f"0/{total:,}")
        yield advance
    elapsed_s = time.monotonic() - started
    log.info("%s: %s in %.1f s (%.1f/s)", label, f"{n_done:,}", elapsed_s, n_done / elapsed_s)


# Longer than storage is waited for, and generous, since costs are guessed from files' sizes.
BASE_LIMIT_S = 300
LIMIT_PER_COST = 100
SLOW_SHARE = 0.1
TICK_S = 0.25
# How long after its limit a worker ends even if its watching thread never gets to run.
LAST_RESORT_S = 60


class SlowNote(Document):
    """A record that some items have used a tenth of their time limit."""

    step: str
    item_ids: list[str]
    """Several if the worker batches them."""
    host: str
    started: float
    """In seconds since the epoch."""
    limit_s: float
    has_overrun: bool

    def describe(self) -> str:
        first, *others = self.item_ids
        what = f"a batch of {first} and {len(others):,} more" if others else first
        return (
            f"{self.step}: {what} has taken {time.time() - self.started:,.0f} s on {self.host}, "
            f"and is stopped at {self.limit_s:,.0f} s"
        )


class Overrun(BaseException):
    """Interrupts an item in this process. As with Ctrl-C, no `except Exception` catches it."""

    def __init__(self, note: SlowNote) -> None:
        self.note = note


def _notes_folder(run_folder: str) -> str:
    return storage.join(run_folder, "shards", ".slow")


def read_notes(run_folder: str) -> dict[str, SlowNote]:
    """Return the notes in a run's folder, by their locations."""
    folder, notes = _notes_folder(run_folder), {}
    for name in storage.list_names(folder):
        if name.endswith(".json"):
            with suppress(InputError):  # Its item has just ended.
                notes[storage.join(folder, name)] = SlowNote.read(storage.join(folder, name))
    return notes


def limit_s(items: Sequence[Item[Any]], item_timeout_s: float | None) -> float:
    """Return the time that these items may take together; 0 stands for no limit."""
    if item_timeout_s is not None:
        return item_timeout_s * len(items)
    return BASE_LIMIT_S + LIMIT_PER_COST * sum(item.cost_s for item in items)


class Watch:
    """Times one piece of work after another.

    A Ray worker that overruns ends its process, which also stops a read that no signal would. In
    the user's own process the main thread is interrupted instead.
    """

    def __init__(
        self, run_folder: str, step: str, item_timeout_s: float | None, is_worker: bool
    ) -> None:
        self._location = storage.join(_notes_folder(run_folder), f"{uuid.uuid4().hex}.json")
        self._step = step
        self._item_timeout_s = item_timeout_s
        self._is_worker = is_worker
        self._can_interrupt = threading.current_thread() is threading.main_thread()
        self._current: SlowNote | None = None

    def _interrupt(self, _number: int, _frame: object) -> None:
        if self._current and self._current.has_overrun:
            note, self._current = self._current, None
            raise Overrun(note)

    def _write(self, note: SlowNote) -> None:
        with suppress(TurnNatError, OSError):  # The work meets the same fault, and reports it.
            note.write(self._location)

    def _stop(self, note: SlowNote) -> None:
        note.has_overrun = True
        if self._is_worker:
            self._write(note)
            os._exit(1)
        if self._can_interrupt:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    def _keep_watch(self, ended: threading.Event) -> None:
        watched, waited_s, is_noted = None, 0.0, False
        # Ticks are counted, not the clock, so that a suspended run blames no item.
        while not ended.wait(TICK_S):
            if (note := self._current) is not watched:
                if is_noted:
                    self._remove_note()
                watched, waited_s, is_noted = note, 0, False
            elif note:
                waited_s += TICK_S
                if waited_s >= note.limit_s:
                    self._stop(note)
                elif waited_s >= SLOW_SHARE * note.limit_s and not is_noted:
                    is_noted = True
                    self._write(note)
                    log.info("%s", note.describe())
        if is_noted:
            self._remove_note()

    def _remove_note(self) -> None:
        with suppress(TurnNatError, OSError):
            storage.remove(self._location)

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Run the watching thread for as long as the block lasts."""
        with ExitStack() as stack:
            if self._can_interrupt and not self._is_worker:
                earlier = signal.signal(signal.SIGALRM, self._interrupt)
                stack.callback(signal.signal, signal.SIGALRM, earlier or signal.SIG_DFL)
            ended = threading.Event()
            thread = threading.Thread(target=self._keep_watch, args=[ended], daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(ended.set)
            yield

    @contextmanager
    def timing(self, items: Sequence[Item[Any]]) -> Iterator[None]:
        """Stop the block if it takes longer than these items may."""
        if allowed_s := limit_s(items, self._item_timeout_s):
            self._current = SlowNote(
                step=self._step,
                item_ids=[item.id for item in items],
                host=socket.gethostname(),
                started=time.time(),
                limit_s=allowed_s,
                has_overrun=False,
            )
            if self._is_worker:
                # Native code that keeps the interpreter's lock stops every Python thread.
                faulthandler.dump_traceback_later(allowed_s + LAST_RESORT_S, exit=True, file=2)
        try:
            yield
        finally:
            self._current = None
            if self._is_worker:
                faulthandler.cancel_dump_traceback_later()
