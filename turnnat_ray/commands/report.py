"""`report`: finding finished runs, and writing their reports again."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple

from turnnat_ray.commands.ending import NO_CALLS
from turnnat_ray.commands.options.judging import ReportOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import StageSpec
from turnnat_ray.engine.ownership import adding
from turnnat_ray.engine.record import RECORD_FILE, RunRecord, read_record
from turnnat_ray.eot.summary import SUMMARY_FILE, EotSummary
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_path
from turnnat_ray.measure import format_count
from turnnat_ray.report.exports import CLIPS_FOLDER, TEXTGRID_FOLDER, export_clips, export_page
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.rendering import REPORT_FILE, Sharing, shared, write_page
from turnnat_ray.report.page import Page
from turnnat_ray.report.pages.duplex import duplex_page
from turnnat_ray.report.pages.eot import eot_page
from turnnat_ray.report.pages.pairs import pairs_page
from turnnat_ray.report.pages.recordings import recordings_page
from turnnat_ray.summary.duplex import DuplexMetrics
from turnnat_ray.summary.metrics import METRICS_FILE, PairMetrics, RecordingMetrics

SEARCH_DEPTH = 2
"""Reaches the runs in a job's folder, and a checkpoint's `step_*` below those."""
REPORTED = ("score", "score-pair", "evaluate", "duplex-bench", "eot evaluate", "eot all")
"""The commands whose runs have reports."""


def load_page(folder: str, record: RunRecord) -> Page:
    """Read a finished run of one of the `REPORTED` commands, and return its page."""
    manifest, metrics = record.settings.get("manifest"), storage.join(folder, METRICS_FILE)
    if record.command in ("eot evaluate", "eot all"):
        return eot_page(EotSummary.read(storage.join(folder, SUMMARY_FILE)), folder, manifest)
    if record.command == "duplex-bench":
        return duplex_page(DuplexMetrics.read(metrics))
    highlights = Highlights.read(storage.join(folder, HIGHLIGHTS_FILE))
    if record.command == "score":
        return recordings_page(RecordingMetrics.read(metrics), highlights, manifest)
    return pairs_page(PairMetrics.read(metrics), highlights, manifest)


class _FoundRun(NamedTuple):
    folder: str
    record: RunRecord

    @property
    def has_findings(self) -> bool:
        return table_path("", "events") in self.record.files


def _runs_in(folder: str, depth: int) -> Iterator[_FoundRun]:
    if latest := read_record(folder):
        for record in latest.with_others:
            if record.command in REPORTED:
                yield _FoundRun(folder, record)
                break
    elif depth:
        for name in storage.list_names(folder):
            if not storage.suffix(name) or storage.exists(storage.join(folder, name, RECORD_FILE)):
                yield from _runs_in(storage.join(folder, name), depth - 1)


def spec(options: ReportOptions) -> StageSpec:
    """Declare `report`."""
    return StageSpec()


def _export(run: _FoundRun, page: Page, form: str) -> Iterator[str]:
    notes: list[str] = []
    if form == CLIPS_FOLDER:
        exports, n_clips, notes = export_clips(page.explorer, run.folder)
        written = format_count(n_clips, "clip")
    elif form != TEXTGRID_FOLDER:
        written = format_count(len(exports := export_page(page, run.folder, form)), "file")
    elif run.has_findings:
        from turnnat_ray.report.textgrid import export_textgrids

        written = format_count(len(exports := export_textgrids(run.folder)), "TextGrid")
    else:
        return
    yield f"{written}: {storage.join(run.folder, form)}" if len(exports) else f"{written}."
    yield from notes
    if exports.kept:
        yield (
            f"{len(exports.kept):,} more, such as {exports.kept[0]}, may hold your edits and were "
            "kept; move them away to export them anew"
        )


def write_report(options: ReportOptions) -> Outcome:
    """Write the report of the run in a folder, or of each run just below it; `reports` has them."""
    top = storage.absolute(options.run_dir)
    if not (runs := list(_runs_in(top, SEARCH_DEPTH))):
        raise InputError(f"{top} holds no results of {', '.join(REPORTED)}")
    if options.output and len(runs) > 1:
        folders = ", ".join(run.folder for run in runs)
        raise InputError(f"--output takes one run; choose from {folders}")
    if options.output and storage.suffix(options.output) not in (".html", ".htm"):
        raise InputError(f"--output names the report's file, so it ends in .html: {options.output}")
    for run in runs:
        if run.record.state != "finished":
            raise InputError(f"the run in {run.folder} has not finished; run its command again")
    forms = dict.fromkeys(options.export or ())
    if TEXTGRID_FOLDER in forms and not any(run.has_findings for run in runs):
        raise InputError("--export textgrid writes findings, which only the scoring commands make")

    if not options.quotes and forms.keys() & {CLIPS_FOLDER, TEXTGRID_FOLDER}:
        raise InputError("clips and TextGrids hold what was said; export them without --no-quotes")

    lines, reports, sharing = list[str](), [], Sharing(options.audio, options.quotes)
    for run in runs:
        if run.record.note == NO_CALLS:
            lines.append(f"The run in {run.folder} has no report. {NO_CALLS}")
            continue
        own_report = storage.join(run.folder, REPORT_FILE)
        reports.append(location := storage.absolute(options.output or own_report))
        failures = run.record.n_failed, run.record.failures_file
        with adding(run.folder, REPORT_FILE) if location == own_report else nullcontext():
            page = shared(load_page(*run), sharing)
            write_page(page, run.folder, *failures, location, sharing)
        lines += [page.left_out] if page.left_out and page.left_out not in lines else []
        lines += [line for form in forms for line in _export(run, page, form)]
    return Outcome(top, display=lines, reports=reports)
