"""Working ahead on a few threads, while the main one stays free to be interrupted."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from threading import Thread
from typing import TypeVar

Argument = TypeVar("Argument")
Result = TypeVar("Result")

# Calls that have begun get this long to end, since one may be stuck on a read for ever.
GRACE_S = 2


@contextmanager
def mapped_ahead(
    function: Callable[[Argument], Result], arguments: Sequence[Argument], n_threads: int
) -> Iterator[Iterator[Result]]:
    """Yield the results in order. Unlike a `ThreadPoolExecutor`, it lets Python end."""
    if min(n_threads, len(arguments)) < 2:
        yield map(function, arguments)
        return
    futures: list[Future[Result]] = [Future() for _ in arguments]
    waiting = deque(zip(futures, arguments, strict=True))

    def work() -> None:
        with suppress(IndexError):  # None is left.
            while True:
                future, argument = waiting.popleft()
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(function(argument))
                    except BaseException as error:
                        future.set_exception(error)

    try:
        for _ in range(n_threads):
            Thread(target=copy_context().run, args=[work], daemon=True).start()
        yield (future.result() for future in futures)
    finally:
        wait([future for future in futures if not future.cancel()], GRACE_S)
