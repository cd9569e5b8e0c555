"""Transcribing one recording, into the cache and into rows that people can read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Worker
from turnnat_ray.io.tables import Row
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.scoring.conversation import conversation_of
from turnnat_ray.scoring.settings import TimingSettings
from turnnat_ray.timing.activity import join_close
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.vad.loading import find_speech
from turnnat_ray.vad.settings import VadSettings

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


def _utterances(words: Annotation) -> Annotation:
    spans_ms = (join_close(words.spans_of(c), UTTERANCE_BREAK_MS) for c in (0, 1))
    return Annotation.of(
        [
            (channel, start_ms / 1000, end_ms / 1000, words.text_in(channel, start_ms, end_ms))
            for channel, own in enumerate(spans_ms)
            for start_ms, end_ms in own.tolist()
        ]
    )


def _rows(conversation: str, names: list[str], spans: Annotation) -> list[Row]:
    return [
        {**span, "conversation": conversation, "speaker": names[int(span["channel"])]}
        for span in spans.as_segments()
    ]


@dataclass(frozen=True)
class TranscriptWorker(Worker[Recording]):
    """Its actor keeps the model for the whole step."""

    transcriber: Transcriber
    vad: VadSettings
    decoding_map: Callable[..., Iterator[Any]]

    schema = pa.schema(
        [*TRANSCRIBED, *((name, pa.list_(pa.struct(own))) for name, own in TEXT_TABLES.items())]
    )

    def setup(self) -> None:
        self.transcriber.setup()

    def process(self, recording: Recording) -> Row:
        find = partial(find_speech, settings=self.vad, cache_dir=self.transcriber.cache_dir)
        speech = next(self.decoding_map(find, [recording]))
        words, language = self.transcriber.transcribe(recording, speech)
        settings = TimingSettings(speakers=recording.reading.speakers)
        names = list(conversation_of(recording, speech, settings).speakers)
        return {
            "duration_s": speech.duration_s,
            "language": language,
            "n_words": len(words.texts),
            "warnings": "; ".join(speech.warnings),
            "utterances": _rows(recording.id, names, _utterances(words)),
            "words": _rows(recording.id, names, words),
        }
