"""Annotations: who speaks when, in place of audio."""

from collections.abc import Iterable
from typing import Any

from turnnat_ray import storage
from turnnat_ray.corpus.recording import TimingSource
from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.corpus.span_corpus import read_spans
from turnnat_ray.errors import InputError
from turnnat_ray.timing.annotation import Annotation

MAX_DURATION_S = 24 * 3600


def annotation_of(
    path: str, spans: Iterable[tuple[Any, Any, Any, Any]], duration_s: float | None = None
) -> Annotation:
    """Validate (channel, start, end, text) values read from `path`."""
    rows = []
    for number, (channel, start, end, text) in enumerate(spans, 1):
        try:
            row = (int(channel), float(start), float(end), str(text or ""))
        except (TypeError, ValueError):
            raise InputError(
                f"{path}, span {number}: channel, start and end must be numbers, "
                f"not {channel!r}, {start!r} and {end!r}"
            ) from None
        if row[0] not in (0, 1):
            raise InputError(f"{path}, span {number}: the channel must be 0 or 1, not {channel}")
        if not 0 <= row[1] <= row[2] <= MAX_DURATION_S:
            raise InputError(
                f"{path}, span {number}: {start} to {end} is not a span of seconds within 24 hours"
            )
        rows.append(row)
    return Annotation.of(rows, duration_s)


def span_values(entries: Iterable[dict[str, Any]]) -> list[tuple[Any, Any, Any, Any]]:
    return [(e.get("channel"), e.get("start"), e.get("end"), e.get("text")) for e in entries]


def read_annotation(source: TimingSource) -> Annotation:
    path = source.path
    if source.conversation is not None:
        columns = read_spans(source).to_pydict()
        texts = columns.get("text") or [""] * len(columns["start"])
        spans = zip(columns["channel"], columns["start"], columns["end"], texts, strict=True)
        return annotation_of(f"{path}, conversation {source.conversation}", spans)
    if storage.suffix(path) != ".json":
        return annotation_of(path, span_values(row.cells for row in read_rows(path)))
    document = storage.read_json(path)
    if not isinstance(document, dict) or not {"words", "segments"} & document.keys():
        raise InputError(f"{path} has no `segments` or `words` list of channel, start and end")
    entries = document.get("words") or document.get("segments") or []
    return annotation_of(path, span_values(entries), document.get("duration"))
