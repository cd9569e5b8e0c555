"""A Parquet file of spans that holds a whole corpus, one `conversation` per recording."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from turnnat_ray.audio.decoder import MAX_DURATION_S
from turnnat_ray.corpus.formats.checks import MAX_WORD_S, transcript_of
from turnnat_ray.corpus.formats.draft import (
    Draft,
    RawSpan,
    Span,
    Transcript,
    is_speech,
    is_word_list,
    name_of,
    names_event,
    seconds,
    text_of,
)
from turnnat_ray.corpus.recording import Recording, TimingSource
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage

SPAN_COLUMNS = ("conversation", "channel", "start", "end")
_ENTRY_COLUMNS = ("start", "end", "channel", "speaker", "text")


def is_span_corpus(path: str) -> bool:
    """Tell whether a file is Parquet with the columns of a corpus of speech spans."""
    if storage.suffix(path) != ".parquet":
        return False
    with storage.open_read(path) as stream:
        try:
            return set(SPAN_COLUMNS) <= set(pq.read_schema(stream).names)
        except pa.ArrowInvalid:
            return False


@contextmanager
def _opened(path: str) -> Iterator[pq.ParquetFile]:
    with storage.open_read(path) as stream:
        try:
            yield pq.ParquetFile(stream)
        except (pa.ArrowException, OSError) as error:  # Arrow calls a damaged page an OSError.
            raise InputError(f"{path} cannot be read as a corpus of spans: {error}") from None


def _check_columns(path: str, schema: pa.Schema) -> None:
    for name in ("conversation", *_ENTRY_COLUMNS):
        if schema.names.count(name) > 1:
            raise InputError(f"{path} has two columns named {name}; remove one")
    kind = schema.field("end").type
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        raise InputError(f"{path}: the column end holds {kind}; store it as numbers of seconds")


def _read_group(file: pq.ParquetFile, group: int, columns: list[str]) -> pa.Table:
    table = file.read_row_group(group, columns)
    index = table.column_names.index("conversation")
    return table.set_column(index, "conversation", table["conversation"].cast(pa.string()))


def list_conversations(path: str) -> list[Recording]:
    """Index the file one row group at a time, so that workers read only their own groups."""
    groups: dict[str, list[int]] = defaultdict(list)
    ends_s: dict[str, float] = defaultdict(float)
    with _opened(path) as file:
        _check_columns(path, file.schema_arrow)
        for group in range(file.num_row_groups):
            spans = _read_group(file, group, ["conversation", "end"])
            ends = spans.group_by("conversation", use_threads=False).aggregate([("end", "max")])
            for row in ends.to_pylist():
                if not (name := row["conversation"]):
                    raise InputError(f"{path}: some rows name no conversation; fill or remove them")
                groups[name].append(group)
                ends_s[name] = max(ends_s[name], float(row["end_max"] or 0))
    return [
        Recording(name, TimingSource(path, name, tuple(in_groups)), stated_duration_s=ends_s[name])
        for name, in_groups in groups.items()
    ]


@lru_cache(maxsize=4)
def _conversations_in(path: str, group: int, _stamp: storage.Stamp | None) -> dict[str, pa.Table]:
    with _opened(path) as file:
        columns = [
            name for name in ("conversation", *_ENTRY_COLUMNS) if name in file.schema_arrow.names
        ]
        spans = _read_group(file, group, columns)
    names = pc.dictionary_encode(spans["conversation"].combine_chunks())
    codes = names.indices.to_numpy()
    spans = spans.drop_columns("conversation").take(np.argsort(codes, kind="stable"))
    counts = np.bincount(codes)
    return {
        name: spans.slice(end - count, count)
        for name, end, count in zip(
            names.dictionary.to_pylist(), np.cumsum(counts), counts, strict=True
        )
    }


def _entry(start: Any, end: Any, channel: Any, speaker: Any, text: Any) -> RawSpan:
    if type(start) is not float or type(end) is not float:
        start, end = seconds(start), seconds(end)
    if type(channel) is int:
        return RawSpan(start, end, text_of(text), name_of(speaker), channel)
    if (name := name_of(channel)).isdecimal():
        return RawSpan(start, end, text_of(text), name_of(speaker), int(name))
    return RawSpan(start, end, text_of(text), name_of(speaker) or name)


def _plain_spans(table: pa.Table) -> list[Span] | None:
    """Return spans that need no checks, which saves `norms` a quarter of its time; else None."""
    types = [table[name].type for name in ("start", "end", "channel")]
    if "speaker" in table.column_names or not (
        all(map(pa.types.is_floating, types[:2])) and pa.types.is_integer(types[2])
    ):
        return None
    starts, ends, channels = (table[name].to_numpy() for name in ("start", "end", "channel"))
    is_sound = (starts >= 0) & (starts <= ends) & (ends <= MAX_DURATION_S) & (channels >= 0)
    if not is_sound.all() or np.mean(ends - starts >= MAX_WORD_S) > 0.25 * np.mean(ends > starts):
        return None
    texts = table["text"].to_pylist() if "text" in table.column_names else [""] * len(table)
    if not all(type(text) is str and is_speech(text) for text in set(texts)):
        return None
    if any(map(names_event, set(texts))) and not is_word_list(texts):
        return None
    return [*map(Span, starts.tolist(), ends.tolist(), texts, repeat(""), channels.tolist())]


def read_conversation(source: TimingSource, where: str) -> Transcript:
    """Return one conversation's spans. `where` names it in errors."""
    stamp = storage.stamp(source.path)
    table = pa.concat_tables(
        _conversations_in(source.path, group, stamp)[source.conversation or ""]
        for group in source.row_groups
    )
    if spans := _plain_spans(table):
        return Transcript(spans, "table")
    columns = table.to_pydict()
    cells = (columns.get(name) or repeat(None) for name in _ENTRY_COLUMNS)
    return transcript_of(Draft([*map(_entry, *cells)]), where, "table")
