"""`duplex-bench`: Full-Duplex-Bench's figures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from turnnat_ray.call import call_version
from turnnat_ray.commands.ending import ENDING_FILES, Ending, conclude, item_counts, limit_verdicts
from turnnat_ray.commands.options.judging import DuplexBenchOptions, ReportSettings
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import (
    CanRead,
    StageSpec,
    default_folder,
    look_up_all,
    method_version,
    vad_model,
)
from turnnat_ray.corpus.duplex_bench import MODEL_COLUMN, SAMPLE_COLUMN, TASKS, Trial, read_trials
from turnnat_ray.engine.run import Run
from turnnat_ray.figures import ANY_NAME, PlannedFigures, require_distinct_names
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_files, write_table
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.pages.duplex import duplex_page
from turnnat_ray.scoring.duplex import RESULT, judge_trial
from turnnat_ray.summary.duplex import planned_task_figures, summarise_tasks
from turnnat_ray.summary.groups import cells_of, group_names
from turnnat_ray.summary.metrics import METRICS_FILE
from turnnat_ray.work import FunctionWorker, Item

FILES = [*table_files("takeovers", "tasks"), METRICS_FILE, *ENDING_FILES, REPORT_FILE]


def _folder(options: DuplexBenchOptions) -> str:
    return options.output_dir or default_folder(options.manifest, "-duplex")


def spec(options: DuplexBenchOptions) -> StageSpec:
    """Declare `duplex-bench`."""

    def figures(can_read: CanRead) -> PlannedFigures:
        if not can_read(options.manifest):
            return planned_task_figures(["", ANY_NAME], TASKS)
        return _planned(_labels(read_trials(options.manifest, options), options)[0])

    return StageSpec(
        inputs=[options.manifest],
        read=lambda: [one.recording for one in read_trials(options.manifest, options)],
        output=_folder(options),
        cache_dir=options.cache_dir,
        figures=figures,
    )


def _labels(trials: Sequence[Trial], options: DuplexBenchOptions) -> tuple[pa.Table, bool]:
    """Return each sample's group and task, and whether the groups' samples are paired."""
    group_by, pair_by = options.group_by, options.pair_by
    if any(one.folder and one.recording.columns[MODEL_COLUMN] for one in trials):
        group_by, pair_by = group_by or MODEL_COLUMN, pair_by or SAMPLE_COLUMN
    recordings = [one.recording for one in trials]
    ids = [one.id for one in recordings]
    groups = group_names(recordings, group_by) if group_by else [""] * len(ids)
    require_distinct_names((name, f"the group {name!r}") for name in groups)
    samples = cells_of(recordings, pair_by, "--pair-by") if pair_by else ids
    tasks = [one.task_name for one in trials]
    return pa.table({"id": ids, "group": groups, "task": tasks, "sample": samples}), bool(pair_by)


def _planned(labels: pa.Table) -> PlannedFigures:
    return planned_task_figures(*(labels[name].unique().to_pylist() for name in ("group", "task")))


def score_duplex_bench(options: DuplexBenchOptions) -> Outcome:
    """Judge each sample by its task. Tables: `takeovers`, a row for each sample, and `tasks`."""
    trials = read_trials(options.manifest, options)
    labels, is_paired = _labels(trials, options)
    _planned(labels).require(options.fail_if)
    by_id = {one.recording.id: one for one in trials}
    with Run("duplex-bench", _folder(options), options, vad_model(), FILES) as run:
        planned: Sequence[Item[Any]] = look_up_all(run, [one.recording for one in trials]).items(
            method_version(), lambda one: (by_id[one.id].version(), call_version(one))
        )
        items = [replace(one, payload=by_id[one.id]) for one in planned]
        worker = FunctionWorker[Trial](partial(judge_trial, cache_dir=run.cache_dir), RESULT)
        results = run.map("duplex", items, worker)
        judged = dict(results.rows(RESULT.names))
        rows = [label | judged.get(place, {}) for place, label in enumerate(labels.to_pylist())]
        samples = pa.Table.from_pylist(rows, pa.schema([*labels.schema, *RESULT]))
        metrics = summarise_tasks(
            storage.stem(storage.absolute(options.manifest)), samples, is_paired
        )
        tables = {"takeovers": samples, "tasks": metrics.table()}
        for name, table in tables.items():
            write_table(run.folder, name, table)
        metrics.write(run.path(METRICS_FILE))
        page = duplex_page(metrics)
        figures, counts = metrics.all_figures(), item_counts(len(items), len(results))
        ending = Ending(page, len(results), tables, metrics, figures, counts)
        return conclude(run, ending, limit_verdicts(options.fail_if, figures), ReportSettings())
