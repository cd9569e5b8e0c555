"""Transcripts that give only a start for each line. The audio must supply the ends."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.corpus.formats.draft import (
    RawSpan,
    Span,
    Transcript,
    UnknownFormatError,
    is_speech,
    seconds,
    take_names_from_text,
)
from turnnat_ray.corpus.formats.records import RecordReader, Time, bare_key, layout_of
from turnnat_ray.errors import shown_cell
from turnnat_ray.io.text import parse_number
from turnnat_ray.patterns import regex

FORMAT = "lines with starts"
START_KEYS = ("at", "time", "timestamp", "t")
LIST_KEYS = ("transcript", "segments", "utterances", "turns", "lines")
LAST_LINE_S = 3
"""How long the last line is taken to be, until the audio shows its end."""
_START_KEY = regex(rf"(?:{'|'.join(START_KEYS)})(?:in)?(?:s|secs?|seconds|(ms|millis\w*))?")
_DECIMAL_COMMA = regex(r"\d+,\d+")
_TEXT_LINE = regex(r"\s*\[([\d:.]+s?)\]\s*(.*)")


def _start_of(keys: tuple[str, ...]) -> Time | None:
    """Return the field of a line's start, if its record has a speaker, text and no other times."""
    if (layout := layout_of(keys)).end or layout.has_words or not layout.texts:
        return None
    if not (layout.speakers or layout.channels):  # It may be a list of notes on the call.
        return None
    matches = ((key, _START_KEY.fullmatch(bare_key(key))) for key in keys)
    found = (Time(key, 1000 if match[1] else 1) for key, match in matches if match)
    return layout.start or next(found, None)


def has_starts(record: Mapping[str, Any]) -> bool:
    """Tell whether a row or an object is a line with a start and no end."""
    return _start_of(tuple(record)) is not None


def has_start_lines(text: str) -> bool:
    """Tell whether some text has lines such as `[01:04] Agent: Hello`."""
    return any(map(_TEXT_LINE.fullmatch, text.splitlines()))


def _transcript(lines: Sequence[RawSpan], name: str) -> Transcript:
    """Let each line last until another begins, which is enough to tell whose voice it is."""
    for line in lines:
        if not (isinstance(line.start, float) and 0 <= line.start <= MAX_DURATION_S):
            raise UnknownFormatError(
                f"{name}, line {line.number}: its start must be seconds from the start of the "
                f"recording, not {shown_cell(line.start)}"
            )
    spoken = sorted(
        (one for one in lines if one.text and is_speech(one.text)), key=lambda n: n.start
    )
    starts_s = [line.start for line in spoken]
    ends_s = [*starts_s, max(starts_s, default=0) + LAST_LINE_S]
    spans = [
        Span(
            n.start,
            ends_s[bisect_right(starts_s, n.start)],
            n.text,
            n.speaker,
            n.channel,
            n.recording,
        )
        for n in spoken
    ]
    return Transcript(spans, FORMAT, has_ends=False)


def read_start_records(records: Iterable[tuple[int, Any]], name: str) -> Transcript | None:
    """Read numbered objects or rows. Return None unless most of them are such lines."""
    reader, lines, n_others = RecordReader(), [], 0
    for number, record in records:
        start = _start_of(tuple(record)) if isinstance(record, Mapping) else None
        if start and (line := reader.entry(record, number)):
            cell = record[start.key]
            if isinstance(cell, str) and _DECIMAL_COMMA.fullmatch(cell):
                cell = parse_number(cell)
            line.start = seconds(cell, start.per_second or 1)
            lines.append(line)
        else:
            n_others += 1
    return _transcript(lines, name) if len(lines) > n_others else None


def read_start_text(text: str, name: str) -> Transcript:
    """Read text that `has_start_lines`. A title before the first is left out."""
    lines: list[RawSpan] = []
    for number, line in enumerate(text.splitlines(), 1):
        if match := _TEXT_LINE.fullmatch(line):
            lines.append(RawSpan(seconds(match[1]), None, match[2].strip(), number=number))
        elif lines:
            lines[-1].text = f"{lines[-1].text} {line.strip()}".strip()
    take_names_from_text(lines)
    return _transcript(lines, name)
