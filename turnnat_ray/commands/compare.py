"""`compare`: finding two runs, and storing their comparison."""

import logging
import math
import os

from turnnat_ray.commands.ending import (
    ENDING_FILES,
    NO_CALLS,
    Ending,
    conclude,
    conclude_without_calls,
    limit_verdicts,
)
from turnnat_ray.commands.options.judging import CompareOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import CanRead, StageSpec
from turnnat_ray.corpus.window import TimeWindow, epoch_s, time_before
from turnnat_ray.engine.record import finished_run, read_record
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings, cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.figures import WORSE, Figures, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_files, write_table
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.pages.comparison import comparison_page, gate_reason
from turnnat_ray.report.pages.examples import EXAMPLES_FILE, pick_examples
from turnnat_ray.scoring.sides import VOICES, RunVoices
from turnnat_ray.summary.figure_sets import comparison_tables, group_rows
from turnnat_ray.summary.releases import (
    COMPARISON_FILE,
    StoredRun,
    compare_stored,
    planned_comparison,
)
from turnnat_ray.summary.summarisers import COMPARISON_TABLES
from turnnat_ray.voices.sides import are_each_others_callers

log = logging.getLogger(__name__)

FILES = [
    *table_files(*COMPARISON_TABLES),
    COMPARISON_FILE,
    EXAMPLES_FILE,
    REPORT_FILE,
    *ENDING_FILES,
]


def spec(options: CompareOptions) -> StageSpec:
    """Declare `compare`."""

    def figures(can_read: CanRead) -> PlannedFigures:
        are_there = options.new and can_read(options.old) and can_read(options.new)
        runs = _two_runs(options.old, options.new) if options.new and are_there else None
        if options.pair_by:
            for run in runs or ():
                run.cells(options.pair_by)
        return planned_comparison(runs)

    return StageSpec(output=options.output_dir, figures=figures)


def _stored_run(location: str, must_be_current: bool) -> StoredRun | None:
    """Return None for a run whose window held no calls."""
    folder = storage.absolute(location)
    record = finished_run(folder, ["score"])
    if must_be_current and record.later_error:
        raise InputError(
            f"the results in {folder} are out of date, as the last score into that folder failed "
            f"({record.later_error}); run it again"
        )
    if record.note == NO_CALLS:
        return None
    return StoredRun(folder, record.settings, record.models, record.n_failed)


def _scored(run: StoredRun | None, location: str) -> StoredRun:
    if run is None or not len(run):
        window = f" {run.window}" if run is not None and run.window else ""
        raise InputError(f"the run in {storage.absolute(location)} scored no recording{window}")
    return run


def _two_runs(old: str, new: str, must_be_current: bool = False) -> tuple[StoredRun, StoredRun]:
    before, after = (
        _scored(_stored_run(old, False), old),
        _scored(_stored_run(new, must_be_current), new),
    )
    if os.path.realpath(before.folder) == os.path.realpath(after.folder):
        raise InputError(
            f"both runs are {before.folder}; score each release into a folder of its own, or give "
            "this one once with --since"
        )
    return before, after


def _windows(options: CompareOptions) -> tuple[TimeWindow, TimeWindow]:
    """Return the baseline and the window, as far as the run took calls in them."""
    window, record = options.window(), finished_run(storage.absolute(options.old), ["score"])
    baseline = TimeWindow(time_before(window.since_s, options.baseline), window.since_s)
    if baseline.since_s >= baseline.until_s:
        raise InputError(
            f"--baseline {options.baseline} must be earlier than --since {options.since}"
        )
    taken = TimeWindow(-math.inf, epoch_s(record.ended or record.updated) + 1).within(
        *record.window_s
    )
    if not taken.since_s <= window.since_s < taken.until_s:
        raise InputError(
            f"the run in {options.old} took the calls {taken}, so it cannot tell of those "
            f"{window}; score them first"
        )
    return baseline.within(*record.window_s), window.within(*record.window_s)


def _two_windows(
    location: str, baseline: TimeWindow, window: TimeWindow
) -> tuple[StoredRun, StoredRun] | None:
    """Return the calls of the baseline and of the window, or None if the window has none."""
    if (run := _stored_run(location, must_be_current=True)) is None:
        return None
    if not len(new := run.within(window, has_lost_calls=True)) + new.n_failed:
        return None
    return _scored(run.within(baseline, has_lost_calls=False), location), _scored(new, location)


def _require_same_roles(old: StoredRun, new: StoredRun) -> None:
    """Refuse two runs whose agents are each other's callers, by the voices in their caches."""
    if not (VOICES in old.models and VOICES in new.models):
        return
    if old.models[VOICES]["encoder"] != new.models[VOICES]["encoder"]:
        return
    before, after = (
        RunVoices.read(cache_location(run.settings.get("cache_dir")), run.models[VOICES]["table"])
        for run in (old, new)
    )
    if not (before and after):
        log.info("The runs' voices are not in the cache here, so their sides were not checked")
    elif are_each_others_callers(before.witnesses(), after.witnesses()):
        raise InputError(
            "the agent's voice in one run is the caller's in the other, so one has its sides "
            "swapped; score it again with --speakers or --agent the other way round"
        )


def compare_runs(options: CompareOptions) -> Outcome:
    """Subtract one stored run's figures from another's, or one window's from the next's.

    Tables: `groups` and `differences`.

        compared = compare_runs(CompareOptions(old="results/v1", new="results/v2"))
        compared.summary["gate"]["verdict"], compared.summary["figures"]["new-old.agent.gap_p90_s"]
    """
    sides: tuple[StoredRun, StoredRun] | None
    if options.new:
        sides = _two_runs(options.old, options.new, must_be_current=True)
    else:
        baseline, window = _windows(options)
        sides = _two_windows(options.old, baseline, window)
    if (
        earlier := read_record(storage.absolute(options.output_dir))
    ) and earlier.command != "compare":
        raise InputError(
            f"{options.output_dir} holds results of {earlier.command}; choose another output folder"
        )
    run = Run("compare", options.output_dir, RunSettings(), {}, FILES, in_process=True)
    run.record.settings = options.model_dump(mode="json")
    if not sides:
        with run:
            return conclude_without_calls(
                run, [f"There are no calls to judge {window}."], options.fail_if
            )
    planned_comparison(sides).require(options.fail_if)
    if options.new:
        _require_same_roles(*sides)
    comparison = compare_stored(*sides, options.pair_by)
    of_agents = all(one.agent for one in comparison.groups)
    examples = pick_examples(sides, options.pair_by, of_agents)
    tables = comparison_tables(comparison.groups, [comparison.difference])
    with run:
        for name, table in tables.items():
            write_table(run.folder, name, table)
        comparison.write(run.path(COMPARISON_FILE))
        examples.write(run.path(EXAMPLES_FILE))
        figures = Figures(group_rows(comparison.groups, [comparison.difference]))
        gate = comparison.gate
        verdicts = limit_verdicts(
            options.fail_if, figures, {WORSE: (gate.fails, gate_reason(gate))}
        )
        ending = Ending(comparison_page(comparison, examples), 1, tables, comparison, figures)
        return conclude(run, ending, verdicts, options)
