"""What `train --dry-run` prints."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from turnnat_ray.report.formats import MISSING, format_count, format_number
from turnnat_ray.report.views import Printed, TextTable


class SplitRow(NamedTuple):
    """The data of one split."""

    split: str
    recordings: int
    hours: float
    chunks: int | None


class WorkRow(NamedTuple):
    """One kind of work, over the whole run."""

    work: str
    amount: float
    unit: str
    cpu_hours: float | None


def _rough_time(hours: float) -> str:
    """Write a time with no more digits than a guess has.

    >>> [_rough_time(hours) for hours in (0.004, 0.26, 7.77, 3000)]
    ['14 seconds', '16 minutes', '7.8 hours', '120 days']
    """
    units = [("seconds", 3600), ("minutes", 60), ("hours", 1)]
    unit, per_hour = next((one for one in units if hours * one[1] < 99), ("days", 1 / 24))
    return f"{float(f'{hours * per_hour:.2g}'):,g} {unit}"


def _answer(summary: Mapping[str, Any]) -> Iterator[str]:
    steps, n_workers = format_count(summary["steps"], "step"), summary["workers"]
    epochs = f", in {format_count(summary['epochs'], 'epoch')}" if summary["epochs"] else ""
    yield f"{steps} with batches of {summary['batch_size']}{epochs}."
    if summary["withheld"]:
        yield f"No time is given: {summary['withheld']}."
        return
    time = _rough_time(summary["cpu_hours"] / n_workers)
    yield (
        f"{'About' if n_workers == 1 else 'At best'} {time} on "
        f"{format_count(n_workers, 'CPU worker')}, by rates measured on one AMD EPYC core, "
        "without starting Ray and saving checkpoints."
    )


def dry_run_display(
    splits: Sequence[SplitRow], work: Sequence[WorkRow], summary: Mapping[str, Any]
) -> Iterator[Printed]:
    """Yield what the run comes to, and then its data and its work."""
    yield from _answer(summary)
    yield TextTable(
        "Data",
        SplitRow._fields,
        [
            [name, f"{count:,}", f"{hours:,.2f}", f"{chunks:,}" if chunks else MISSING]
            for name, count, hours, chunks in splits
        ],
    )
    yield TextTable(
        "Estimate (nothing was run)",
        ["work", "amount", "CPU-hours"],
        [
            [name, f"{amount:,.{2 * (unit == 'hours')}f} {unit}", format_number(cpu_hours)]
            for name, amount, unit, cpu_hours in work
        ],
    )
