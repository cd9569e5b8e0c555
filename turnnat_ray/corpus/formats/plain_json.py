"""JSON that lists spans: this project's, Whisper's, WhisperX's and Seamless Interaction's."""

from collections.abc import Iterator
from typing import Any

from turnnat_ray.corpus.formats.draft import Draft, Entry, Json
from turnnat_ray.corpus.formats.records import RecordReader
from turnnat_ray.corpus.formats.transcript import UnknownFormatError
from turnnat_ray.corpus.formats.voices import inherit_voices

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


def _has_voices(entries: list[Entry]) -> bool:
    return any(entry.speaker or entry.channel is not None for entry in entries)


def _has_times(entries: list[Entry]) -> bool:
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


def read(document: Any, name: str) -> Draft | None:
    """Return None for JSON of another shape."""
    if isinstance(document, list):
        return _read({"segments": document}, KEYS)
    if not isinstance(document, dict):
        return None
    draft = _read(document, KEYS)
    stated = [document[key] for key in ("words", "segments") if key in document]
    if draft is None and stated:
        if any(stated):
            raise UnknownFormatError(f"{name}: expected a list of objects with start and end")
        draft = Draft([])
    if draft:
        draft.duration = document.get("duration")
    return draft


def read_vad(document: Any) -> Draft | None:
    """Return the spans under `vad`, if there are any."""
    draft = _read(document, ("vad",)) if isinstance(document, dict) else None
    return draft if draft and draft.entries else None
