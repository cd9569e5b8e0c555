"""A table of results, as both the terminal and the report draw it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from turnnat_ray.measure import Measure
from turnnat_ray.report.formats import MISSING, format_interval, format_value
from turnnat_ray.stats import NO_ESTIMATE, Estimate

TIES = "A range of ranks is a tie: the data allows any of them."


class Cell(NamedTuple):
    """One entry of a table."""

    text: str
    note: str = ""
    """Small print: a cell's interval, or what a heading means."""
    strong: bool = False

    @classmethod
    def of(cls, measure: Measure, estimate: Estimate | None, signed: bool = False) -> "Cell":
        """Show an estimate. A run that was stored before the measure existed has None."""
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


@dataclass(frozen=True)
class TextTable:
    """A table for the terminal."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_text_columns: int = 1
    caption: str = ""
    legend: Sequence[str] = ()
    """What its terms mean, a line each."""


class Verbatim(str):
    """Output that is copied, such as code or a path, and so is never wrapped."""

    __slots__ = ()


class LimitVerdict(str):
    """What became of a `--fail-if` limit. It is drawn to stand out."""

    __slots__ = ()
    FAILED, PASSED = "FAILED", "Passed"

    @property
    def is_failure(self) -> bool:
        """Whether the limit was crossed, or its figure is missing."""
        return self.startswith(self.FAILED)


Printed = TextTable | str
"""A table or a line of a command's output. An empty line sets two parts apart."""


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

    @property
    def full_title(self) -> str:
        """The title and the caption, where there is room for only one text."""
        return f"{self.title}. {self.caption}" if self.caption else self.title

    def transposed(self) -> "Table":
        """Swap rows and columns, for a table that is too wide."""
        header, *rows = zip([Cell(one.text) for one in self.header], *self.rows, strict=True)
        return Table(self.title, header, rows, caption=self.caption)

    def as_text(self, explained: Iterable[Measure] = ()) -> TextTable:
        """Return it for the terminal, which has room to explain only some of its measures."""
        return TextTable(
            self.title,
            [cell.text for cell in self.header],
            [[str(cell) for cell in row] for row in self.rows],
            self.n_text_columns,
            self.caption,
            [f"{one.label}: {one.meaning}" for one in explained],
        )
