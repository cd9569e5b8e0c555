"""What the end-of-turn commands print."""

from collections.abc import Iterator

from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.tables import DERIVED_FILE
from turnnat_ray.io import storage
from turnnat_ray.report.eot_views import budgets_table, thresholds_table
from turnnat_ray.report.views import Printed


def eot_display(summary: EotSummary, folder: str) -> Iterator[Printed]:
    """Yield the output of `eot evaluate` or `eot all`."""
    if summary.n_points:
        yield thresholds_table(summary).as_text()
        yield budgets_table(summary).as_text()
    yield from summary.reading
    if n_warned := summary.n_recordings_with_warnings:
        yield f"{n_warned:,} recording(s) have warnings; see recordings.csv."
    if summary.labels == "rule-derived":
        yield f"Correct the labels in {storage.join(folder, DERIVED_FILE)} and pass it as --points."
