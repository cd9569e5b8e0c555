"""How a run that judges something ends: its verdicts, its summary and its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from turnnat_ray.commands.options.judging import ReportSettings
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.engine.ownership import adding, note_failure
from turnnat_ray.engine.record import VERDICT_FILE
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import TurnNatError
from turnnat_ray.figures import Figures, Limit
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.redaction import redact
from turnnat_ray.report.blocks import LimitVerdict
from turnnat_ray.report.exports import CLIPS_FOLDER, FORMS, TEXTGRID_FOLDER, Exports
from turnnat_ray.report.html.excerpts import AudioExcerpts
from turnnat_ray.report.html.rendering import (
    REPORT_FILE,
    Sharing,
    remove_report,
    shared,
    write_page,
)
from turnnat_ray.report.markdown import markdown
from turnnat_ray.report.page import Page


def limit_verdicts(
    limits: Sequence[str], figures: Figures, named: Mapping[str, tuple[bool, str]] = {}
) -> list[LimitVerdict]:
    """Test each limit. `named` says of each that is a bare word whether it fails, and why."""
    each = ((text, *(named.get(text) or Limit.parse(text).verdict(figures))) for text in limits)
    return [LimitVerdict(failed, f"--fail-if {text}: {reason}") for text, failed, reason in each]


def _write_report(run: Run, page: Page, settings: ReportSettings) -> list[str]:
    """Write a finished run's report unless it is declined, and return its path if so."""
    # What an earlier run left would pass for this one's.
    for name in (TEXTGRID_FOLDER, CLIPS_FOLDER, *FORMS):
        Exports(run.folder, name).finish()
    if not (settings.report and settings.report_audio):
        AudioExcerpts(run.folder).remove_unused()
    location, record, sharing = run.path(REPORT_FILE), run.record, Sharing(settings.report_audio)
    with adding(run.folder, REPORT_FILE):
        if not settings.report:
            remove_report(location)
            return []
        page = shared(page, sharing)
        write_page(page, run.folder, record.n_failed, record.failures_file, location, sharing)
    return [location]


def conclude(
    run: Run,
    page: Page,
    n_usable: int,
    tables: Mapping[str, pa.Table],
    summary: Document,
    verdicts: Sequence[LimitVerdict],
    report: ReportSettings | None,
) -> Outcome:
    """End a run that judges something: finish its record, and write `summary.md` and its report."""
    run.finish()
    display = [*page.answer, *page.brief]
    outcome = outcome_of(run, n_usable, tables, summary.to_json(), display, verdicts)
    # The last line names the folder, which means nothing on a CI job's page.
    text = redact(markdown(page.title, outcome.display[:-1]))
    with adding(run.folder, VERDICT_FILE):
        storage.write_bytes(run.path(VERDICT_FILE), text.encode())
    reports = _write_report(run, page, report) if report else []
    return replace(outcome, answer=page.answer, reports=reports)


def mark_as_failed(command: str, folder: str, reason: str) -> None:
    """Replace any "Passed" in a command's output folder, and keep `compare` off its results."""
    text = redact(markdown(f"turnnat {command} did not finish", [LimitVerdict(True, reason)]))
    with suppress(TurnNatError, OSError):  # The failure itself is what must be reported.
        note_failure(storage.absolute(folder), command, reason, text)
