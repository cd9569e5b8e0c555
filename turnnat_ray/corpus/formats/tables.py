"""Tables and plain JSON with a span in each row or object."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from turnnat_ray.corpus.formats.draft import (
    Draft,
    Json,
    RawSpan,
    clock_s,
    inherit_voices,
)
from turnnat_ray.corpus.formats.records import (
    ENDS,
    LENGTHS,
    STARTS,
    RecordReader,
    Time,
    is_time_key,
    layout_of,
)
from turnnat_ray.corpus.formats.tiers import Tier, draft_of_tiers
from turnnat_ray.corpus.rows import InputRow
from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_json

KEYS = ("transcript", "words", "segments", "utterances")
OWN_KEYS = frozenset({*KEYS, "duration", "channels", "text", "language"})
"""A document with no other keys is no service's."""
SLACK_S = 1


def _lists(document: Json, *keys: str) -> Iterator[tuple[str, list[Any]]]:
    """Find the lists under some keys, in any of Seamless Interaction's three spellings."""
    nested = document.get("metadata")
    for key in keys:
        for found in (
            document.get(f"metadata:{key}"),
            document.get(key),
            nested.get(key) if isinstance(nested, dict) else None,
        ):
            if isinstance(found, list):
                yield key, found


def _has_voices(entries: list[RawSpan]) -> bool:
    return any(entry.speaker or entry.channel is not None for entry in entries)


def _has_times(entries: list[RawSpan]) -> bool:
    return any(part.end is not None for entry in entries for part in (entry, *entry.words))


def _is_whole_seconds(records: list[Any], reader: RecordReader) -> bool:
    """Tell whether every time is on a clock without fractions, such as 01:04."""
    keys = {time.key for layout in reader.layouts for time in layout[:2] if time}
    times = (r[key] for r in records if isinstance(r, dict) for key in keys if key in r)
    return not any(layout.has_words for layout in reader.layouts) and all(
        isinstance(time, str) and ":" in time and time.replace(":", "").isdecimal()
        for time in times
    )


def _read(document: Json, keys: tuple[str, ...]) -> Draft | None:
    is_empty = False
    for key, records in _lists(document, *keys):
        reader = RecordReader()
        entries = reader.entries(records)
        if not _has_times(entries):
            is_empty |= not entries and all(isinstance(record, dict) for record in records)
            continue
        reader.forget_files_of_parts(entries)
        if key == "words" and not _has_voices(entries):
            for _, turns in _lists(document, "segments", "utterances"):
                inherit_voices(entries, RecordReader().entries(turns))
        return Draft(
            entries,
            is_captions=_is_whole_seconds(records, reader),
            are_words=key == "words",
            is_unit_certain=reader.states_unit,
            slack_s=SLACK_S,
        )
    return Draft([]) if is_empty else None


def read_plain_json(document: Any) -> Draft | None:
    """Return None for JSON of another shape."""
    if isinstance(document, list):
        return _read({"segments": document}, KEYS)
    if not isinstance(document, dict):
        return None
    draft = _read(document, KEYS)
    stated = [document[key] for key in ("words", "segments") if key in document]
    if draft is None and stated and not any(stated):
        draft = Draft([])
    if draft:
        draft.duration = document.get("duration")
    return draft


def read_vad(document: Any) -> Draft | None:
    """Return the spans under `vad`, if there are any."""
    draft = _read(document, ("vad",)) if isinstance(document, dict) else None
    return draft if draft and draft.entries else None


HEADER_COLUMNS = (
    "speaker",
    "channel",
    *(
        f"{stem}{ending}"
        for stem in STARTS + ENDS + LENGTHS
        for ending in ("", "_s", "_sec", "_time", "_ms", "_time_msec", "_time_ss.msec")
    ),
)
_NESTED_COLUMNS = ("words", "alignment", "channel")


def has_times(row: InputRow) -> bool:
    """Tell whether a row's table has columns for a start, and for an end or a length."""
    return layout_of(tuple(row.cells)).end is not None


def table_format(row: InputRow) -> str:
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

    def row_entry(self, row: InputRow) -> RawSpan | None:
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


def read_table(rows: Iterable[InputRow]) -> Draft:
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
                    own = RawSpan(entry.start, entry.end, cell, recording=entry.recording)
                    own.number = row.number
                    tier.entries.append(own)
    reader.forget_files_of_parts(entries)
    draft = draft_of_tiers(list(tiers.values())) if tiers else Draft(entries)
    draft.place, draft.is_unit_certain = "row", reader.states_unit
    draft.is_captions = reader.is_whole_seconds and bool(entries)
    return draft
