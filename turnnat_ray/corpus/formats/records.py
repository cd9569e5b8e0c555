"""A span as a table's row or a JSON object, under the names that people give its fields."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from turnnat_ray.corpus.formats.draft import (
    RawSpan,
    end_of,
    is_no_speaker,
    name_of,
    seconds,
    text_of,
)
from turnnat_ray.io import storage

# In order of preference, without case or separators.
STARTS, ENDS, LENGTHS = ("start", "begin", "onset"), ("end", "stop", "offset"), ("duration", "dur")
SPEAKERS = ("speaker", "speakername", "speakerlabel", "speakerid", "spk", "role", "participant")
LAST_RESORT_SPEAKERS = ("tier", "label")
CHANNELS = ("channel", "channelindex", "channelid")
TEXTS = (
    "punctuatedword", "word", "text", "transcript", "transcription", "utterance", "content",
    "annotation",
)  # fmt: skip
KINDS = ("type", "label")
RECORDINGS = tuple(
    f"{noun}{suffix}"
    for noun in ("conversation", "recording", "call", "session", "dialogue", "dialog", "meeting")
    for suffix in ("", "id", "name", "sid")
)
FILES = ("fileid", "file", "filename", "filepath", "audiofile", "audiopath", "uri")
NEMO_FILE = "audiofilepath"
_TIME = re.compile(
    rf"({'|'.join(STARTS + ENDS + LENGTHS)})(?:time|timestamp|offset)?(?:in)?"
    r"(?:(s|secs?|seconds|ssmsec|hhmmssms)|(ms|msecs?|millis|milliseconds))?"
)


class Time(NamedTuple):
    """A field that holds a time."""

    key: str
    per_second: int | None
    """None if its name states no unit."""


class Layout(NamedTuple):
    """Which of a record's keys hold what."""

    start: Time | None
    end: Time | None
    end_is_length: bool
    speakers: tuple[str, ...]
    channels: tuple[str, ...]
    texts: tuple[str, ...]
    kinds: tuple[str, ...]
    recordings: tuple[str, ...]
    files: tuple[str, ...]
    nemo_files: tuple[str, ...]
    has_words: bool

    @property
    def states_unit(self) -> bool:
        return bool(self.start and self.end and self.start.per_second and self.end.per_second)

    @property
    def mixes_units(self) -> bool:
        """Whether one time is in milliseconds, and the other may or may not be."""
        return bool(self.start and self.end and _mix(self.start, self.end))


def _mix(start: Time, end: Time) -> bool:
    return {start.per_second, end.per_second} == {1000, None}


def bare_key(key: str) -> str:
    """Return one spelling for `Start (ms)`, `start_ms` and `startMs`."""
    return re.sub(r"[\W_]", "", key.lower())


def is_time_key(key: str) -> bool:
    """Tell whether a field holds a start, an end or a length."""
    return bool(_TIME.fullmatch(bare_key(key)))


@lru_cache(maxsize=256)
def layout_of(keys: tuple[str, ...]) -> Layout:
    """Find the fields among a record's keys."""
    spelled = {bare_key(key): key for key in reversed(keys)}
    matches = [(match, key) for bare, key in spelled.items() if (match := _TIME.fullmatch(bare))]
    matches.sort(key=lambda found: (not found[0][3], not found[0][2], len(found[0][0])))

    def times(*stems: str) -> list[Time]:
        return [
            Time(key, 1000 if match[3] else 1 if match[2] else None)
            for stem in stems
            for match, key in matches
            if match[1] == stem
        ]

    def present(*names: str) -> tuple[str, ...]:
        return tuple(spelled[name] for name in names if name in spelled)

    starts, ends, lengths = times(*STARTS), times(*ENDS), times(*LENGTHS)
    if not starts:  # An offset ends what has an onset, and else starts it.
        starts, ends = times("offset"), times("end", "stop")
    pairs = [(start, end) for end in ends + lengths for start in starts]
    start, end = min(pairs, key=lambda pair: _mix(*pair), default=(next(iter(starts), None), None))
    channels = present(*CHANNELS)
    speakers = present(*SPEAKERS) or (() if channels else present(*LAST_RESORT_SPEAKERS))
    return Layout(
        start, end, end in lengths, speakers, channels, present(*TEXTS), present(*KINDS),
        present(*RECORDINGS), present(*FILES), present(NEMO_FILE),
        "words" in keys or "alignment" in keys,
    )  # fmt: skip


