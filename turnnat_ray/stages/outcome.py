"""What every stage returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from turnnat_ray.engine.run import FAILURES, Run
from turnnat_ray.limits import Figures, Limit, LimitSettings, Sides
from turnnat_ray.report.views import LimitVerdict, Printed, Verbatim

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
    display: Sequence[Printed] = ()
    """What the command line prints."""
    reports: Sequence[str] = ()
    """The paths of the HTML reports that were written, printed last."""


def results_line(folder: str) -> str:
    """Return the line that says where a run's results are."""
    return Verbatim(f"Results: {folder}")


def outcome_of(
    run: Run,
    n_usable: int,
    tables: Mapping[str, pa.Table],
    summary: Mapping[str, Any],
    display: Iterable[Printed],
) -> Outcome:
    """Return a run's outcome, with its failures and the exit code that they imply."""
    failures, lines = run.failures, list(display)
    if len(failures):
        lines.append(f"{len(failures):,} failed; all are in {run.path('failures.csv')}")
        lines += [f"  {f['id']}: {f['reason']}" for f in failures[:SHOWN_FAILURES].to_pylist()]
    lines.append(results_line(run.folder))
    exit_code = FAILED_ITEMS if len(failures) > run.options.max_failed else DONE
    return Outcome(
        run.folder, tables, summary, failures, exit_code if n_usable else NOTHING_USABLE, lines
    )


def worst_exit_code(exit_codes: Iterable[int]) -> int:
    """Return the code that says most: nothing usable, then a limit, then failed items.

    >>> worst_exit_code([0, 4, 3])
    4
    """
    return max(exit_codes, key=[DONE, FAILED_ITEMS, LIMIT_CROSSED, NOTHING_USABLE].index)


def chain(outcomes: Sequence[Outcome]) -> Outcome:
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


def apply_limits(
    outcome: Outcome,
    settings: LimitSettings,
    figures: Figures,
    sides_of: Callable[[str], Sides],
    named: Mapping[str, tuple[bool, str]] = {},
) -> Outcome:
    """Add a line per limit, and exit code 4 if one is crossed or cannot be judged.

    `sides_of` counts the recordings behind a figure. `named` has the verdict of each limit that is
    a bare word: whether it fails, and why.
    """
    verdicts, exit_code = list[Printed](), outcome.exit_code
    for text in settings.fail_if:
        failed, reason = named.get(text) or Limit.parse(text).verdict(figures, sides_of)
        word = LimitVerdict.FAILED if failed else LimitVerdict.PASSED
        verdicts.append(LimitVerdict(f"{word}: --fail-if {text}: {reason}"))
        if failed:
            exit_code = worst_exit_code([exit_code, LIMIT_CROSSED])
    lines = list(outcome.display)
    if verdicts:
        end = len(lines) - (lines[-1:] == [results_line(outcome.output_dir)])
        lines[end:end] = ["", *verdicts, ""]
    return replace(outcome, display=lines, exit_code=exit_code)
