"""The CSV files that a report saves marks to, and the one that holds marks on faults."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from turnnat_ray.corpus.marks import ID_COLUMN, MARK_COLUMN, NOTE_COLUMN, RIGHT, WRONG, marked_id
from turnnat_ray.corpus.rows import CsvHeader, InputRow, read_header, read_rows, require_columns
from turnnat_ray.io import storage
from turnnat_ray.io.tables import plain_csv
from turnnat_ray.report.page import Explorer
from turnnat_ray.scoring.moments import FAULT_NAMES, Moment
from turnnat_ray.settings import plain_key
from turnnat_ray.timing.floor.marks import FaultPlace, matches, parse_fault_id

Key = tuple[str, ...]
"""The cells that tell one row from all others."""
UNMARKED = ""


class Question(NamedTuple):
    """What a listener is asked about one kind of moment."""

    text: str
    cells: Mapping[str, Mapping[str, str]]
    """For each mark, and for `UNMARKED`, what the moment's row then holds."""

    def mark_in(self, row: Mapping[str, str]) -> str:
        """Return the mark that a row amounts to."""
        filled = {(name, cell.lower()) for name, cell in row.items()}
        return next((m for m in (RIGHT, WRONG) if self.cells[m].items() <= filled), UNMARKED)


class SheetContent(NamedTuple):
    """A file as it is now. Columns that users have added are kept."""

    names: dict[str, str]
    """Each column's name as it is written, by its plain spelling."""
    rows: list[InputRow]
    header: CsvHeader


@dataclass(frozen=True)
class Sheet(ABC):
    """A file with a row for each moment that is marked. People may edit it at any time."""

    location: str
    seed: str = ""
    """The table that it starts as, while it does not exist."""

    key_columns: ClassVar[Key]
    other_columns: ClassVar[Key]
    questions: ClassVar[Mapping[str, Question]]
    """By kind of moment."""
    next_step: ClassVar[str]
    """What to do with the file. It takes the file's name."""

    @classmethod
    def of(cls, chosen: str | None, taken: str | None, fallback: str) -> Self:
        """Save to the `chosen` file, or else to the one that the run took, if that is CSV."""
        seed = storage.absolute(taken) if taken else ""
        usual = seed if storage.suffix(seed) == ".csv" else fallback
        return cls(storage.absolute(chosen) if chosen else usual, seed)

    @property
    def source(self) -> str | None:
        """The file that holds its rows, if there is one yet."""
        return next(
            (one for one in (self.location, self.seed) if one and storage.exists(one)), None
        )

    def read(self) -> SheetContent:
        source = self.source
        rows = list(read_rows(source, *self.key_columns)) if source else []
        is_csv = source and storage.suffix(source) == ".csv"
        header = read_header(source, *self.key_columns) if source and is_csv else CsvHeader()
        names = {plain_key(name): name for name in header.names if name}
        for row in rows:
            require_columns(row, (*self.key_columns, self.other_columns[0]))
            names |= row.table.spellings
        names |= {one: one for one in (*self.key_columns, *self.other_columns) if one not in names}
        return SheetContent(names, rows, header)

    def key_of(self, row: InputRow) -> Key:
        return tuple(map(row.first, self.key_columns))

    @abstractmethod
    def keys(self, explorer: Explorer, rows: Sequence[InputRow]) -> Iterator[tuple[Moment, Key]]:
        """Yield each moment that can be marked, with the key of the row that it has or will get."""

    def put(self, key: Key, kind: str, mark: str | None, note: str | None) -> None:
        """Save a moment's mark, its note or both. marks.js does the same to a download."""
        names, rows, header = self.read()
        changes = {} if mark is None else dict(self.questions[kind].cells[mark])
        changes |= {} if note is None else {NOTE_COLUMN: note}
        table = [row.cells for row in rows]
        if not (own := [row.cells for row in rows if self.key_of(row) == key]):
            table += (own := [dict(zip(self.key_columns, key, strict=True))])
        for cells in own:
            cells |= changes
            if not any(cells[name] for name in cells.keys() - self.key_columns):
                table.remove(cells)
        lines = ([cells.get(name, "") for name in names] for cells in table)
        content = header.title.encode() + plain_csv([*names.values()], lines, header.delimiter)
        storage.write_bytes(self.location, content)


_IS_A_FAULT = Question("Is this a fault?", {m: {MARK_COLUMN: m} for m in (RIGHT, WRONG, UNMARKED)})


class FaultSheet(Sheet):
    """The file that `score --marks` takes."""

    key_columns, other_columns = (ID_COLUMN,), (MARK_COLUMN, NOTE_COLUMN)
    questions = dict.fromkeys(sorted(FAULT_NAMES), _IS_A_FAULT)
    next_step = "Score again with --marks {} to leave the wrong ones out."

    def keys(self, explorer: Explorer, rows: Sequence[InputRow]) -> Iterator[tuple[Moment, Key]]:
        """A fault that has moved a little since it was marked keeps the id that it had then."""
        marked: dict[str, dict[FaultPlace, Key]] = defaultdict(dict)
        for key in map(self.key_of, rows):
            if parsed := parse_fault_id(*key):
                marked[marked_id(parsed[0])][parsed[1]] = key
        faults = defaultdict(list)
        for one in (one for one in explorer.moments if one.kind in FAULT_NAMES):
            faults[marked_id(one.id)].append(one)
        for name, own in faults.items():
            earlier = [*marked[name].values()]
            paired = matches([*marked[name]], [one.place for one in own])
            keys = {fault: earlier[mark] for mark, fault in paired.items()}
            yield from ((one, keys.get(n, (one.fault_id,))) for n, one in enumerate(own))


def fault_sheet(
    folder: str, settings: Mapping[str, Any], chosen: str | None = None
) -> Sheet | None:
    """Return the sheet of a run of `score`. With `--no-quotes` it has none, as notes may quote."""
    sheet = FaultSheet.of(chosen, settings.get("marks"), storage.join(folder, "marks.csv"))
    return sheet if settings.get("quotes", True) else None
