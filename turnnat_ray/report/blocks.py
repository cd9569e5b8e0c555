"""The lines, lists and tables of which all that a command shows is made."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from turnnat_ray.measure import MISSING, Measure, format_value
from turnnat_ray.stats import NO_ESTIMATE, Estimate


def format_interval(measure: Measure, estimate: Estimate, signed: bool = False) -> str:
    """Write an interval in brackets; nothing if there is none, or it has no width."""
    if estimate.interval is None or estimate.has_no_width:
        return ""
    low, high = (measure.digits_of(end, signed) for end in estimate.interval)
    # Milliseconds have commas of their own.
    return f"[{low} to {high}]" if measure.unit == " ms" else f"[{low}, {high}]"


def format_estimate(
    measure: Measure, estimate: Estimate, noun: str = "", signed: bool = False
) -> str:
    """Write a figure that was measured, with its interval.

    >>> share = Measure("share", "Share", "", unit="%", digits=1)
    >>> format_estimate(share, Estimate(value=0.104, ci95_low=0.05, ci95_high=0.2), " cut-offs")
    '10.4% cut-offs (95% interval 5.0% to 20.0%)'
    """
    numbers = estimate.value, estimate.ci95_low, estimate.ci95_high
    value, low, high = (measure.digits_of(one or 0, signed) + measure.unit for one in numbers)
    has_interval = estimate.interval and not estimate.has_no_width
    return value + noun + (f" (95% interval {low} to {high})" if has_interval else "")


TIES = "A range of ranks is a tie: the data allows any of them."


class Cell(NamedTuple):
    """One entry of a table."""

    text: str
    note: str = ""
    """Small print: a cell's interval, or what a heading means."""
    strong: bool = False

    @classmethod
    def of(cls, measure: Measure, estimate: Estimate | None, signed: bool = False) -> "Cell":
        """Show an estimate, or a dash for one that is missing."""
        estimate = estimate or NO_ESTIMATE
        interval = "" if measure.is_count else format_interval(measure, estimate, signed)
        return cls(format_value(measure, estimate.value, signed), interval)

    @classmethod
    def rank(cls, best: int | None, worst: int | None) -> "Cell":
        """Show a rank, or the range of a tie."""
        return (
            cls(str(best or MISSING)) if worst in (None, best) else cls(f"{best}-{worst}", "tied")
        )

    @classmethod
    def heading(cls, measure: Measure, prefix: str = "") -> "Cell":
        """Name a measure's column."""
        return cls(prefix + measure.label, measure.explanation)

    def __str__(self) -> str:
        return f"{'* ' if self.strong else ''}{self.text} {self.note}".strip()


class Verbatim(str):
    """Output that is copied, such as code or a path, and so is never wrapped."""

    __slots__ = ()


@dataclass(frozen=True)
class Table:
    """A view of some results."""

    title: str
    header: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    n_text_columns: int = 1
    """How many of the first columns hold names, not numbers."""
    caption: str = ""
    """How to read it."""
    legend: Sequence[str] = ()
    """What its terms mean, a line each, for where the headings' notes cannot be shown."""
    links: Mapping[tuple[int, int], str] = field(default_factory=dict)
    """By row and column, the addresses in the explorer that cells lead to."""

    @classmethod
    def of_texts(
        cls, title: str, header: Iterable[str], rows: Iterable[Iterable[str]], **others: Any
    ) -> "Table":
        """Make a table whose cells are plain texts."""
        return cls(title, [*map(Cell, header)], [[*map(Cell, row)] for row in rows], **others)

    @property
    def full_title(self) -> str:
        """The title and the caption, where there is room for only one text."""
        return f"{self.title}. {self.caption}" if self.caption else self.title

    def transposed(self) -> "Table":
        """Swap rows and columns, for a table that is too wide."""
        header, *rows = zip([Cell(one.text) for one in self.header], *self.rows, strict=True)
        return Table(self.title, header, rows, caption=self.caption)

    def explaining(self, measures: Iterable[Measure]) -> "Table":
        """Return the table with a legend that explains some of its measures."""
        return replace(self, legend=[f"{one.label}: {one.meaning}" for one in measures])


class ListItem(NamedTuple):
    """An entry of a list, with any words that were said there."""

    text: str
    quote: str = ""


class Code(NamedTuple):
    """Lines of Python to paste."""

    heading: str
    lines: str


class LimitVerdict(NamedTuple):
    """What became of a `--fail-if` limit. It is drawn to stand out."""

    has_failed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'FAILED' if self.has_failed else 'Passed'}: {self.reason}"


Block = str | ListItem | Table | Code | LimitVerdict
"""One part of what a command prints. An empty string sets two parts apart."""
