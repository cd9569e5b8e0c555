"""`report`: finding finished runs, and writing or serving their reports."""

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
from turnnat_ray.io.redaction import redact
from turnnat_ray.io.tables import RowsById, table_path
from turnnat_ray.measure import format_count
from turnnat_ray.report.blocks import Verbatim
from turnnat_ray.report.exports import CLIPS_FOLDER, TEXTGRID_FOLDER, export_clips, export_page
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.rendering import (
    REPORT_FILE,
    Sharing,
    shared,
    with_failures,
    write_page,
)
from turnnat_ray.report.label_sheet import label_sheet
from turnnat_ray.report.page import FinishedRun, Page
from turnnat_ray.report.pages.comparison import comparison_page
from turnnat_ray.report.pages.duplex import duplex_page
from turnnat_ray.report.pages.eot import eot_page
from turnnat_ray.report.pages.eot_explorer import eot_explorer
from turnnat_ray.report.pages.examples import EXAMPLES_FILE, CallPairs
from turnnat_ray.report.pages.explorer import recording_explorer
from turnnat_ray.report.pages.pairs import pair_explorer, pairs_page
from turnnat_ray.report.pages.recordings import recordings_page
from turnnat_ray.report.sheets import Sheet, fault_sheet
from turnnat_ray.report.shown import scored_clip, scored_pair, shown_rows
from turnnat_ray.report.terminal import show
from turnnat_ray.summary.duplex import DuplexMetrics
from turnnat_ray.summary.metrics import METRICS_FILE, PairMetrics, RecordingMetrics
from turnnat_ray.summary.releases import COMPARISON_FILE, RunComparison

SEARCH_DEPTH = 2
"""Reaches the runs in a job's folder, and a checkpoint's `step_*` below those."""
REPORTED = ("score", "score-pair", "evaluate", "compare", "duplex-bench", "eot evaluate", "eot all")
"""The commands whose runs have reports."""


def _scoring_run(folder: str, record: RunRecord) -> FinishedRun:
    manifest, location = record.settings.get("manifest"), storage.join(folder, METRICS_FILE)
    highlights, rows = Highlights.read(storage.join(folder, HIGHLIGHTS_FILE)), shown_rows(folder)
    if record.command != "score":
        pairs = PairMetrics.read(location)
        return FinishedRun(
            pairs_page(pairs, highlights, manifest),
            rows,
            lambda found: pair_explorer(pairs, [scored_pair(row, "") for row in found]),
        )
    metrics = RecordingMetrics.read(location)
    return FinishedRun(
        recordings_page(metrics, highlights, manifest),
        rows,
        lambda found: recording_explorer(metrics, highlights, [*map(scored_clip, found)]),
    )


def _without_failures(folder: str, record: RunRecord) -> FinishedRun:
    if record.command in ("eot evaluate", "eot all"):
        summary = EotSummary.read(storage.join(folder, SUMMARY_FILE))
        return FinishedRun(
            eot_page(summary, folder, record.settings.get("manifest")),
            RowsById(folder, "recordings"),
            lambda found: eot_explorer(folder, summary, [row["id"] for row in found]),
        )
    if record.command == "duplex-bench":
        return FinishedRun(duplex_page(DuplexMetrics.read(storage.join(folder, METRICS_FILE))))
    if record.command == "compare":
        comparison = RunComparison.read(storage.join(folder, COMPARISON_FILE))
        # An earlier release chose no examples.
        has_examples = storage.exists(location := storage.join(folder, EXAMPLES_FILE))
        examples = CallPairs.read(location) if has_examples else CallPairs()
        return FinishedRun(comparison_page(comparison, examples))
    return _scoring_run(folder, record)


def load_run(folder: str, record: RunRecord) -> FinishedRun:
    """Read a finished run of one of the `REPORTED` commands."""
    run, failures = _without_failures(folder, record), storage.join(folder, record.failures_file)
    return run._replace(page=with_failures(run.page, failures, record.n_failed))


class _FoundRun(NamedTuple):
    folder: str
    record: RunRecord

    @property
    def has_findings(self) -> bool:
        return table_path("", "events") in self.record.files

    def sheet(self, chosen: str | None = None) -> Sheet | None:
        """Return where its report saves marks, if it has anything to mark."""
        if self.record.command.startswith("eot "):
            return label_sheet(self.folder, self.record.settings, chosen)
        is_score = self.record.command == "score"
        return fault_sheet(self.folder, self.record.settings, chosen) if is_score else None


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
    if options.serve:
        raise InputError("a job would never get past --serve; run `turnnat report` after the job")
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


def _finished_runs(top: str, options: ReportOptions) -> list[_FoundRun]:
    if not (runs := list(_runs_in(top, SEARCH_DEPTH))):
        raise InputError(f"{top} holds no results of {', '.join(REPORTED)}")
    if (options.output or options.serve) and len(runs) > 1:
        flag, folders = "--serve" if options.serve else "--output", (run.folder for run in runs)
        raise InputError(f"{flag} takes one run; choose from {', '.join(folders)}")
    for run in runs:
        if run.record.state != "finished":
            raise InputError(f"the run in {run.folder} has not finished; run its command again")
    return runs


def _serve(top: str, options: ReportOptions) -> Outcome:
    from turnnat_ray.report.html.serving import serve

    def load() -> FinishedRun:
        """The run may have been scored again since the page was last loaded."""
        (found,) = _finished_runs(top, options)
        if found.record.note == NO_CALLS:
            raise InputError(f"the run in {found.folder} has no report. {NO_CALLS}")
        return load_run(*found)

    (run,) = _finished_runs(top, options)
    if sheet := run.sheet(options.marks):
        sheet.read()  # A file that cannot be read must be mended before any listening.
    elif options.marks:
        raise InputError(f"the run in {run.folder} has nothing to mark")

    def announce(address: str) -> None:
        saved = [Verbatim(f"Marks are saved to {redact(sheet.location)}")] if sheet else []
        show(["Open this address. Ctrl-C ends it.", Verbatim(address), *saved], ())

    serve(load, sheet, options.port, announce)
    has_marks = sheet and storage.exists(sheet.location)
    lines = [sheet.next_step.format(redact(sheet.location))] if sheet and has_marks else []
    return Outcome(top, display=lines)


def write_report(options: ReportOptions) -> Outcome:
    """Write the report of the run in a folder, or of each run just below it; `reports` has them."""
    top = storage.absolute(options.run_dir)
    if options.serve:
        return _serve(top, options)
    runs = _finished_runs(top, options)
    if options.output and storage.suffix(options.output) not in (".html", ".htm"):
        raise InputError(f"--output names the report's file, so it ends in .html: {options.output}")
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
        with adding(run.folder, REPORT_FILE) if location == own_report else nullcontext():
            page = shared(load_run(*run).page, sharing)
            write_page(page, run.folder, location, sharing, run.sheet())
        lines += [page.left_out] if page.left_out and page.left_out not in lines else []
        lines += [line for form in forms for line in _export(run, page, form)]
    return Outcome(top, display=lines, reports=reports)
