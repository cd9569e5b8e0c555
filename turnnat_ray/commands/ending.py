"""How a run that judges something ends: its verdicts, its summary and its report."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray.commands.options.judging import ReportSettings
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.engine.ownership import adding, note_failure
from turnnat_ray.engine.record import VERDICT_FILE
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import TurnNatError
from turnnat_ray.figures import Figures, FigureValues, Limit
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.redaction import redact
from turnnat_ray.io.tables import remove_parts
from turnnat_ray.report.blocks import LimitVerdict
from turnnat_ray.report.exports import CLIPS_FOLDER, FORMS, TEXTGRID_FOLDER, Exports
from turnnat_ray.report.html.excerpts import AudioExcerpts
from turnnat_ray.report.html.rendering import (
    REPORT_FILE,
    Sharing,
    remove_report,
    shared,
    with_failures,
    write_page,
)
from turnnat_ray.report.markdown import markdown
from turnnat_ray.report.page import Page
from turnnat_ray.report.prometheus import PROMETHEUS_FILE, exposition
from turnnat_ray.report.sheets import Sheet

NO_CALLS = "There were no calls in its window."
"""The note in the record of a run that has no results for that reason."""
ENDING_FILES = (VERDICT_FILE, PROMETHEUS_FILE)


class Ending(NamedTuple):
    """What a run has found."""

    page: Page
    n_usable: int
    """How many of its recordings, pairs or points gave a result."""
    tables: Mapping[str, pa.Table]
    summary: Document
    figures: Figures
    n_items: Mapping[str, int] = {}
    """How many recordings or pairs were `judged`, have `failed`, or are `waiting`."""
    notes: Sequence[str] = ()
    """Sentences about which calls it took and how it stored them."""
    sheet: Sheet | None = None
    """Where its report saves marks."""


def item_counts(n_planned: int, n_judged: int, n_waiting: int = 0) -> dict[str, int]:
    """Return an ending's `n_items`."""
    return {"judged": n_judged, "failed": n_planned - n_judged, "waiting": n_waiting}


def limit_verdicts(
    limits: Sequence[str], figures: Figures, named: Mapping[str, tuple[bool, str]] = {}
) -> dict[str, LimitVerdict]:
    """Test each limit. `named` says of each that is a bare word whether it fails, and why."""
    each = ((text, *(named.get(text) or Limit.parse(text).verdict(figures))) for text in limits)
    return {text: LimitVerdict(failed, f"--fail-if {text}: {why}") for text, failed, why in each}


def _write_report(run: Run, ending: Ending, settings: ReportSettings) -> list[str]:
    """Write a finished run's report unless it is declined, and return its path if so."""
    # What an earlier run left would pass for this one's.
    for name in (TEXTGRID_FOLDER, CLIPS_FOLDER, *FORMS):
        Exports(run.folder, name).finish()
    if not (settings.report and settings.report_audio):
        AudioExcerpts(run.folder).remove_unused()
    location, sharing = run.path(REPORT_FILE), Sharing(settings.report_audio)
    with adding(run.folder, REPORT_FILE):
        if not settings.report:
            remove_report(location)
            return []
        page = with_failures(ending.page, run.path(run.record.failures_file), run.record.n_failed)
        write_page(shared(page, sharing), run.folder, location, sharing, ending.sheet)
    return [location]


def conclude(
    run: Run, ending: Ending, verdicts: Mapping[str, LimitVerdict], report: ReportSettings | None
) -> Outcome:
    """Finish a run's record, and write `summary.md`, `metrics.prom` and its report."""
    run.finish()
    page, command = ending.page, run.record.command
    display = [*page.answer, *page.brief, *ending.notes]
    summary = ending.summary.to_json()
    outcome = outcome_of(
        run, ending.n_usable, ending.tables, summary, display, [*verdicts.values()]
    )
    texts = {
        # The last line names the folder, which means nothing on a CI job's page.
        VERDICT_FILE: markdown(page.title, outcome.display[:-1]),
        PROMETHEUS_FILE: exposition(
            command, redact(run.folder), outcome.exit_code, ending.n_items, verdicts, ending.figures
        ),
    }
    with adding(run.folder, *texts):
        storage.write_bytes(run.path(VERDICT_FILE), redact(texts[VERDICT_FILE]).encode())
        storage.write_bytes(
            run.path(PROMETHEUS_FILE), texts[PROMETHEUS_FILE].encode(errors="replace")
        )
    reports = _write_report(run, ending, report) if report else []
    return replace(outcome, answer=page.answer, reports=reports)


class _NoFigures(Document):
    figures: FigureValues


def conclude_without_calls(
    run: Run, sentences: Sequence[str], limits: Sequence[str], n_waiting: int = 0
) -> Outcome:
    """End a run whose window is empty. That is no error, but earlier results must not stay."""
    for name in run.result_files:
        if storage.suffix(name) == ".parquet":
            remove_parts(run.folder, storage.with_suffix(name, ""))
        storage.remove(run.path(name))
    run.record.note = NO_CALLS
    page = Page("No calls", [*sentences, *(["No limit was tested."] if limits else [])])
    counts = item_counts(0, 0, n_waiting)
    ending = Ending(page, 1, {}, _NoFigures(figures={}), Figures([]), counts)
    return conclude(run, ending, {}, ReportSettings(report=False))


def mark_as_failed(command: str, folder: str, reason: str, exit_code: int) -> None:
    """Replace any "Passed" in a command's output folder, and keep `compare` off its results."""
    folder = storage.absolute(folder)
    texts = {
        VERDICT_FILE: redact(
            markdown(f"turnnat {command} did not finish", [LimitVerdict(True, reason)])
        ),
        PROMETHEUS_FILE: exposition(command, redact(folder), exit_code),
    }
    with suppress(TurnNatError, OSError):  # The failure itself is what must be reported.
        note_failure(folder, command, reason, texts)
