"""Marking a folder's results as out of date once the command that was to renew them has failed."""

from contextlib import suppress

from turnnat_ray.engine.claims import note_failure
from turnnat_ray.errors import TurnNatError
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact
from turnnat_ray.report.markdown import markdown
from turnnat_ray.report.views import LimitVerdict

GATED_COMMANDS = ("score", "score-pair", "evaluate", "compare", "duplex-bench")
"""Those that leave a verdict in summary.md."""


def mark_as_failed(command: str, folder: str | None, reason: str) -> None:
    """Replace any "Passed" in a command's output folder, and keep `compare` off its results."""
    if folder and command in GATED_COMMANDS:
        verdict = LimitVerdict(f"{LimitVerdict.FAILED}: {reason}")
        page = redact(markdown(f"turnnat {command} did not finish", [verdict]))
        with suppress(TurnNatError, OSError):  # The failure itself is what must be reported.
            note_failure(storage.absolute(folder), command, reason, page)
