"""What a run says of the marks that it was given."""

from collections.abc import Iterator

from turnnat_ray.measure import Measure, format_count
from turnnat_ray.report.blocks import Block, Cell, ListItem, Table
from turnnat_ray.report.page import Section
from turnnat_ray.summary.marks import MarksUsed
from turnnat_ray.timing.floor.chances import KIND_NAMED

TITLE = "Your marks"
SHOWN_UNMATCHED = 5
PRECISION = Measure(
    "precision", "Precision", "The share of the marked faults that are right.", unit="%", digits=0
)


def marks_answer(marks: MarksUsed) -> Iterator[str]:
    """Say how many faults the marks took out, and how many marks match none."""
    n_wrong = marks.overall.n_wrong if marks.overall else 0
    unmatched = f", and {format_count(len(marks.unmatched), 'mark')} matched no fault"
    yield (
        f"Your marks took {format_count(n_wrong, 'wrong fault')} out of every count and list"
        f"{unmatched if marks.unmatched else ''}."
    )


def _tables(marks: MarksUsed) -> list[Table]:
    if not marks.overall:
        return []
    each = {KIND_NAMED[kind].label: own for kind, own in marks.by_kind.items()}
    each |= {"All kinds": marks.overall} if len(each) > 1 else {}
    header = [*map(Cell, ("Fault", "Right", "Wrong")), Cell.heading(PRECISION)]
    rows = [
        [
            Cell(name),
            Cell(f"{own.n_right:,}"),
            Cell(f"{own.n_wrong:,}"),
            Cell.of(PRECISION, own.precision),
        ]
        for name, own in each.items()
    ]
    caption = "With 95% intervals. It holds for the others only if you marked a fair sample."
    return [Table(TITLE, header, rows, caption=caption)]


def left_over_marks(marks: MarksUsed) -> Iterator[str]:
    """Name the marks that match no fault, and count those of other recordings."""
    yield from (f"No longer found: {one}" for one in marks.unmatched[:SHOWN_UNMATCHED])
    if n_more := len(marks.unmatched[SHOWN_UNMATCHED:]):
        yield f"No longer found: {n_more:,} more, which metrics.json lists under marks"
    if n_others := marks.n_of_other_recordings:
        yield f"Not used: {format_count(n_others, 'mark')} on recordings that were not scored here"


def marks_brief(marks: MarksUsed) -> Iterator[Block]:
    """Yield what the terminal shows of the marks."""
    yield from _tables(marks)
    yield ""
    yield from map(ListItem, left_over_marks(marks))


def marks_section(marks: MarksUsed) -> Section:
    """Return the report's section on the marks."""
    return Section("marks", TITLE, tables=_tables(marks), bullets=[*left_over_marks(marks)])
