"""Writing the report of a finished run."""

from dataclasses import replace

from turnnat_ray.engine.record import RunRecord
from turnnat_ray.engine.run import Run
from turnnat_ray.io.redaction import redact_all
from turnnat_ray.report.html.writing import REPORT_FILE, MakePage, remove_report, write_page
from turnnat_ray.stages.outcome import Outcome
from turnnat_ray.stages.report.options import ReportSettings


def write_run_report(
    folder: str, record: RunRecord, make_page: MakePage, location: str, with_audio: bool
) -> None:
    """Write the report of the run in `folder` to `location`."""
    # The record in memory still has any credentials that the manifest's URI holds.
    page = make_page(folder, redact_all(record.settings.get("manifest")))
    write_page(page, folder, record.n_failed, location, with_audio)


def with_report(
    outcome: Outcome, run: Run, make_page: MakePage, settings: ReportSettings
) -> Outcome:
    """Write a closed run's report, unless the settings decline one, and name it in the outcome."""
    location = run.path(REPORT_FILE)
    if not settings.report:
        remove_report(location)
        return outcome
    write_run_report(run.folder, run.record, make_page, location, settings.report_audio)
    return replace(outcome, reports=[location])
