"""What every command returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from turnnat_ray.engine.run import FAILURES, Run
from turnnat_ray.report.blocks import Block, LimitVerdict, ListItem, Verbatim

DONE, NOTHING_USABLE, FAILED_ITEMS, LIMIT_CROSSED = 0, 1, 3, 4
SHOWN_FAILURES = 3


@dataclass(frozen=True)
class Outcome:
    """What a command made, and what it would print and exit with."""

    output_dir: str
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    """The run's tables by name."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    """The run's figures, as in its `metrics.json` or `summary.json`."""
    failures: pa.Table = field(default_factory=FAILURES.empty_table)
    exit_code: int = DONE
    display: Sequence[Block] = ()
    """What the command line prints."""
    reports: Sequence[str] = ()
    """The paths of the HTML reports that were written, printed last."""
    answer: Sequence[str] = ()
    """The plain sentences with which the output of a command that judges something opens."""


def failure_list(failures: pa.Table) -> list[Block]:
    """List the first few rows of a table of failures."""
    return [ListItem(f"{f['id']}: {f['reason']}") for f in failures[:SHOWN_FAILURES].to_pylist()]


def outcome_of(
    run: Run,
    n_usable: int,
    tables: Mapping[str, pa.Table],
    summary: Mapping[str, Any],
    display: Iterable[Block],
    verdicts: Sequence[LimitVerdict] = (),
) -> Outcome:
    """Return a run's outcome, with the exit code that its failures and verdicts imply."""
    failures, lines = run.failures, list(display)
    if len(failures):
        lines += [
            f"{len(failures):,} failed; all are in {run.path('failures.csv')}",
            *failure_list(failures),
        ]
    if verdicts:
        lines += ["", *verdicts, ""]
    exit_codes = [
        DONE if n_usable else NOTHING_USABLE,
        FAILED_ITEMS if len(failures) > run.options.max_failed else DONE,
        *(LIMIT_CROSSED for one in verdicts if one.has_failed),
    ]
    lines.append(Verbatim(f"Results: {run.folder}"))
    return Outcome(run.folder, tables, summary, failures, worst_exit_code(exit_codes), lines)


def worst_exit_code(exit_codes: Iterable[int]) -> int:
    """Return the code that says most: nothing usable, then a limit, then failed items.

    >>> worst_exit_code([0, 4, 3])
    4
    """
    return max(exit_codes, key=[DONE, FAILED_ITEMS, LIMIT_CROSSED, NOTHING_USABLE].index)


def joined_outcomes(outcomes: Sequence[Outcome]) -> Outcome:
    """Join stages run in order: the last one's tables, and the worst exit code."""
    last = outcomes[-1]
    return Outcome(
        last.output_dir,
        last.tables,
        last.summary,
        pa.concat_tables(outcome.failures for outcome in outcomes),
        worst_exit_code(outcome.exit_code for outcome in outcomes),
        [entry for outcome in outcomes for entry in ("", *outcome.display)][1:],
        [path for outcome in outcomes for path in outcome.reports],
    )
