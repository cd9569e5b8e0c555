"""The `turnnat` command, with its standard streams and the signals that end it."""

import logging
import signal
import sys
import traceback
from collections.abc import Sequence

from pydantic import ValidationError

from turnnat_ray.cli.parser import build_parser
from turnnat_ray.cli.process import ending_like_ctrl_c, forgiving_streams, tell
from turnnat_ray.engine.restart import allow_restart
from turnnat_ray.errors import InputError, TurnNatError
from turnnat_ray.io.redaction import redact
from turnnat_ray.libraries import import_lean
from turnnat_ray.settings import explain

# As shells report it: 130 for Ctrl-C, and 143 for SIGTERM.
SIGNALLED = 128


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up late, so that lines go above a progress bar that has replaced it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tell(prefix + redact(self.format(record)))


def _run(arguments: Sequence[str], owns_process: bool) -> int:
    values = vars(build_parser(*arguments[:1]).parse_args(arguments))
    if owns_process:
        import_lean()
        allow_restart()
    command, debug = values.pop("command"), values.pop("debug", False)
    log = logging.getLogger("turnnat_ray")
    log.handlers, log.propagate = [_StderrHandler()], False
    log.setLevel(logging.INFO)
    for flag in values.pop("ignored", ()):
        log.warning("%s has no effect in %s", flag, command.name)
    try:
        try:
            options = command.options.model_validate(values)
        except ValidationError as error:
            reason = explain(error, as_flags=True)
            command.mark_as_failed(values.get("output_dir"), reason)
            raise InputError(reason) from None
        outcome = command.run(options)
    except Exception as error:
        if debug:
            print(redact(traceback.format_exc()), file=sys.stderr)
        elif isinstance(error, TurnNatError):
            tell(redact(f"error: {error}"))
        else:
            tell(redact(f"error: {type(error).__name__}: {error} (--debug shows where)"))
        return error.exit_code if isinstance(error, TurnNatError) else TurnNatError.exit_code

    from turnnat_ray.report.terminal import show

    show(outcome.display, outcome.reports)
    exit_code: int = outcome.exit_code
    return exit_code


def main(arguments: Sequence[str] | None = None, owns_process: bool = False) -> int:
    """Run the command in `arguments`, by default the process's own, and return its exit code."""
    with forgiving_streams(), ending_like_ctrl_c() as received:
        try:
            return _run(sys.argv[1:] if arguments is None else arguments, owns_process)
        except KeyboardInterrupt:
            print("Interrupted. Run the same command to resume.", file=sys.stderr)
            return SIGNALLED + (received[0] if received else signal.SIGINT)
