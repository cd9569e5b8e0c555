"""A run's figures over time or over versions, where its manifest has such a column."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io.documents import Document
from turnnat_ray.scoring.compare import Comparison
from turnnat_ray.scoring.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.scoring.groups import MAX_GROUPS, Groups, in_natural_order
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.settings import plain_key

_DATE_COLUMN = re.compile(r"(.*_)?(date|day|datetime|timestamp)|(started|created)_?at")
_VERSION_COLUMN = re.compile(r"(.*_)?(version|release|build)")
_NUMBERED = re.compile(r"(\D*)[0-9]+(?:[._-][0-9]+)*")
_PERIODS: dict[str, Callable[[date], str]] = {
    "day": str,
    "week": lambda day: str(day - timedelta(day.weekday())),
    "month": lambda day: str(day)[:7],
    "year": lambda day: str(day)[:4],
}


class Trend(Document):
    """Figures by period or by version, the earliest first."""

    column: str
    step: str = ""
    """Such as `week` or `version`."""
    points: Sequence[GroupFigures] = ()
    change: GroupDifference | None = None
    """The last point less the first."""
    n_left_out: int = 0
    """The recordings with a blank cell, or from before the first point."""
    missing_reason: str = ""


def periods_of(cells: set[str]) -> tuple[str, dict[str, str]]:
    """Return the shortest period that gives few enough points, and each date's own.

    >>> periods_of({"2026-03-04T10:00Z"})
    ('day', {'2026-03-04T10:00Z': '2026-03-04'})
    """
    days = {}
    for cell in sorted(cells):
        try:
            days[cell] = date.fromisoformat(cell[:10])
        except ValueError:
            raise ValueError(f"{cell!r} does not start with a date such as 2026-03-31") from None
    for step, period_of in _PERIODS.items():  # noqa: B007
        if len(set(map(period_of, set(days.values())))) <= MAX_GROUPS:
            break
    return step, {cell: period_of(day) for cell, day in days.items()}


def versions_of(cells: set[str]) -> tuple[str, dict[str, str]]:
    """Take versions as they are, if their numbers tell their order."""
    found = [_NUMBERED.fullmatch(cell) for cell in cells]
    if len({one and one[1] for one in found}) > 1 or None in found:
        raise ValueError("its values are not numbered alike, as v1.9 and v1.10 are")
    return "version", {cell: cell for cell in cells}


def _columns(recordings: Sequence[Recording], group_by: str | None) -> Iterator[tuple[str, bool]]:
    """Yield a column of dates and one of versions, each with whether it is the dates."""
    columns = recordings[0].columns
    sample = columns.get(group_by or "", "")
    for pattern, is_grouped_so in (
        (_DATE_COLUMN, re.match(r"\d{4}-\d\d-\d\d", sample)),
        (_VERSION_COLUMN, re.fullmatch(r"[vV]\d+|[vV]?\d+(\.\d+)+", sample)),
    ):
        named = [name for name in columns if pattern.fullmatch(plain_key(name))]
        if group_by and (is_grouped_so or group_by in named):
            yield group_by, pattern is _DATE_COLUMN
        elif named:
            yield named[0], pattern is _DATE_COLUMN


class Trends:
    """Tallies a run's trends as its results pass."""

    def __init__(self, recordings: Sequence[Recording], group_by: str | None) -> None:
        self._tallied: list[tuple[Trend, Groups]] = []
        self._missing: list[Trend] = []
        for column, has_dates in _columns(recordings, group_by):
            cells = [one.columns.get(column, "") for one in recordings]
            if len(distinct := set(cells) - {""}) < 2:
                continue
            try:
                step, points = (periods_of if has_dates else versions_of)(distinct)
            except ValueError as error:
                self._missing.append(Trend(column=column, missing_reason=str(error)))
                continue
            names = sorted(set(points.values()), key=in_natural_order)[-MAX_GROUPS:]
            if len(names) > 1:
                groups = Groups.of_labels(
                    names, [points.get(c, "") for c in cells], None, True, None
                )
                n_left_out = int((groups.group < 0).sum())
                self._tallied.append(
                    (Trend(column=column, step=step, n_left_out=n_left_out), groups)
                )

    def add(self, batch: ScoredBatch) -> None:
        """Count a batch."""
        for _, groups in self._tallied:
            groups.add(batch.positions, batch.segments, batch.speakers)

    def finish(self) -> list[Trend]:
        """Return them, and then those that a column's cells did not allow."""
        for trend, groups in self._tallied:
            comparison = Comparison(groups)
            trend.points, trend.change = comparison.figures(), comparison.last_less_first()
        return [*(trend for trend, _ in self._tallied), *self._missing]
