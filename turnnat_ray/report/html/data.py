"""The JSON that a report's scripts read, within the limits of the file's size."""

import json
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from turnnat_ray.corpus.marks import NOTE_COLUMN
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.report.highlights import MomentCount
from turnnat_ray.report.html.excerpts import SAMPLE_RATE
from turnnat_ray.report.page import Drawing, Explorer, TimelineView
from turnnat_ray.report.sheets import Key, Sheet
from turnnat_ray.scoring.moments import LEAD_IN_S, LEAD_OUT_S, Moment, by_severity
from turnnat_ray.timing.activity import FRAME_HZ

T = TypeVar("T")
MAX_TEXT_CHARACTERS = 400
MAX_ROW_BYTES, MAX_MOMENT_BYTES, MAX_TIMELINE_BYTES = 1_200_000, 2_000_000, 3_000_000
MAX_SHEET_BYTES = 800_000
"""A page that is not served holds the whole file of marks, so that a download loses no row."""


def bounded(value: Any) -> Any:
    """Shorten users' text, so that no id or transcript can swell the report."""
    if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
        return value if hasattr(value, "__html__") else f"{value[:MAX_TEXT_CHARACTERS]}…"
    if isinstance(value, Mapping):
        return {key: bounded(inner) for key, inner in value.items()}
    if isinstance(value, tuple) or (
        isinstance(value, list) and value and type(value[0]) is not int
    ):
        return [bounded(inner) for inner in value]
    return value


def as_json(value: Any) -> str:
    """Write JSON without a raw "<", so that nothing in it can close its element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return text.replace("<", "\\u003c")


def _within(
    max_bytes: int, items: Iterable[T], shown: Callable[[T], object] = lambda item: item
) -> Iterator[T]:
    """Yield the items that still fit, as they are `shown`."""
    for item in items:
        if (n_bytes := len(as_json(bounded(shown(item))).encode(errors="replace"))) <= max_bytes:
            max_bytes -= n_bytes
            yield item


def _drawing(clip: TimelineView) -> Drawing:
    return clip._asdict() | {"audio": clip.audio and clip.audio.version}


def fitted(explorer: Explorer) -> Explorer:
    """Leave out the last rows, moments and timelines if they would make the file too large."""
    detailed = (row for row in explorer.rows if row.clips)
    drawn = _within(MAX_TIMELINE_BYTES, detailed, lambda row: [*map(_drawing, row.clips)])
    keys = {(row.id, row.group) for row in drawn}
    # Those with timelines are the last to go.
    by_worth = sorted(explorer.rows, key=lambda row: (row.id, row.group) not in keys)
    listed = {row[:2] for row in _within(MAX_ROW_BYTES, by_worth, lambda row: row[:3])}
    rows = [
        row if row[:2] in keys else row._replace(clips=())
        for row in explorer.rows
        if row[:2] in listed
    ]
    counted = Counter((one.kind, one.speaker, one.group) for one in explorer.moments)
    return replace(
        explorer,
        rows=rows,
        moments=list(_within(MAX_MOMENT_BYTES, explorer.moments, lambda one: (one, one.fault_id))),
        counts=explorer.counts or [MomentCount(*key, n) for key, n in counted.items()],
    )


def _marking(
    sheet: Sheet, explorer: Explorer, is_served: bool
) -> tuple[Drawing, dict[Moment, Key]]:
    """Return what marks.js reads, and the key of each moment that can be marked."""
    stamp = storage.stamp(source) if (source := sheet.source) else None
    if stamp and stamp.size_bytes > MAX_SHEET_BYTES and not is_served:
        return {"problem": "To mark moments of a run this large, use turnnat report --serve."}, {}
    try:
        names, rows, header = sheet.read()
        keys = dict(sheet.keys(explorer, rows))
    except InputError as error:
        return {"problem": f"Nothing can be marked, as {error}."}, {}
    keys = {one: key for one, key in keys.items() if len(one.id) <= MAX_TEXT_CHARACTERS}
    kinds = {key: one.kind for one, key in keys.items()}
    name = posixpath.basename(sheet.location)
    return {
        "file": name,
        "next_step": sheet.next_step.format(sheet.location if is_served else name),
        "questions": {kind: one._asdict() for kind, one in sheet.questions.items()},
        "saved": [
            (key, sheet.questions[kinds[key]].mark_in(row.cells), row.first(NOTE_COLUMN))
            for row in rows
            if (key := sheet.key_of(row)) in kinds
        ],
        "key_columns": sheet.key_columns,
        "names": [*names.items()],
        "title": header.title,
        "delimiter": header.delimiter,
        "rows": [] if is_served else [[*map(row.first, names)] for row in rows],
    }, keys


def lists_data(explorer: Explorer, sheet: Sheet | None, is_served: bool) -> Drawing:
    """Return the rows and the moments. A served page asks for more of these as it needs them."""
    marking, keys = _marking(sheet, explorer, is_served) if sheet else (None, {})
    return {
        "rows": [
            bounded(row._asdict() | {"clips": [*map(_drawing, row.clips)]}) for row in explorer.rows
        ],
        "moment_fields": [*("text" if n == "action" else n for n in Moment._fields), "key"],
        "moments": [
            [*bounded(one._replace(action=one.text)), keys.get(one)]
            for one in by_severity(explorer.moments)
        ],
        "marking": marking,
    }


def explorer_data(
    explorer: Explorer, excerpts: Mapping[str, list[Drawing]] | None, sheet: Sheet | None
) -> Drawing:
    """Return what catalog.js reads. `excerpts` go by their audio's version; None if served."""
    wording = (
        "row_noun",
        "moment_noun",
        "group_noun",
        "where_all_rows",
        "where_all_moments",
        "sides",
    )
    return {
        **bounded(
            {
                name: getattr(explorer, name)
                for name in (*wording, "header", "n_rows", "has_agent", "names_worst")
            }
        ),
        **lists_data(explorer, sheet, is_served=excerpts is None),
        "lead_in_s": LEAD_IN_S,
        "lead_out_s": LEAD_OUT_S,
        "frame_hz": FRAME_HZ,
        "kinds": [kind._asdict() for kind in explorer.kinds],
        "counts": [bounded(count._asdict()) for count in explorer.counts],
        "excerpts": excerpts,
        "sample_rate": SAMPLE_RATE,
    }
