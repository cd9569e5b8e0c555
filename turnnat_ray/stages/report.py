"""A finished run's HTML report."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from turnnat_ray import storage
from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.engine.record import Record, read_record
from turnnat_ray.errors import InputError
from turnnat_ray.report.excerpts import Excerpts
from turnnat_ray.report.page import SIGNATURE, Page, Problem, render
from turnnat_ray.report.scored_run import scored_page
from turnnat_ray.report.wording import SHOWN_PROBLEMS
from turnnat_ray.stages.options.report import ReportOptions, ReportSettings
from turnnat_ray.stages.outcome import Outcome

REPORT_FILE = "report.html"
SCORING_COMMANDS = ("score", "score-pair", "evaluate")
EOT_COMMANDS = ("eot evaluate", "eot all")
SEARCH_DEPTH = 2
"""Reaches the runs in a job's folder, and a checkpoint's `step_*` below those."""


def _with_problems(page: Page, problems: list[Problem], count: int) -> Page:
    return replace(page, problems=[*problems, *page.problems], n_problems=count + page.n_problems)


def _write(folder: str, record: Record, location: str, with_audio: bool) -> None:
    if record["command"] in EOT_COMMANDS:
        from turnnat_ray.report.eot_run import eot_page

        page = eot_page(folder, record["settings"]["manifest"])
    else:
        page = scored_page(folder)
    if n_failed := sum(step["failed"] for step in record["steps"].values()):
        rows = islice(read_rows(storage.join(folder, "failures.csv")), SHOWN_PROBLEMS)
        failures = [Problem("Failed", row.first("id"), row.first("reason")) for row in rows]
        page = _with_problems(page, failures, n_failed)

    wanted = [clip.wanted for clip in page.explorer.clips]
    excerpts = Excerpts(folder)
    audio = excerpts.fetch(wanted) if with_audio else [[] for _ in wanted]
    unheard = [Problem("No audio", "", reason) for reason in excerpts.problems]
    storage.write_bytes(location, render(_with_problems(page, unheard, len(unheard)), audio))


def _is_report(location: str) -> bool:
    with storage.open_read(location) as stream:
        return stream.read(len(SIGNATURE)) == SIGNATURE


def with_report(outcome: Outcome, settings: ReportSettings) -> Outcome:
    """Write the report of the run in `outcome.output_dir`, once its `Run` is closed."""
    location = storage.join(outcome.output_dir, REPORT_FILE)
    if settings.report and (record := read_record(outcome.output_dir)):
        _write(outcome.output_dir, record, location, settings.report_audio)
        return replace(outcome, reports=[location])
    # An earlier run's report would pass for this one's.
    if storage.exists(location) and _is_report(location):
        storage.remove(location)
    return outcome


def _runs_in(folder: str, depth: int) -> Iterator[tuple[str, Record]]:
    record = read_record(folder)
    if record and record["command"] in SCORING_COMMANDS + EOT_COMMANDS:
        yield folder, record
    elif depth and not record:
        for name in storage.list_names(folder):
            if not storage.suffix(name) or storage.exists(storage.join(folder, name, "run.json")):
                yield from _runs_in(storage.join(folder, name), depth - 1)


def write_report(options: ReportOptions) -> Outcome:
    """Write the report of the run in a folder, or of each run just below it."""
    top = storage.absolute(options.run_dir)
    runs = list(_runs_in(top, SEARCH_DEPTH))
    if not runs:
        raise InputError(f"{top} holds no results of score, score-pair, evaluate or eot")
    if options.output and len(runs) > 1:
        raise InputError(f"--output takes one run; choose from {', '.join(dict(runs))}")
    if options.output and storage.suffix(options.output) not in (".html", ".htm"):
        raise InputError(f"--output names the report's file, so it ends in .html: {options.output}")
    for folder, record in runs:
        if record["state"] != "finished":
            raise InputError(f"the run in {folder} has not finished; run its command again")
    if options.export and not any(record["command"] in SCORING_COMMANDS for _, record in runs):
        raise InputError("--export writes findings, which only the scoring commands make")

    lines, reports = [], []
    for folder, record in runs:
        reports.append(storage.absolute(options.output or storage.join(folder, REPORT_FILE)))
        _write(folder, record, reports[-1], options.audio)
        if options.export and record["command"] in SCORING_COMMANDS:
            from turnnat_ray.report import textgrid

            n_files = textgrid.export_textgrids(folder)
            lines.append(f"{n_files:,} TextGrid(s): {storage.join(folder, textgrid.FOLDER)}")
    return Outcome(top, display=lines, reports=reports)
