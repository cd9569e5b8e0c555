"""Finding two runs, and storing their comparison."""

import os
from functools import partial

from turnnat_ray.engine.record import VERDICT_FILE, finished_run, read_record
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_files, write_table
from turnnat_ray.limits import WORSE
from turnnat_ray.report.terminal.comparison import comparison_display, gate_reason
from turnnat_ray.scoring.figure_sets import comparison_tables, sides_of
from turnnat_ray.scoring.run_comparison import COMPARISON_FILE, compare_stored
from turnnat_ray.scoring.stored_run import StoredRun
from turnnat_ray.scoring.summary import COMPARISON_TABLES
from turnnat_ray.stages.compare.names import comparison_names
from turnnat_ray.stages.compare.options import CompareOptions
from turnnat_ray.stages.figures.forms import Names
from turnnat_ray.stages.needs import CanRead, Needs
from turnnat_ray.stages.outcome import Outcome, apply_limits, outcome_of
from turnnat_ray.stages.reporting import write_summary

FILES = [*table_files(*COMPARISON_TABLES), COMPARISON_FILE, VERDICT_FILE]


def needs(options: CompareOptions) -> Needs:
    """Declare `compare`."""

    def names(can_read: CanRead) -> Names:
        folders = options.old, options.new
        runs = [*map(_stored_run, folders)] if all(map(can_read, folders)) else None
        if options.pair_by:
            for run in runs or ():
                run.cells(options.pair_by)
        return comparison_names(runs)

    return Needs(output=options.output_dir, names=names)


def _stored_run(location: str, must_be_current: bool = False) -> StoredRun:
    folder = storage.absolute(location)
    record = finished_run(folder, ["score"])
    if must_be_current and record.later_error:
        raise InputError(
            f"the results in {folder} are out of date, as the last score into that folder failed "
            f"({record.later_error}); run it again"
        )
    if not len(run := StoredRun(folder, record.settings, record.models, record.n_failed)):
        raise InputError(f"the run in {folder} scored no recording")
    return run


def compare_runs(options: CompareOptions) -> Outcome:
    """Subtract one stored run's figures from another's. Tables: `groups` and `differences`.

    compared = compare_runs(CompareOptions(old="results/v1", new="results/v2"))
    compared.summary["gate"]["verdict"], compared.summary["figures"]["new-old.agent.gap_p90_s"]
    """
    old, new = _stored_run(options.old), _stored_run(options.new, must_be_current=True)
    if os.path.realpath(old.folder) == os.path.realpath(new.folder):
        raise InputError(f"both runs are {old.folder}; score each release into a folder of its own")
    if (
        earlier := read_record(storage.absolute(options.output_dir))
    ) and earlier.command != "compare":
        raise InputError(
            f"{options.output_dir} holds results of {earlier.command}; choose another output folder"
        )
    comparison_names([old, new]).require(options.fail_if)
    comparison = compare_stored(old, new, options.pair_by)
    tables = comparison_tables(comparison.groups, [comparison.difference])
    with Run("compare", options.output_dir, RunSettings(), {}, FILES, in_process=True) as run:
        run.record.settings = options.model_dump(mode="json")
        for name, table in tables.items():
            write_table(run.folder, name, table)
        comparison.write(run.path(COMPARISON_FILE))
        run.finish()

        outcome = outcome_of(run, 1, tables, comparison.to_json(), comparison_display(comparison))
        title = f"{new.folder} against {old.folder}"
        sides, gate = partial(sides_of, groups=comparison.groups), comparison.gate
        named = {WORSE: (gate.fails, gate_reason(gate))}
        return write_summary(
            apply_limits(outcome, options, comparison.figures, sides, named), title
        )
