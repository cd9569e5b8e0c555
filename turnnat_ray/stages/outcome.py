"""What every stage returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from turnnat_ray.engine.run import FAILURES, Run

DONE, NOTHING_USABLE, FAILED_ITEMS, LIMIT_CROSSED = 0, 1, 3, 4
SHOWN_FAILURES = 3


@dataclass(frozen=True)
class Display:
    """A small table for the terminal."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Outcome:
    output_dir: str
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    """The run's tables by name."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    failures: pa.Table = field(default_factory=FAILURES.empty_table)
    exit_code: int = DONE
    display: Sequence[Display | str] = ()
    """What the command line prints."""
    reports: Sequence[str] = ()
    """The paths of the HTML reports that were written, printed last."""


def conclude(
    run: Run,
    n_usable: int,
    tables: Mapping[str, pa.Table],
    summary: Mapping[str, Any],
    display: Sequence[Display | str],
) -> Outcome:
    """Add the failures and the exit code that they imply."""
    failures, lines = run.failures, list(display)
    if len(failures):
        lines.append(f"{len(failures):,} failed; all are in {run.path('failures.csv')}")
        lines += [f"  {f['id']}: {f['reason']}" for f in failures[:SHOWN_FAILURES].to_pylist()]
    lines.append(f"Results: {run.folder}")
    exit_code = FAILED_ITEMS if len(failures) > run.options.max_failed else DONE
    return Outcome(
        run.folder, tables, summary, failures, exit_code if n_usable else NOTHING_USABLE, lines
    )


def gravest(exit_codes: Iterable[int]) -> int:
    return max(exit_codes, key=[DONE, FAILED_ITEMS, LIMIT_CROSSED, NOTHING_USABLE].index)


def chain(outcomes: Sequence[Outcome]) -> Outcome:
    """Join stages run in order: the last one's tables, and the gravest exit code."""
    last = outcomes[-1]
    return Outcome(
        last.output_dir,
        last.tables,
        last.summary,
        pa.concat_tables(outcome.failures for outcome in outcomes),
        gravest(outcome.exit_code for outcome in outcomes),
        [entry for outcome in outcomes for entry in outcome.display],
        [path for outcome in outcomes for path in outcome.reports],
    )


def figure(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def with_interval(
    value: float | None, low: float | None, high: float | None, digits: int = 2
) -> str:
    interval = "" if low is None else f" [{figure(low, digits)}, {figure(high, digits)}]"
    return figure(value, digits) + interval
