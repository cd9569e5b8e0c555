"""The process around a command: its standard streams, and the signals that end it."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# A scheduler or a spot instance sends the first, and a closed terminal the second.
ENDING_SIGNALS = signal.SIGTERM, signal.SIGHUP


def tell(message: str) -> None:
    """Print to stderr. A terminal would break words, and a log is searched by the line."""
    lines = [message]
    if sys.stderr.isatty():
        from turnnat_ray.report.charts import WIDTH
        from turnnat_ray.report.wrapping import wrapped

        width = os.get_terminal_size(sys.stderr.fileno()).columns or WIDTH
        lines = [line for text in message.split("\n") for line in wrapped(text, width)]
    print("\n".join(lines), file=sys.stderr)


@contextmanager
def ending_like_ctrl_c() -> Iterator[list[int]]:
    """Raise `KeyboardInterrupt` for the ending signals, and yield the list of those that came.

    One that is ignored, as under `nohup`, or that the calling program handles is left alone.
    """
    received: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in ENDING_SIGNALS:
                if signal.getsignal(number) is signal.SIG_DFL:
                    stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield received


class _Forgiving:
    """A stream that writes ? for a character that it lacks, and drops what it cannot write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.error = error
            # Python flushes the stream again as it exits, and would then change the exit code.
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        self._attempt(self._stream.write, text.encode(encoding, "replace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)


@contextmanager
def forgiving_streams() -> Iterator[None]:
    """Keep a closed pipe or a full disk from stopping a command or changing its exit code."""
    # A closed descriptor would go to the next file that is opened, and messages into that file.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    with open(descriptor, "w") as nowhere:
        output, messages = _Forgiving(sys.stdout or nowhere), _Forgiving(sys.stderr or nowhere)
        with redirect_stdout(cast(TextIO, output)), redirect_stderr(cast(TextIO, messages)):
            try:
                yield
            finally:
                output.flush()
                if output.error and output.error.errno != errno.EPIPE:
                    messages.write(f"warning: cannot print the output: {output.error.strerror}\n")
                messages.flush()
