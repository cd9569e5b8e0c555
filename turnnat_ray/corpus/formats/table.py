"""Tables with a span in each row, among them lhotse's supervisions and NeMo's manifests."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from turnnat_ray.corpus.formats import records
from turnnat_ray.corpus.formats.draft import Draft, Entry, clock_s
from turnnat_ray.corpus.formats.records import RecordReader, Time, is_time_key, layout_of
from turnnat_ray.corpus.formats.tiers import Tier, draft_of_tiers
from turnnat_ray.corpus.rows import InputRow
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_json

HEADER_COLUMNS = (
    "speaker",
    "channel",
    *(
        f"{stem}{ending}"
        for stem in records.STARTS + records.ENDS + records.LENGTHS
        for ending in ("", "_s", "_sec", "_time", "_ms", "_time_msec", "_time_ss.msec")
    ),
)
_NESTED_COLUMNS = ("words", "alignment", "channel")


def has_times(row: InputRow) -> bool:
    """Tell whether a row's table has columns for a start, and for an end or a length."""
    return layout_of(tuple(row.cells)).end is not None


def format_name(row: InputRow) -> str:
    """Name a table's format by its first row."""
    if "supervisions" in row.cells:
        raise row.error("this is a lhotse cut; give the supervisions, which `decompose` writes")
    if {"id", "recording_id", "start", "duration"} <= row.cells.keys():
        return "lhotse supervisions"
    return "NeMo manifest" if "audio_filepath" in row.cells else "table"


class _TableReader(RecordReader):
    is_whole_seconds = True

    def _time(self, row: InputRow, time: Time) -> float:
        cell = row.cells.get(time.key, "")
        on_clock_s = clock_s(cell) if ":" in cell else None
        self.is_whole_seconds &= on_clock_s is not None and cell.replace(":", "").isdecimal()
        if on_clock_s is not None:
            return on_clock_s
        return row.number_in(time.key) / (time.per_second or 1)

    def row_entry(self, row: InputRow) -> Entry | None:
        record: dict[str, Any] = dict(row.cells)
        start, end = self.layout(tuple(record))[:2]
        if not (start and end):
            raise row.error("needs a start, and an end or a duration")
        if not (record[start.key] and record[end.key]):
            # Other columns may stand in for a blank time. If none does, the error names it.
            filled = {key: cell for key, cell in record.items() if cell}
            other = layout_of(tuple(filled))
            record = filled if other.end and other.start != end else record
        for key in _NESTED_COLUMNS:
            if record.get(key, " ")[:1] in ("[", "{"):
                with suppress(InputError):
                    record[key] = parse_json(record[key], key)
        try:
            return self.entry(record, row.number, partial(self._time, row))
        except (TypeError, ValueError) as error:
            raise row.error(str(error)) from None


def read(rows: Iterable[InputRow]) -> Draft:
    """Read rows whose first `has_times`."""
    reader, entries = _TableReader(), []
    tiers: dict[str, Tier] = {}
    for row in rows:
        if (entry := reader.row_entry(row)) is None:
            continue
        entries.append(entry)
        # ELAN's export with a header has a column for each tier.
        if not entry.speaker and next(iter(row.cells)).startswith("begin_time_"):
            layout = layout_of(tuple(row.cells))
            if layout.channels or layout.speakers:
                continue
            for key, cell in row.cells.items():
                if cell and not is_time_key(key) and key not in ("file", "file_path"):
                    tier = tiers.setdefault(key, Tier(row.table.spellings[key], []))
                    own = Entry(entry.start, entry.end, cell, recording=entry.recording)
                    own.number = row.number
                    tier.entries.append(own)
    reader.forget_files_of_parts(entries)
    draft = draft_of_tiers(list(tiers.values())) if tiers else Draft(entries)
    draft.place, draft.is_unit_certain = "row", reader.states_unit
    draft.is_captions = reader.is_whole_seconds and bool(entries)
    return draft
