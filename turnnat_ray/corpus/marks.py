"""The file of marks, in which a listener says which faults are right and which are wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from unicodedata import normalize

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.rows import InputRow, read_rows, require_columns
from turnnat_ray.timing.floor.marks import FaultMark, FaultPlace, parse_fault_id

ID_COLUMN, MARK_COLUMN, NOTE_COLUMN = "fault_id", "mark", "note"
RIGHT, WRONG = "right", "wrong"

Marks = Mapping[str, tuple[FaultMark, ...]]
"""By `marked_id`, in the file's order."""


def marked_id(recording_id: str) -> str:
    """Spell an id as marks are looked up. macOS decomposes accents in names, and editors do not."""
    return normalize("NFC", recording_id)


def _marked_rows(path: str) -> Iterator[tuple[InputRow, str, FaultMark]]:
    for row in read_rows(path, ID_COLUMN, MARK_COLUMN):
        require_columns(row, (ID_COLUMN, MARK_COLUMN))
        if not (mark := row.first(MARK_COLUMN).lower()):
            continue
        if mark not in (RIGHT, WRONG):
            raise row.error("its mark must be right, wrong or blank")
        if not (parsed := parse_fault_id(row.first(ID_COLUMN))):
            raise row.error(
                f"its {ID_COLUMN} must be one from faults.csv, such as call_17@83.40-86.12:stall"
            )
        yield row, marked_id(parsed[0]), FaultMark(parsed[1], mark == RIGHT)


def read_marks(path: str) -> Marks:
    """Read a table with the columns `fault_id` and `mark`. Rows without a mark are skipped."""
    marks: dict[str, dict[FaultPlace, tuple[FaultMark, int]]] = defaultdict(dict)
    for row, recording_id, mark in _marked_rows(path):
        earlier, number = marks[recording_id].setdefault(mark.place, (mark, row.number))
        if earlier != mark:
            raise row.error(f"row {number} marks this fault the other way; keep one of the two")
    return {name: tuple(mark for mark, _ in own.values()) for name, own in marks.items()}


def with_marks(recording: Recording, marks: Marks) -> Recording:
    """Give a recording its own marks. They enter its fingerprint, so only it is judged again."""
    if not (own := marks.get(marked_id(recording.id))):
        return recording
    return replace(recording, reading=replace(recording.reading, marks=own))
