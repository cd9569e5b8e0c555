"""The report of `duplex-bench`."""

from collections.abc import Sequence

from turnnat_ray.corpus.duplex_bench import TASKS
from turnnat_ray.io import storage
from turnnat_ray.report.answers.duplex import by_task, duplex_answer
from turnnat_ray.report.charts.plots import interval_chart
from turnnat_ray.report.duplex_views import duplex_notes, task_table
from turnnat_ray.report.formats import format_count
from turnnat_ray.report.html.page import Page, Section
from turnnat_ray.scoring.duplex.summary import DuplexMetrics, TaskFigures, measures_of
from turnnat_ray.scoring.metrics_file import METRICS_FILE


def _section(groups: Sequence[TaskFigures], name: str) -> Section:
    charts = [
        interval_chart(
            measure, {"": [(one.group or name, one.figures[measure.name]) for one in groups]}
        )
        for measure in measures_of(TASKS[groups[0].task])
    ]
    return Section(groups[0].task, groups[0].task, "", charts, [task_table(groups, name)])


def duplex_page(folder: str, _manifest: str | None) -> Page:
    """Return the report of `duplex-bench`."""
    metrics = DuplexMetrics.read(storage.join(folder, METRICS_FILE))
    counted = format_count(sum(one.n for one in metrics.tasks), "sample")
    return Page(
        metrics.title,
        " ".join([f"{counted}.", *duplex_notes(metrics)]),
        duplex_answer(metrics),
        [],
        [_section(groups, metrics.name) for groups in by_task(metrics)],
    )
