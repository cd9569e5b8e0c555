"""The stage that gives Full-Duplex-Bench's figures."""

from collections.abc import Sequence

import pyarrow as pa

from turnnat_ray.corpus.duplex_bench import MODEL_COLUMN, SAMPLE_COLUMN, Trial, read_trials
from turnnat_ray.corpus.transcripts import labels_version
from turnnat_ray.engine.record import VERDICT_FILE
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item
from turnnat_ray.io import storage
from turnnat_ray.io.tables import table_files, write_table
from turnnat_ray.limits import require_distinct_names
from turnnat_ray.report.duplex_views import duplex_display
from turnnat_ray.report.html.duplex_run import duplex_page
from turnnat_ray.report.html.writing import REPORT_FILE
from turnnat_ray.scoring.conversation import cells_read
from turnnat_ray.scoring.duplex.rules import RESULT
from turnnat_ray.scoring.duplex.summary import summarise
from turnnat_ray.scoring.groups import cells_of, group_names
from turnnat_ray.scoring.metrics_file import METRICS_FILE
from turnnat_ray.scoring.settings import TimingSettings
from turnnat_ray.stages.duplex.names import duplex_names
from turnnat_ray.stages.duplex.options import DuplexBenchOptions
from turnnat_ray.stages.duplex.worker import DuplexWorker
from turnnat_ray.stages.figures.forms import Names
from turnnat_ray.stages.needs import CanRead, Needs
from turnnat_ray.stages.outcome import Outcome, apply_limits, outcome_of
from turnnat_ray.stages.planning import default_folder, method_version, recording_items, vad_model
from turnnat_ray.stages.report.options import ReportSettings
from turnnat_ray.stages.reporting import with_report, write_summary

FILES = [*table_files("takeovers", "tasks"), METRICS_FILE, VERDICT_FILE, REPORT_FILE]


def _folder(options: DuplexBenchOptions) -> str:
    return options.output_dir or default_folder(options.manifest, "-duplex")


def needs(options: DuplexBenchOptions) -> Needs:
    """Declare `duplex-bench`."""

    def names(can_read: CanRead) -> Names:
        if not can_read(options.manifest):
            return duplex_names()
        return _names(_labels(read_trials(options.manifest, options), options)[0])

    return Needs(
        inputs=[options.manifest],
        read=lambda: [one.recording for one in read_trials(options.manifest, options)],
        output=_folder(options),
        cache_dir=options.cache_dir,
        names=names,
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


def _names(labels: pa.Table) -> Names:
    return duplex_names(*(labels[name].unique().to_pylist() for name in ("group", "task")))


def score_duplex_bench(options: DuplexBenchOptions) -> Outcome:
    """Judge each sample by its task. Tables: `takeovers`, a row for each sample, and `tasks`."""
    trials = read_trials(options.manifest, options)
    (labels, is_paired), roles = _labels(trials, options), TimingSettings(speakers=options.speakers)
    _names(labels).require(options.fail_if)
    by_id = {one.recording.id: one for one in trials}
    planned = recording_items(
        (one.recording for one in trials),
        method_version(roles),
        lambda one: (by_id[one.id].version(), labels_version(one), cells_read(one)),
    )
    items = [
        Item(one.id, one.fingerprint, one.cost_s, by_id[one.id], one.change_mark) for one in planned
    ]
    with Run("duplex-bench", _folder(options), options, vad_model(), FILES) as run:
        results = run.map("duplex", items, DuplexWorker(roles, run.cache_dir))
        judged = dict(results.rows(RESULT.names))
        rows = [label | judged.get(place, {}) for place, label in enumerate(labels.to_pylist())]
        samples = pa.Table.from_pylist(rows, pa.schema([*labels.schema, *RESULT]))
        metrics = summarise(storage.stem(storage.absolute(options.manifest)), samples, is_paired)
        tables = {"takeovers": samples, "tasks": metrics.table()}
        for name, table in tables.items():
            write_table(run.folder, name, table)
        metrics.write(run.path(METRICS_FILE))
        run.finish()

        outcome = outcome_of(run, len(results), tables, metrics.to_json(), duplex_display(metrics))
        outcome = write_summary(
            apply_limits(outcome, options, metrics.figures, metrics.sides_of), metrics.title
        )
        return with_report(outcome, run, duplex_page, ReportSettings())