def _first_name(record: Mapping[str, Any], keys: Iterable[str]) -> str:
    for key in keys:
        if name := name_of(record[key]):
            return name
    return ""


def _voice(record: Mapping[str, Any], layout: Layout) -> tuple[str, int | None]:
    speaker = _first_name(record, layout.speakers) if layout.speakers else ""
    for key in layout.channels:
        if type(cell := record[key]) is int and cell >= 0:
            return speaker, cell
        if isinstance(cell, list):  # In lhotse, the channels on which the speech is heard.
            cell = cell[0] if len(cell) == 1 else None
        if name := name_of(cell):
            is_number = name.isdecimal() and len(name) < 10
            return (speaker, int(name)) if is_number else (speaker or name, None)
    return speaker, None


def _aligned_words(alignment: Any) -> list[RawSpan]:
    """Read lhotse's items: [symbol, start, duration, score], or objects in early versions."""
    items = (alignment.get("word") or alignment.get("words")) if isinstance(alignment, dict) else ()
    rows = [list(item.values()) if isinstance(item, dict) else item for item in items or ()]
    return [
        RawSpan(seconds(start), end_of(seconds(start), seconds(length)), text_of(symbol))
        for symbol, start, length, *_ in rows
        if symbol
    ]


class RecordReader:
    """Reads records, and notes what their fields say of the file."""

    def __init__(self) -> None:
        self.layouts: set[Layout] = set()
        self._known: dict[tuple[str, ...], Layout] = {}

    def layout(self, keys: tuple[str, ...]) -> Layout:
        if (layout := self._known.get(keys)) is None:
            layout = self._known[keys] = layout_of(keys)
            self.layouts.add(layout)
        return layout

    @property
    def states_unit(self) -> bool:
        return all(layout.states_unit for layout in self.layouts if layout.start and layout.end)

    def entry(
        self, record: Mapping[str, Any], number: int, read: Callable[[Time], Any] | None = None
    ) -> RawSpan | None:
        """Return None for a record of a sound. `read` stands in for the reading of a time."""
        layout = self.layout(tuple(record))
        for key in layout.kinds:
            if (kind := name_of(record[key]).lower()) == "audio_event" or is_no_speaker(kind):
                return None
        start = end = None
        if (first := layout.start) and (last := layout.end):
            if layout.mixes_units:
                raise ValueError(f"of {first.key} and {last.key}, one states no unit; name both")
            start, end = record[first.key], record[last.key]
            if read:
                start, end = read(first), read(last)
            elif type(start) is not float or type(end) is not float or first.per_second:
                start = seconds(start, first.per_second or 1)
                end = seconds(end, last.per_second or 1)
            if layout.end_is_length:
                end = end_of(start, end)
        text = ""
        for key in layout.texts:
            if record[key] and (text := text_of(record[key])):
                break
        speaker, channel = _voice(record, layout)
        entry = RawSpan(start, end, text, speaker, channel, "", (), number)
        if layout.recordings or layout.files or layout.nemo_files:
            entry.recording = _first_name(record, layout.recordings + layout.files)
            entry.recording = entry.recording or storage.stem(
                _first_name(record, layout.nemo_files)
            )
        if layout.has_words:
            words = record.get("words")
            entry.words = self.entries(words) if isinstance(words, list) else ()
            entry.words = entry.words or _aligned_words(record.get("alignment"))
        return entry

    def entries(self, records: Sequence[Any]) -> list[RawSpan]:
        return [
            entry
            for number, record in enumerate(records, 1)
            if isinstance(record, dict) and (entry := self.entry(record, number))
        ]

    def forget_files_of_parts(self, entries: Sequence[RawSpan]) -> None:
        """Drop file names that are each speaker's track or each span's clip, and no recordings."""
        if any(lay.recordings or lay.nemo_files for lay in self.layouts) or not any(
            layout.files for layout in self.layouts
        ):
            return
        files = {entry.recording for entry in entries}
        voices = {(entry.speaker, entry.channel) for entry in entries}
        seats = {(entry.recording, entry.speaker, entry.channel) for entry in entries}
        are_clips = len(files) == len(entries) == len({str(entry.start) for entry in entries})
        if len(files) > 1 and (are_clips or len(files) == len(voices) == len(seats) == 2):
            for entry in entries:
                entry.recording = ""
