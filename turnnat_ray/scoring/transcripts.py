"""Transcribing one recording, into the cache and into rows that people can read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from turnnat_ray.call import Call, load_call
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io.tables import Row
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.timing.segments import Segments
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings

UTTERANCE_BREAK_MS = 500
_SPANS = pa.schema(
    {"conversation": pa.string(), "channel": pa.int64(), "speaker": pa.string()}
    | {"start": pa.float64(), "end": pa.float64(), "text": pa.string()}
)
TEXT_TABLES = {"utterances": _SPANS, "words": _SPANS}
"""Each is a corpus of spans, which any command takes as its manifest."""
TRANSCRIBED = pa.schema(
    {"duration_s": pa.float64(), "language": pa.string()}
    | {"n_words": pa.int64(), "warnings": pa.string()}
)
TRANSCRIPT_ROW = pa.schema(
    [*TRANSCRIBED, *((name, pa.list_(pa.struct(own))) for name, own in TEXT_TABLES.items())]
)


def _utterances(words: Segments) -> Segments:
    joined = words.merged(UTTERANCE_BREAK_MS)
    each = zip(joined.channels.tolist(), joined.spans_ms.tolist(), strict=True)
    return replace(joined, texts=[words.text_in(channel, *span_ms) for channel, span_ms in each])


def transcript_row(
    recording: Recording,
    transcriber: Transcriber,
    vad: VadSettings,
    mono: MonoSettings,
    decoding_map: Callable[..., Any],
) -> Row:
    """Transcribe a recording, and return its `TRANSCRIPT_ROW`."""
    load = partial(load_call, vad=vad, cache_dir=transcriber.cache_dir, mono=mono)
    call: Call = next(decoding_map(load, [recording]))
    words, language = transcriber.transcribe(recording, call.speech)
    return {
        "duration_s": call.speech.duration_s,
        "language": language,
        "n_words": len(words.texts),
        "warnings": "; ".join(call.speech.warnings + call.found_speakers),
        "utterances": _rows(recording.id, call.speakers, _utterances(words)),
        "words": _rows(recording.id, call.speakers, words),
    }


def _rows(conversation: str, names: Sequence[str], spans: Segments) -> list[Row]:
    return [
        {**span, "conversation": conversation, "speaker": names[int(span["channel"])]}
        for span in spans.to_json()
    ]
