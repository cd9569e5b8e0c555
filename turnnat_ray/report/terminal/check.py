"""What `check` prints."""

from collections.abc import Iterator, Sequence

from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.report.formats import MISSING, format_number
from turnnat_ray.report.views import Printed, TextTable
from turnnat_ray.vad.health_table import HealthSummary


def health_display(summary: HealthSummary, worst: Sequence[Row], folder: str) -> Iterator[Printed]:
    """Yield the output of `check`, from the worst rows of its table."""

    def both(row: Row, name: str, scale: float = 1) -> str:
        values = (row[f"channel_{channel}_{name}"] for channel in (0, 1))
        return "/".join(format_number(value and scale * value, 0) for value in values)

    yield (
        f"{summary.ok:,} ok, {summary.warning:,} with warnings, {summary.unusable:,} unusable; "
        f"{summary.hours:,.2f} h in all."
    )
    # Those that could not be measured are listed as failures.
    measured = (row for row in worst if row["problems"] and row["format"])
    yield from (f"  {row['id']}: {row['problems']}" for row in measured)
    header = ["id", "status", "format", "Hz", "seconds", "speech %", "speech dBFS", "noise dBFS"]
    cells = [
        [
            row["id"],
            row["status"],
            row["format"] or MISSING,
            format_number(row["sample_rate"], 0),
            format_number(row["duration_s"], 1),
            both(row, "speech_share", 100),
            both(row, "speech_dbfs"),
            both(row, "noise_dbfs"),
        ]
        for row in worst
    ]
    is_part = summary.total > len(worst)
    part = f", {len(worst)} of {summary.total:,} with the worst first" if is_part else ""
    yield TextTable(f"Recordings (channel 0/1){part}", header, cells)
    yield f"Every measure is in {storage.join(folder, 'health.csv')}"
