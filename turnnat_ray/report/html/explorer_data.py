"""The explorer as the JSON that the page's scripts read, within its share of the file's size."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from turnnat_ray.report.html.excerpts import SAMPLE_RATE
from turnnat_ray.report.html.page import Clip, Drawing, Explorer
from turnnat_ray.report.index import MomentCount
from turnnat_ray.report.moments import LEAD_IN_S, LEAD_OUT_S, Moment
from turnnat_ray.timing.activity import FRAME_HZ

T = TypeVar("T")
MAX_TEXT_CHARACTERS = 400
MAX_ROW_BYTES, MAX_MOMENT_BYTES, MAX_TIMELINE_BYTES = 1_200_000, 2_000_000, 3_000_000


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


def _drawing(clip: Clip) -> Drawing:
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
        moments=list(_within(MAX_MOMENT_BYTES, explorer.moments)),
        counts=explorer.counts or [MomentCount(*key, n) for key, n in counted.items()],
    )


def explorer_data(explorer: Explorer, excerpts: Mapping[str, list[Drawing]]) -> Drawing:
    """Return what catalog.js reads. `excerpts` go by their audio's version."""
    wording = "row_noun", "moment_noun", "group_noun", "where_all_rows", "where_all_moments"
    return {
        **bounded(
            {
                name: getattr(explorer, name)
                for name in (*wording, "header", "n_rows", "has_agent", "names_worst")
            }
        ),
        "lead_in_s": LEAD_IN_S,
        "lead_out_s": LEAD_OUT_S,
        "frame_hz": FRAME_HZ,
        "kinds": [kind._asdict() for kind in explorer.kinds],
        "counts": [bounded(count._asdict()) for count in explorer.counts],
        "moment_fields": Moment._fields,
        "moments": [bounded(moment) for moment in explorer.moments],
        "rows": [
            bounded(row._asdict() | {"clips": [*map(_drawing, row.clips)]}) for row in explorer.rows
        ],
        "excerpts": excerpts,
        "sample_rate": SAMPLE_RATE,
    }
