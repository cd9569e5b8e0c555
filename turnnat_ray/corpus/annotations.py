"""Annotations: who speaks when, in place of audio."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from turnnat_ray.audio.decode import AUDIO_SUFFIXES
from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.corpus.recording import TimingSource
from turnnat_ray.corpus.rows import InputRow, read_rows
from turnnat_ray.corpus.span_corpus import read_spans
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.text import parse_json, read_text
from turnnat_ray.timing.annotation import Annotation

SPEAKER_COLUMNS = ("channel", "speaker")
START_COLUMNS = ("start", "start_s", "start_sec", "start_time", "onset")
END_COLUMNS = ("end", "end_s", "end_sec", "end_time", "offset")
LENGTH_COLUMNS = ("duration", "duration_s", "duration_sec")
SILENCE_LABELS = frozenset(
    {"", "#", "sil", "sp", "silent", "silence", "<sil>", "<p:>", "[silence]"}
)
SHOWN_NAMES = 6


class Span(NamedTuple):
    """One stretch of speech as a file states it, not yet validated."""

    place: int
    """Its row, or its position from 1."""
    speaker: Any
    start_s: Any
    end_s: Any
    text: Any = ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:SHOWN_NAMES]) + (", ..." if names[SHOWN_NAMES:] else "")


def _name(speaker: Any) -> str:
    return re.sub(r"^(\d+)\.0$", r"\1", str(speaker).strip())


def channels_of(path: str, speakers: Iterable[Any], allow_one: bool = False) -> dict[Any, int]:
    """Number two speakers in the order of their names, which every format can give alike."""
    names = {speaker: _name(speaker) for speaker in speakers}
    ordered = sorted(set(names.values()), key=lambda name: (name.casefold(), name))
    if allow_one and set(ordered) <= {"0", "1"}:
        ordered = ["0", "1"]
    if len(ordered) != 2:
        raise InputError(
            f"{path} has {len(ordered)} speaker(s) ({_listed(ordered) or 'no speech is marked'}), "
            "and turn-taking needs exactly two"
        )
    return {speaker: ordered.index(name) for speaker, name in names.items()}


def annotation_of(
    path: str,
    spans: Sequence[tuple[int, Any, Any, Any, Any]],
    duration_s: Any = None,
    place: str = "span",
    allow_one: bool = False,
) -> Annotation:
    """Validate `Span` values. `allow_one` lets channel 0 or 1 stay silent, as in a short clip."""
    for number, speaker, *_ in spans:
        if not isinstance(speaker, str | int | float) or speaker == "":
            raise InputError(f"{path}, {place} {number}: needs a channel or a speaker")
    channels = channels_of(path, {span[1] for span in spans}, allow_one)
    rows = []
    for number, speaker, start, end, text in spans:
        try:
            row = (channels[speaker], float(start), float(end), str(text or ""))
        except (TypeError, ValueError):
            raise InputError(
                f"{path}, {place} {number}: start and end must be numbers of seconds, "
                f"not {start!r} and {end!r}"
            ) from None
        if not 0 <= row[1] <= row[2] <= MAX_DURATION_S:
            raise InputError(
                f"{path}, {place} {number}: {start} to {end} is not a span of seconds "
                "within 24 hours"
            )
        rows.append(row)
    try:
        if 0 <= (length_s := float(duration_s or 0)) <= MAX_DURATION_S:
            names = {channel: _name(speaker) for speaker, channel in channels.items()}
            speakers = tuple(names.get(channel, "") for channel in (0, 1))
            return replace(Annotation.of(rows, length_s), speakers=speakers)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path}: the duration must be seconds within 24 hours, not {duration_s!r}")


def _require_one_recording(path: str, names: Iterable[str]) -> None:
    if len(distinct := sorted(set(names) - {""})) > 1:
        raise InputError(
            f"{path} holds {len(distinct)} recordings ({_listed(distinct)}); give each a file of "
            "its own, or use a Parquet corpus of spans as the manifest"
        )


def _read_rttm(path: str) -> Annotation:
    turns: list[tuple[Span, str, str]] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()) or fields[0].upper() != "SPEAKER":
            continue
        try:
            start_s, length_s = (float(field.replace(",", ".")) for field in fields[3:5])
            turns.append(
                (Span(number, fields[7], start_s, start_s + length_s), fields[1], fields[2])
            )
        except (ValueError, IndexError):
            raise InputError(
                f"{path}, line {number}: expected the fields "
                "SPEAKER file channel start duration <NA> <NA> name"
            ) from None
    _require_one_recording(path, (recording for _, recording, _ in turns))
    spans = [span for span, _, _ in turns]
    # Where each speaker has a channel to themselves, that outranks their names.
    seats = {(span.speaker, channel) for span, _, channel in turns}
    if len(seats) == len({channel for _, channel in seats}) == 2:
        spans = [span._replace(speaker=channel) for span, _, channel in turns]
    return annotation_of(path, spans, place="line")


def _read_textgrid(path: str) -> Annotation:
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    text = "\n".join(read_text(path).splitlines()) + "\n"
    try:
        grid = parseTextgridStr(text, includeEmptyIntervals=True)
    except (PraatioException, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{path} is not a TextGrid that Praat saved as text ({error})") from None
    # Forced aligners give each speaker a tier of words and one of phones.
    tiers = [
        tier
        for tier in grid["tiers"]
        if tier["class"] == "IntervalTier" and not tier["name"].lower().endswith("phones")
    ]
    spans = [
        Span(number, tier["name"], start, end, "" if label == "sounding" else label)
        for tier in tiers
        for number, (start, end, label) in enumerate(tier["entries"], 1)
        if label.strip().lower() not in SILENCE_LABELS
    ]
    # The parser takes a file that was cut short without a word.
    stated = re.findall(r'(?:intervals: size =|"IntervalTier"\n".*"\n.*\n.*\n)\s*(\d+)', text)
    n_read = sum(len(t["entries"]) for t in grid["tiers"] if t["class"] == "IntervalTier")
    if n_read < sum(map(int, stated)):
        raise InputError(f"{path} has fewer intervals than it states; save it again from Praat")
    return annotation_of(path, spans, grid["xmax"], "interval")


def _row_span(row: InputRow) -> Span:
    if row.first("start_ms"):
        start_s, end_s = row.number_in("start_ms") / 1000, row.number_in("end_ms") / 1000
    else:
        start_s = row.number_in(*START_COLUMNS)
        by_length = row.first(*LENGTH_COLUMNS) and not row.cells.keys() & END_COLUMNS
        end_s = (
            start_s + row.number_in(*LENGTH_COLUMNS) if by_length else row.number_in(*END_COLUMNS)
        )
    return Span(row.number, row.first(*SPEAKER_COLUMNS), start_s, end_s, row.first("text", "word"))


def _read_table(path: str) -> Annotation:
    spans, conversations = [], set()
    for row in read_rows(path, *SPEAKER_COLUMNS, *START_COLUMNS, *END_COLUMNS):
        spans.append(_row_span(row))
        conversations.add(row.first("conversation"))
    _require_one_recording(path, conversations)
    return annotation_of(path, spans, place="row")


def _read_json(path: str) -> Annotation:
    document = parse_json(read_text(path), path)
    if isinstance(document, list):
        document = {"segments": document}
    if not isinstance(document, dict) or not {"words", "segments"} & document.keys():
        raise InputError(f"{path} has no `segments` or `words` list of channel, start and end")
    entries = document.get("words") or document.get("segments") or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{path}: expected a list of objects with channel, start and end")
    spans = [
        Span(n, e.get("channel", e.get("speaker")), e.get("start"), e.get("end"), e.get("text"))
        for n, e in enumerate(entries, 1)
    ]
    return annotation_of(path, spans, document.get("duration"), allow_one=True)


def _read_conversation(source: TimingSource) -> Annotation:
    columns = read_spans(source).to_pydict()
    numbers = range(1, len(columns["start"]) + 1)
    texts = columns.get("text") or [""] * len(numbers)
    spans = zip(numbers, columns["channel"], columns["start"], columns["end"], texts, strict=True)
    where = f"{source.path}, conversation {source.conversation}"
    return annotation_of(where, list(spans), allow_one=True)


def read_annotation(source: TimingSource) -> Annotation:
    """Read who speaks when from RTTM, TextGrid, JSON, a table or a corpus of spans."""
    if source.conversation is not None:
        return _read_conversation(source)
    suffix = storage.suffix(source.path)
    if suffix in AUDIO_SUFFIXES:
        raise InputError(f"{source.path} is audio, where an annotation of timing was expected")
    readers = {".rttm": _read_rttm, ".textgrid": _read_textgrid, ".json": _read_json}
    return readers.get(suffix, _read_table)(source.path)
