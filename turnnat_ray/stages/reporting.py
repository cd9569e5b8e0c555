"""Writing the report and the summary of a finished run."""

from dataclasses import replace

from turnnat_ray.engine.claims import adding
from turnnat_ray.engine.record import VERDICT_FILE, RunRecord
from turnnat_ray.engine.run import Run
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact, redact_all
from turnnat_ray.report.exports import CLIPS_FOLDER, TEXTGRID_FOLDER, Exports
from turnnat_ray.report.for_papers import FORMS
from turnnat_ray.report.html.excerpts import Excerpts
from turnnat_ray.report.html.page import Page
from turnnat_ray.report.html.writing import (
    REPORT_FILE,
    MakePage,
    Sharing,
    remove_report,
    shared,
    write_page,
)
from turnnat_ray.report.markdown import markdown
from turnnat_ray.stages.outcome import Outcome, results_line
from turnnat_ray.stages.report.options import ReportSettings


def write_run_report(
    folder: str, record: RunRecord, make_page: MakePage, location: str, sharing: Sharing
) -> Page:
    """Write the report of the run in `folder` to `location`, and return what it shows."""
    # The record in memory still has any credentials that the manifest's URI holds.
    page = shared(make_page(folder, redact_all(record.settings.get("manifest"))), sharing)
    write_page(page, folder, record.n_failed, record.failures_file, location, sharing)
    return page


def write_summary(outcome: Outcome, title: str) -> Outcome:
    """Write what a command prints to `summary.md`, without the line that names its folder."""
    shown = (entry for entry in outcome.display if entry != results_line(outcome.output_dir))
    page = redact(markdown(title, shown))
    with adding(outcome.output_dir, VERDICT_FILE):
        storage.write_bytes(storage.join(outcome.output_dir, VERDICT_FILE), page.encode())
    return outcome


def with_report(
    outcome: Outcome, run: Run, make_page: MakePage, settings: ReportSettings
) -> Outcome:
    """Write a finished run's report, unless it is declined, and name it in the outcome."""
    location = run.path(REPORT_FILE)
    # What an earlier run left would pass for this one's.
    for name in (TEXTGRID_FOLDER, CLIPS_FOLDER, *FORMS):
        Exports(run.folder, name).finish()
    if not (settings.report and settings.report_audio):
        Excerpts(run.folder).remove_unused()
    with adding(run.folder, REPORT_FILE):
        if not settings.report:
            remove_report(location)
            return outcome
        write_run_report(
            run.folder, run.record, make_page, location, Sharing(settings.report_audio)
        )
    return replace(outcome, reports=[location])
