"""Progress with rate and time left: a bar on a terminal, occasional lines in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress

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
