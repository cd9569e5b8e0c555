"""`compare`: finding two runs, and storing their comparison."""

import logging
import os

from turnnat_ray.commands.ending import conclude, limit_verdicts
from turnnat_ray.commands.options.judging import CompareOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import CanRead, StageSpec
from turnnat_ray.engine.record import VERDICT_FILE, finished_run, read_record
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.settings import RunSettings, cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.figures import WORSE, Figures, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_files, write_table
from turnnat_ray.report.pages.comparison import comparison_page, gate_reason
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

FILES = [*table_files(*COMPARISON_TABLES), COMPARISON_FILE, VERDICT_FILE]


def spec(options: CompareOptions) -> StageSpec:
    """Declare `compare`."""

    def figures(can_read: CanRead) -> PlannedFigures:
        folders = options.old, options.new
        runs = [*map(_stored_run, folders)] if all(map(can_read, folders)) else None
        if options.pair_by:
            for run in runs or ():
                run.cells(options.pair_by)
        return planned_comparison(runs)

    return StageSpec(output=options.output_dir, figures=figures)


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
    planned_comparison([old, new]).require(options.fail_if)
    _require_same_roles(old, new)
    comparison = compare_stored(old, new, options.pair_by)
    tables = comparison_tables(comparison.groups, [comparison.difference])
    with Run("compare", options.output_dir, RunSettings(), {}, FILES, in_process=True) as run:
        run.record.settings = options.model_dump(mode="json")
        for name, table in tables.items():
            write_table(run.folder, name, table)
        comparison.write(run.path(COMPARISON_FILE))
        figures = Figures(group_rows(comparison.groups, [comparison.difference]))
        gate = comparison.gate
        verdicts = limit_verdicts(
            options.fail_if, figures, {WORSE: (gate.fails, gate_reason(gate))}
        )
        return conclude(run, comparison_page(comparison), 1, tables, comparison, verdicts, None)
