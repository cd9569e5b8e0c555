"""A run's figures over time or over versions, where its manifest has such a column."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, timedelta

from turnnat_ray.corpus.call_times import TIME_COLUMN
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.window import EPOCH_TIME, epoch_s
from turnnat_ray.io.documents import Document
from turnnat_ray.settings import plain_key
from turnnat_ray.summary.comparison import Comparison
from turnnat_ray.summary.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.summary.groups import MAX_GROUPS, Groups, in_natural_order

_DATE_COLUMN = re.compile(
    r"((call|recording|session|start)_)?(date|day|datetime|timestamp)|(started|created)_?at"
)
_VERSION_COLUMN = re.compile(r"((agent|app|bot|model|prompt)_)?(version|release|build)")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_VERSION = re.compile(r"([vV]\d+|[vV]?\d+(\.\d+)+)$")
_NUMBERED = re.compile(r"(\D*)[0-9]+(?:[._-][0-9]+)*")
_PERIODS: dict[str, Callable[[date], str]] = {
    "day": str,
    "week": lambda day: str(day - timedelta(day.weekday())),
    "month": lambda day: str(day)[:7],
    "year": lambda day: str(day)[:4],
}
_PointsOf = Callable[[set[str]], tuple[str, dict[str, str]]]


class Trend(Document):
    """Figures by period or by version, the earliest first."""

    column: str
    step: str = ""
    """Such as `week` or `version`."""
    points: Sequence[GroupFigures] = ()
    change: GroupDifference | None = None
    """The last point less the first."""
    has_like_words: bool = True
    """Whether the scores that need words can be compared between all the points."""
    n_left_out: int = 0
    """The recordings with a blank or unreadable cell, or from before the first point."""
    missing_reason: str = ""


def periods_of(cells: set[str]) -> tuple[str, dict[str, str]]:
    """Return the shortest period that gives few enough points, and each date's own.

    >>> periods_of({"2026-03-04T10:00Z"})
    ('day', {'2026-03-04T10:00Z': '2026-03-04'})
    """
    days = {}
    for cell in filter(_DATE.match, cells):
        with suppress(ValueError):
            days[cell] = date.fromisoformat(cell[:10])
    # A stray "n/a" is left out, but most of a column must be readable.
    if 2 * len(days) <= len(cells):
        raise ValueError(f"{min(cells - days.keys())!r} does not start with a date like 2026-03-31")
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


def _tally(
    recordings: Sequence[Recording], column: str, points_of: _PointsOf
) -> tuple[Trend, Groups | None] | None:
    """Return None for a column that gives only one point."""
    cells = [one.columns.get(column, "") for one in recordings]
    if plain_key(column) == TIME_COLUMN:  # In any other, ten digits may be a date and an hour.
        cells = [
            str(date.fromtimestamp(epoch_s(c))) if EPOCH_TIME.fullmatch(c) else c for c in cells
        ]
    if len(distinct := set(cells) - {""}) < 2:
        return None
    try:
        step, points = points_of(distinct)
    except ValueError as error:
        return Trend(column=column, missing_reason=str(error)), None
    if len(names := sorted(set(points.values()), key=in_natural_order)[-MAX_GROUPS:]) < 2:
        return None
    groups = Groups.of_labels(names, [points.get(cell, "") for cell in cells], None, True, None)
    return Trend(column=column, step=step, n_left_out=int((groups.group < 0).sum())), groups


class Trends:
    """A run's trends: one over dates, and one over versions."""

    def __init__(self, recordings: Sequence[Recording], group_by: str | None) -> None:
        columns = recordings[0].columns if recordings else {}
        self._trends: list[tuple[Trend, Groups | None]] = []
        for names, values, points_of in (
            (_DATE_COLUMN, _DATE, periods_of),
            (_VERSION_COLUMN, _VERSION, versions_of),
        ):
            named = [name for name in columns if names.fullmatch(plain_key(name))]
            if group_by and (group_by in named or values.match(columns.get(group_by, ""))):
                named.insert(0, group_by)
            found = [*filter(None, (_tally(recordings, name, points_of) for name in named))]
            self._trends += sorted(found, key=lambda one: one[1] is None)[:1]

    @property
    def groupings(self) -> list[Groups]:
        """The points, to which the run's rows must be added."""
        return [groups for _, groups in self._trends if groups]

    def finish(self) -> list[Trend]:
        """Return them, with any that its column's cells did not allow."""
        for trend, groups in self._trends:
            if groups:
                comparison = Comparison(groups)
                trend.points, trend.change = comparison.figures(), comparison.last_less_first()
                if not comparison.has_like_words():
                    trend.has_like_words = False
        return [trend for trend, _ in self._trends]
