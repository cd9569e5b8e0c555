"""From arrays, tensors, paths or lists of spans to a recording."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any

import numpy as np
import soundfile

from turnnat_ray.arrays import Floats
from turnnat_ray.audio.decoder import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, Decoder
from turnnat_ray.audio.files import File
from turnnat_ray.audio.sndfile import SndfileDecoder
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.formats.catalog import is_annotation, read_spans
from turnnat_ray.corpus.manifest import named_recordings
from turnnat_ray.corpus.recording import HeldTiming, Recording
from turnnat_ray.corpus.row_reader import audio_source, reading_of
from turnnat_ray.corpus.settings import NamedFiles, ReadingSettings
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.settings import Location

DEFAULT_ID = "recording"
SPAN_FIELDS = ("start", "end", "text")
MAX_PEAK = 16
"""A model's output may overshoot 1. Floats on the scale of int16 would misjudge the noise."""


class HeldSettings(ReadingSettings):
    """What is said of a conversation that is passed by itself."""

    timing: Location | None = None
    """A transcript or an annotation that goes with the audio."""
    log: Location | None = None
    """The voice agent's own log of the call."""
    duration_s: float | None = None
    """The length of a conversation that is given as spans; at least to the last one's end."""
    segment_id: str | None = None
    """Its name in the results; by default that of its file."""


@dataclass(frozen=True)
class HeldAudio(AudioSource):
    """Arrays in place of files. They take a file's way through the decoder, and so its checks."""

    samples: Mapping[str, Floats] = field(default_factory=dict, compare=False, repr=False)
    """[n, channels] for each of the `paths`, which are only names."""
    sample_rate: int = 0

    @property
    def sidecars(self) -> list[File]:
        return []

    @contextmanager
    def open_tracks(self, file: File) -> Iterator[list[Decoder]]:
        stream = io.BytesIO()
        soundfile.write(stream, self.samples[file.path], self.sample_rate, "FLOAT", format="RF64")
        stream.seek(0)
        with closing(SndfileDecoder(stream, file.path)) as decoder:
            yield [decoder]


def _as_array(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return np.asarray(value)
    tensor = value.detach().cpu()
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


def _samples(value: Any, name: str) -> Floats:
    """Return [n, channels], with whole numbers scaled as PCM is."""
    try:
        given = _as_array(value)
    except ValueError as error:
        raise InputError(f"{name} is no array of samples: {error}") from None
    array = np.atleast_2d(given.squeeze())
    if array.ndim > 2 or min(array.shape) > MAX_CHANNELS or max(array.shape) <= MAX_CHANNELS:
        raise InputError(
            f"{name} has the shape {given.shape}; give one conversation's audio as [2, samples] or "
            "[samples, 2], or spans without sample_rate"
        )
    if array.dtype in (np.int16, np.int32):
        array = array / np.float32(-np.iinfo(array.dtype).min)
    elif array.dtype.kind != "f":
        raise InputError(f"{name} holds {array.dtype}; give floats from -1 to 1, int16 or int32")
    if (peak := np.abs(array).max()) > MAX_PEAK:
        raise InputError(f"{name} reaches {peak:.0f}; scale its floats to lie from -1 to 1")
    return np.asarray(array.T if array.shape[0] < array.shape[1] else array, np.float32)


def _held_audio(parts: Sequence[Any], sample_rate: float, settings: HeldSettings) -> Recording:
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE or sample_rate % 1:
        raise InputError(
            f"sample_rate is a whole number of hertz, such as 16000, not {sample_rate}"
        )
    names = ("the array",) if len(parts) == 1 else ("the first array", "the second array")
    samples = {name: _samples(part, name) for name, part in zip(names, parts, strict=True)}
    if len(parts) == 2 and any(own.shape[1] > 1 for own in samples.values()):
        raise InputError("two arrays are one conversation's speakers, so each must be mono")
    plain = audio_source(settings, names)
    stated = {one.name: getattr(plain, one.name) for one in fields(plain)}
    source = HeldAudio(**stated, samples=samples, sample_rate=int(sample_rate))
    transcript = storage.absolute(settings.timing) if settings.timing else ""
    reading = replace(reading_of(settings), transcript_path=transcript)
    return Recording(settings.segment_id or DEFAULT_ID, source, reading=reading)


def _span_records(spans: Any, **speaker: str | int) -> Iterator[dict[str, Any]]:
    for span in spans.tolist() if hasattr(spans, "tolist") else spans:
        if isinstance(span, Mapping):
            cells = dict(span)
        elif len(span) in (2, 3) and not isinstance(span, str):
            cells = dict(zip(SPAN_FIELDS, span, strict=False))
        else:
            raise TypeError
        yield {k: v.item() if hasattr(v, "item") else v for k, v in cells.items()} | speaker


def _held_spans(parts: Sequence[Any], settings: HeldSettings) -> Recording:
    if settings.timing or settings.track_offset_s:
        raise InputError("timing and track_offset_s go with audio, not with spans")
    try:
        if len(parts) == 2:
            own = [_span_records(spans, channel=c) for c, spans in enumerate(parts)]
        elif isinstance(parts[0], Mapping) and len(parts[0]) == 2:
            named = enumerate(parts[0].items())
            own = [_span_records(spans, channel=c, speaker=str(name)) for c, (name, spans) in named]
        elif all(isinstance(span, Mapping) for span in parts[0]):
            own = [_span_records(parts[0])]
        else:
            raise TypeError
        records = [record for spans in own for record in spans]
    except TypeError:
        raise InputError(
            "audio needs its sample_rate; spans are a list of (start_s, end_s) or of "
            "(start_s, end_s, text) for each of the two speakers"
        ) from None
    name = "the list of spans"
    source = HeldTiming(name, transcript=read_spans(records, settings.duration_s, name))
    return Recording(settings.segment_id or DEFAULT_ID, source, reading=reading_of(settings))


def _from_files(paths: Sequence[str], settings: HeldSettings) -> Recording:
    files: dict[str, Any] = {"timing": settings.timing}
    if len(paths) == 1 and is_annotation(paths[0]) and not settings.timing:
        files["timing"] = paths[0]
    else:
        files |= dict(zip(("audio", "second_audio"), paths, strict=False))
    named = NamedFiles(**dict(ReadingSettings.part_of(settings)), **files)
    first, *others = named_recordings(named, settings.segment_id)
    if others:
        raise InputError(f"{paths[0]} holds several recordings; name one with segment_id")
    return first


def recording_of(
    audio: Any, second_audio: Any, sample_rate: float | None, settings: HeldSettings
) -> Recording:
    """Take a conversation whole, or each speaker's part of it."""
    parts = [audio] if second_audio is None else [audio, second_audio]
    is_two = isinstance(audio, list | tuple) and len(audio) == 2
    if second_audio is None and is_two and not isinstance(audio[0], Mapping):
        parts = list(audio)
    if parts[1:] and isinstance(parts[1], Real) and sample_rate is None:  # As soundfile returns it.
        sample_rate = float(parts.pop())
    are_paths = all(isinstance(part, str | os.PathLike) for part in parts)
    if settings.duration_s and (are_paths or sample_rate is not None):
        raise InputError("duration_s goes with spans; audio and files have their own")
    if are_paths:
        return _from_files([*map(os.fspath, parts)], settings)
    if sample_rate is None:
        return _held_spans(parts, settings)
    return _held_audio(parts, sample_rate, settings)
