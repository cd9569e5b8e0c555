"""What `train`, `status` and a dry run print."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from turnnat_ray.report.formats import MISSING, format_number, format_size
from turnnat_ray.report.views import Printed, TextTable


class StepProgress(NamedTuple):
    """A row of `status`'s table."""

    run: str
    state: str
    step: str
    planned: int
    kept: int
    done: int
    failed: int
    busy_s: float
    elapsed_s: float
    items_per_s: float | None
    busy_workers: float | None
    left_s: float | None


class StageEstimate(NamedTuple):
    """A row of a dry run's table."""

    stage: str
    recordings: int = 0
    hours: float = 0.0
    bytes: int = 0
    cpu_hours: float = 0.0
    note: str = ""


def history_table(history: Sequence[Mapping[str, Any]]) -> TextTable:
    """Show the entries of a training run's `history.json`."""
    header = ["step", "loss", "validation loss", "validation NLL", "validation accuracy"]
    nll = "shift_nll" if "shift_nll" in history[0]["val"] else "fvad_nll"
    rows = [
        [f"{entry['global_step']:,}", format_number(entry["train"]["loss"])]
        + [format_number(entry["val"][name]) for name in ("loss", nll, "acc")]
        for entry in history
    ]
    return TextTable("Training", header, rows)


def progress_table(title: str, steps: Sequence[StepProgress]) -> TextTable:
    """Show one run's steps."""
    header = ["step", "finished", "of", "kept", "failed", "items/s", "workers", "time", "left"]
    rows = [
        [
            one.step,
            *(f"{count:,}" for count in (one.kept + one.done, one.planned, one.kept, one.failed)),
            format_number(one.items_per_s, 1),
            format_number(one.busy_workers, 1),
            *(
                str(timedelta(seconds=round(s))) if s else MISSING
                for s in (one.elapsed_s, one.left_s)
            ),
        ]
        for one in steps
    ]
    return TextTable(title, header, rows)


def estimate_display(
    stages: Sequence[StageEstimate], cpu_hours: float, n_bytes: float
) -> Iterator[Printed]:
    """Yield the output of a dry run, whose totals are given."""
    yield TextTable(
        "Estimate (nothing was run)",
        ["stage", "recordings", "hours", "to read", "CPU-hours", "note"],
        [
            [
                one.stage,
                f"{one.recordings:,}",
                f"{one.hours:,.2f}",
                format_size(one.bytes),
                f"{one.cpu_hours:,.3f}",
                one.note,
            ]
            for one in stages
        ],
    )
    yield f"In all about {cpu_hours:,.3f} CPU-hours, and {format_size(n_bytes)} to read."
