"""What `train`, `status` and the dry runs say."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from turnnat_ray.measure import MISSING, format_count, format_number, format_size
from turnnat_ray.report.blocks import Block, Table, Verbatim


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


def history_display(history: Sequence[Mapping[str, Any]], weights: str) -> Iterator[Block]:
    """Yield the output of `train`, from the entries of its `history.json`."""
    first, last = (format_number(history[place]["val"]["loss"]) for place in (0, -1))
    loss = f"went from {first} at its first check to {last}" if history[1:] else f"is {last}"
    yield (
        f"Trained for {format_count(history[-1]['global_step'], 'step')}. The loss on the "
        f"validation recordings, which is better when lower, {loss}."
    )
    header = ["step", "loss", "validation loss", "validation NLL", "validation accuracy"]
    nll = "shift_nll" if "shift_nll" in history[0]["val"] else "fvad_nll"
    rows = [
        [f"{entry['global_step']:,}", format_number(entry["train"]["loss"])]
        + [format_number(entry["val"][name]) for name in ("loss", nll, "acc")]
        for entry in history
    ]
    yield from (Table.of_texts("Training", header, rows), Verbatim(f"Weights: {weights}"))


def progress_table(title: str, steps: Sequence[StepProgress]) -> Table:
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
    return Table.of_texts(title, header, rows)


def estimate_display(
    stages: Sequence[StageEstimate], cpu_hours: float, n_bytes: float
) -> Iterator[Block]:
    """Yield the output of a dry run, whose totals are given."""
    numbered = list(enumerate(stages, 1))
    work = (
        f"{cpu_hours:,.3f} CPU-hours"
        if cpu_hours >= 0.001
        else f"{3600 * cpu_hours:.1f} CPU-seconds"
    )
    yield f"In all about {work}, and {format_size(n_bytes)} to read."
    yield Table.of_texts(
        "Estimate (nothing was run)",
        ["stage", "recordings", "hours", "to read", "CPU-hours"],
        [
            [
                f"{place} {one.stage}",
                f"{one.recordings:,}",
                f"{one.hours:,.2f}",
                format_size(one.bytes),
                f"{one.cpu_hours:,.3f}",
            ]
            for place, one in numbered
        ],
        legend=[f"Stage {place}, {one.stage}: {one.note}" for place, one in numbered if one.note],
    )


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
) -> Iterator[Block]:
    """Yield what the run comes to, and then its data and its work."""
    yield from _answer(summary)
    yield Table.of_texts(
        "Data",
        SplitRow._fields,
        [
            [name, f"{count:,}", f"{hours:,.2f}", f"{chunks:,}" if chunks else MISSING]
            for name, count, hours, chunks in splits
        ],
    )
    yield Table.of_texts(
        "Estimate (nothing was run)",
        ["work", "amount", "CPU-hours"],
        [
            [name, f"{amount:,.{2 * (unit == 'hours')}f} {unit}", format_number(cpu_hours)]
            for name, amount, unit, cpu_hours in work
        ],
    )
