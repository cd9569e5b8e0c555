"""The formats that are read, and the choice among them."""

import gzip
import posixpath
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import BinaryIO, NamedTuple, cast

from turnnat_ray.audio.decode import AUDIO_SUFFIXES
from turnnat_ray.audio.files import File
from turnnat_ray.corpus.formats.checks import transcript_of
from turnnat_ray.corpus.formats.draft import Draft, Json, Transcript, UnknownFormatError
from turnnat_ray.corpus.formats.records import layout_of
from turnnat_ray.corpus.formats.services import (
    is_agents_conversation,
    read_assemblyai,
    read_azure,
    read_bedrock,
    read_call_analysis,
    read_deepgram,
    read_elevenlabs,
    read_google,
    read_retell,
    read_transcribe,
    read_vapi,
)
from turnnat_ray.corpus.formats.starts import (
    LIST_KEYS,
    START_KEYS,
    has_start_lines,
    has_starts,
    read_start_records,
    read_start_text,
)
from turnnat_ray.corpus.formats.tables import (
    HEADER_COLUMNS,
    OWN_KEYS,
    has_times,
    read_plain_json,
    read_table,
    read_vad,
    table_format,
)
from turnnat_ray.corpus.formats.text_lines import (
    AUDACITY_LINE,
    read_audacity,
    read_captions,
    read_chat,
    read_ctm,
    read_rttm,
    read_stm,
)
from turnnat_ray.corpus.formats.tiers import (
    ELAN_EXPORT_LINE,
    read_elan,
    read_elan_export,
    read_textgrid,
)
from turnnat_ray.corpus.rows import InputRow, rows_in
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.text import as_text, parse_json, text_of


class TextFormat(NamedTuple):
    """A format that is known by its suffix or, under any other, by its first line."""

    name: str
    read: Callable[[str, str], Draft]
    suffix: str = ""
    first_line: re.Pattern[str] | None = None


TEXT_FORMATS = (
    TextFormat("RTTM", read_rttm, ".rttm", re.compile(r"SPEAKER\s.*<NA>.*")),
    TextFormat("TextGrid", read_textgrid, ".TextGrid", re.compile(r'File type = "ooTextFile.*')),
    TextFormat("WebVTT", read_captions, ".vtt", re.compile(r"WEBVTT.*")),
    TextFormat("SRT", read_captions, ".srt"),
    TextFormat("ELAN", read_elan, ".eaf"),
    TextFormat("CHAT", read_chat, ".cha"),
    TextFormat("STM", read_stm, ".stm"),
    TextFormat("CTM", read_ctm, ".ctm"),
    TextFormat("Audacity labels", read_audacity, first_line=AUDACITY_LINE),
    TextFormat("ELAN's tab-delimited text", read_elan_export, first_line=ELAN_EXPORT_LINE),
)
GOOGLE = "Google Speech-to-Text"
VENDORS: dict[str, Callable[[Json], Draft | None]] = {
    "Deepgram": read_deepgram,
    "AssemblyAI": read_assemblyai,
    "Amazon Transcribe": read_transcribe,
    "Contact Lens or Call Analytics": read_call_analysis,
    "Bedrock Data Automation": read_bedrock,
    GOOGLE: read_google,
    "Azure Speech": read_azure,
    "ElevenLabs Scribe": read_elevenlabs,
    "Retell": read_retell,
    "Vapi": read_vapi,
}
SUFFIXES = (".json", *(known.suffix for known in TEXT_FORMATS if known.suffix))
"""The suffixes that only annotations have, in order of preference."""
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
WHAT_IS_READ = (
    f"{', '.join(known.name for known in TEXT_FORMATS)}; JSON from {', '.join(VENDORS)}, Whisper "
    "or WhisperX, or with a `segments` or `words` list; lhotse supervisions; NeMo manifests; and "
    "CSV, TSV, JSON Lines or Parquet with speaker or channel, start, and end or duration. Beside "
    "audio, a start for each line will do"
)
HEAD_CHARACTERS = 4096
_BY_SUFFIX = {known.suffix.lower(): known for known in TEXT_FORMATS if known.suffix}
_MANIFEST_COLUMN = re.compile(r"(natural_)?(audio|timing|json)_path|tar_path|participant\d.*")
_FINDINGS_COLUMNS = frozenset({"unit_nll", "prompt_end_s", "surprise", "fault"})
"""With `segment_id`, each marks a table of ours whose spans are not all of a recording's speech."""
_JSON_START = re.compile(r"\s*(\{|\[\s*[{\]])")
_SECOND_OBJECT = re.compile(r"\s*\{.*\}[ \t\r]*\n\s*\{")


def _unknown(file: File, cause: str = "") -> UnknownFormatError:
    problem = cause or f"{file} is in no known format of annotations or transcripts"
    return UnknownFormatError(f"{problem}. These are read: {WHAT_IS_READ}")


def _suffix(file: File) -> str:
    name = file.member or file.path
    return storage.suffix(posixpath.splitext(name)[0] if storage.suffix(name) == ".gz" else name)


@contextmanager
def _open(file: File) -> Iterator[BinaryIO]:
    with file.open() as stream:
        if storage.suffix(file.member or file.path) != ".gz":
            yield stream
            return
        try:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream, mode="rb"))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{file} is not a whole gzip file ({error})") from None


def _text(file: File) -> str:
    with _open(file) as stream:
        return text_of(stream, str(file))


def _head(file: File) -> str:
    with _open(file) as stream, as_text(stream, str(file), errors="replace") as text:
        return text.read(HEAD_CHARACTERS)


def _rows(file: File, suffix: str) -> Generator[InputRow, None, None]:
    with _open(file) as stream:
        yield from rows_in(stream, str(file), suffix, *HEADER_COLUMNS, *START_KEYS)


def _read_table(file: File, suffix: str) -> Transcript:
    rows = _rows(file, suffix)
    with closing(rows):
        try:
            first = next(rows, None)
        except InputError as error:
            if suffix in TABLE_SUFFIXES:
                raise
            # Advice on a row would mislead where the file is no table at all.
            raise _unknown(file, "" if ", row " in str(error) else str(error)) from None
        if first is None and suffix in TABLE_SUFFIXES:
            return Transcript([], "table")
        if first is None or not has_times(first):
            records = ((row.number, row.cells) for row in chain([first], rows)) if first else ()
            if (
                first
                and has_starts(first.cells)
                and (lines := read_start_records(records, str(file)))
            ):
                return lines
            raise _unknown(file)
        if "segment_id" in first.cells and not _FINDINGS_COLUMNS.isdisjoint(first.cells):
            raise InputError(
                f"{file} lists a run's findings, not its speech; the segment_scores table beside "
                "it serves as a manifest"
            )
        format_name = table_format(first)
        return transcript_of(read_table(chain([first], rows)), str(file), format_name)


@contextmanager
def laid_out_as(format_name: str, file: File | str) -> Iterator[None]:
    """Turn a reader's stumble over a value of the wrong type into an error for the user."""
    try:
        yield
    except (TypeError, AttributeError, LookupError, ValueError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{file} cannot be read as {format_name} ({cause})") from None


def _plain_json(document: object, file: File) -> Transcript:
    with laid_out_as("a list of spans", file):
        draft = read_plain_json(document)
        lists = map(document.get, LIST_KEYS) if isinstance(document, dict) else [document]
        for records in (one for one in lists if isinstance(one, list) and not draft):
            if lines := read_start_records(enumerate(records, 1), str(file)):
                return lines
    if draft is None:
        has_list = isinstance(document, dict) and document.keys() & {"words", "segments"}
        expected = f"{file}: expected a list of objects with start and end"
        raise UnknownFormatError(expected) if has_list else _unknown(file)
    return transcript_of(draft, str(file), "JSON")


def _read_json(file: File) -> Transcript:
    name, text = str(file), _text(file)
    try:
        document = parse_json(text, name)
    except InputError:
        if _SECOND_OBJECT.match(text):  # NeMo calls its JSON Lines .json.
            return _read_table(file, ".jsonl")
        raise
    if is_agents_conversation(document):
        raise UnknownFormatError(
            f"{file} is a conversation of ElevenLabs Agents, which gives each turn's start in "
            "whole seconds and no end times; score the recording, with this as its --log"
        )
    if isinstance(document, dict) and not document.keys() <= OWN_KEYS:
        for vendor, read in VENDORS.items():
            with laid_out_as(f"JSON from {vendor}", file):
                draft = read(document)
            if draft:
                return transcript_of(draft, name, vendor)
    return _plain_json(document, file)


def read_file(file: File) -> Transcript:
    """Read an annotation or a transcript. One in no known format is an `UnknownFormatError`."""
    suffix = _suffix(file)
    if suffix in AUDIO_SUFFIXES:
        raise InputError(f"{file} is audio, where an annotation of timing was expected")
    if suffix == ".json":
        return _read_json(file)
    known = _BY_SUFFIX.get(suffix)
    if known is None and suffix not in (".jsonl", ".ndjson", ".parquet"):
        head = _head(file)
        if suffix not in TABLE_SUFFIXES and _JSON_START.match(head):
            return _read_json(file)
        if suffix not in TABLE_SUFFIXES and has_start_lines(head):
            return read_start_text(_text(file), str(file))
        line = next((line for line in head.splitlines() if line.strip()), "")
        known = next(
            (f for f in TEXT_FORMATS if f.first_line and f.first_line.fullmatch(line)), None
        )
    if known is None:
        return _read_table(file, suffix)
    return transcript_of(known.read(_text(file), str(file)), str(file), known.name)


def read_spans(records: list[Json], duration_s: float | None, name: str) -> Transcript:
    """Read spans that a program holds, as those of a JSON file's `segments`."""
    return _plain_json({"segments": records, "duration": duration_s}, File(name))


def is_annotation(path: str) -> bool:
    """Tell by its name whether a file is an annotation or a transcript, and not audio."""
    return _suffix(File(path)) in (*map(str.lower, SUFFIXES), *TABLE_SUFFIXES, ".txt")


def read_vad_spans(file: File) -> Transcript | None:
    """Return the speech that a JSON file lists under `vad`, if it does."""
    if _suffix(file) != ".json" and not _head(file).lstrip().startswith("{"):
        return None
    if "vad" not in (text := _text(file)) or _SECOND_OBJECT.match(text):
        return None
    with laid_out_as("a list of spans", file):
        draft = read_vad(parse_json(text, str(file)))
    return transcript_of(draft, str(file), "JSON") if draft else None


def is_span_table(path: str) -> bool:
    """Tell a table of spans from a manifest, by its first row. A bad file is neither."""
    rows = _rows(File(path), _suffix(File(path)))
    try:
        with closing(rows):
            first = next(rows, None)
    except (InputError, OSError):
        return False
    if first is None or any(map(_MANIFEST_COLUMN.fullmatch, first.cells)):
        return False
    layout = layout_of(tuple(first.cells))
    return bool(layout.end and (layout.speakers or layout.channels))
