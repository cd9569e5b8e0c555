"""The files of the VAD, signal and Mimi caches, in the published code's formats."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from pydantic import ConfigDict

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.buckets import Stamp
from turnnat_ray.io.documents import Document, npz_bytes, parse_npz
from turnnat_ray.io.storage import file_id, marked
from turnnat_ray.io.tables import Row
from turnnat_ray.models.info import MimiInfo
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.labels import (
    EVENT_TASKS,
    NATIVE_BIN_EDGES,
    NATIVE_HZ,
    TASKS,
    Signals,
    signal_labels,
)
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.silero import SAMPLE_RATE
from turnnat_ray.vad.speech import Speech

SUMMARY_FILE = "summary.json"


class CacheSummary(Document):
    """The content of a cache's `summary.json`. Further fields count frames, by signal."""

    model_config = ConfigDict(extra="allow")

    total: int
    cached: int
    failed: int
    hours: float | None = None
    mimi: list[str] | None = None
    """The version of the model behind Mimi's features."""


@dataclass(frozen=True)
class ActivitySource:
    """Finds a recording's activity in a folder of `cache vad`, if one is named, or in itself."""

    vad: VadSettings
    cache_dir: str
    vad_cache_dir: str | None = None

    def read(self, recording: Recording) -> tuple[Bools, float]:
        """Return the activity and the duration in seconds."""
        if self.vad_cache_dir:
            return read_activity(self.vad_cache_dir, recording.id)
        speech = load_speech(recording, self.vad, self.cache_dir)
        return speech.published_activity, speech.duration_s

    def files(self, recording_id: str) -> list[str]:
        """Return the files that it may read from such a folder."""
        names = (recording_id, marked(recording_id))
        return [storage.join(self.vad_cache_dir, npz_name(n)) for n in names if self.vad_cache_dir]

    def stamp(self, recording_id: str) -> Stamp | None:
        """Return the stamp of the file that it reads from such a folder."""
        folder = self.vad_cache_dir
        return storage.stamp(npz_location(folder, recording_id)) if folder else None


def npz_name(recording_id: str) -> str:
    """Return the name of a recording's file in a folder of cached arrays."""
    return f"{storage.safe_name(recording_id)}.npz"


def feature_names(recording_id: str) -> list[str]:
    """Return the names of a recording's two files of Mimi features, by channel."""
    return [f"{storage.safe_name(recording_id)}/mimi_feat_ch{channel}.npy" for channel in (0, 1)]


def npz_location(folder: str, recording_id: str) -> str:
    """Return where a folder has a recording's arrays: under its marked id, if that clashed."""
    own = storage.join(folder, npz_name(marked(recording_id)))
    return own if storage.exists(own) else storage.join(folder, npz_name(recording_id))


def feature_locations(folder: str, recording_id: str) -> list[str]:
    """Return where a folder has a recording's Mimi features, as `npz_location` does."""
    has_own = storage.exists(storage.join(folder, feature_names(marked(recording_id))[0]))
    names = feature_names(marked(recording_id) if has_own else recording_id)
    return [storage.join(folder, name) for name in names]


def _require(location: str, command: str) -> None:
    if not storage.exists(location):
        raise InputError(f"{location}: no such file; `turnnat cache {command}` writes it")


def _read_npz(location: str, names: Iterable[str], command: str) -> Signals:
    _require(location, command)
    try:
        return parse_npz(storage.read_bytes(location), names)
    except ValueError as error:
        raise InputError(f"{location} is not a file of the {command} cache: {error}") from None


def write_activity(folder: str, recording_id: str, speech: Speech) -> None:
    """Write a recording's cleaned and raw activity, for `read_activity`."""
    content = npz_bytes(
        vad_50hz=speech.published_activity.astype(np.int8),
        vad_raw_50hz=speech.raw_activity.astype(np.int8),
        sample_rate=SAMPLE_RATE,
        frame_hz=float(FRAME_HZ),
        duration_sec=speech.duration_s,
    )
    storage.write_bytes(storage.join(folder, npz_name(recording_id)), content)


def read_activity(folder: str, recording_id: str) -> tuple[Bools, float]:
    """Return the cleaned activity and the duration in seconds."""
    entry = _read_npz(npz_location(folder, recording_id), ("vad_50hz", "duration_sec"), "vad")
    return entry["vad_50hz"].astype(bool), float(entry["duration_sec"])


def read_signals(folder: str, recording_id: str) -> Signals:
    """Return a recording's cached training signals, by name."""
    return _read_npz(npz_location(folder, recording_id), (*TASKS, "fvad_mask"), "signals")


def write_signals(folder: str, recording_id: str, signals: Signals) -> None:
    """Write a recording's training signals, for `read_signals`."""
    content = npz_bytes(
        **signals,
        frame_hz=NATIVE_HZ,
        source_frame_hz=float(FRAME_HZ),
        fvad_bin_edges=NATIVE_BIN_EDGES[1:],
    )
    storage.write_bytes(storage.join(folder, npz_name(recording_id)), content)


def read_features(folder: str, recording_id: str, start: int, stop: int) -> Floats:
    """Return Mimi's frames [start, stop) as [2, frames, width], reading only those."""
    channels = []
    for location in feature_locations(folder, recording_id):
        _require(location, "mimi")
        with storage.open_read(location) as stream:
            try:
                npy.read_magic(stream)
                (n_frames, width), by_column, dtype = npy.read_array_header_1_0(stream)
                if by_column:
                    stream.seek(0)
                    rows = npy.read_array(stream)[start:stop]
                else:
                    n_rows, n_bytes = max(0, min(stop, n_frames) - start), width * dtype.itemsize
                    stream.seek(start * n_bytes, io.SEEK_CUR)
                    rows = np.frombuffer(stream.read(n_rows * n_bytes), dtype)
                    rows = rows.reshape(n_rows, width)
            except ValueError as error:
                raise InputError(f"{location} is not a whole [frames, width]: {error}") from None
        channels.append(np.pad(rows, ((0, stop - start - len(rows)), (0, 0))))
    return np.stack(channels).astype(np.float32)


def write_features(folder: str, recording_id: str, n_frames: int, parts: Iterable[Floats]) -> None:
    """Write [2, frames, width] parts as they come, so that no recording is held whole."""
    with ExitStack() as stack:
        streams = [
            stack.enter_context(storage.write_atomically(storage.join(folder, name)))
            for name in feature_names(recording_id)
        ]
        for number, part in enumerate(parts):
            for stream, rows in zip(streams, part, strict=True):
                if not number:
                    header = npy.header_data_from_array_1_0(np.ascontiguousarray(rows))
                    npy.write_array_header_1_0(stream, header | {"shape": (n_frames, len(rows.T))})
                stream.write(rows.tobytes())


VAD_ROW = pa.schema(
    {"file": pa.string()}
    | dict.fromkeys(("duration_s", "speech_0_s", "speech_1_s"), pa.float64())
    | {"warnings": pa.string()}
)
SIGNAL_ROW = pa.schema(dict.fromkeys(("frames", *EVENT_TASKS), pa.int64()))
"""It counts the frames of each signal."""
MIMI_ROW = pa.schema({"frames": pa.int64()})


class OutputFolder(NamedTuple):
    """A folder with a file or two for each recording."""

    path: str
    clashes: frozenset[str]
    """The ids whose files would share a name on a disk that ignores case."""

    def name_of(self, recording: Recording) -> str:
        return file_id(recording.id, self.clashes)


def vad_row(recording: Recording, vad: VadSettings, cache_dir: str, output: OutputFolder) -> Row:
    """Write a recording's activity, which fills the shared cache on the way."""
    speech, name = load_speech(recording, vad, cache_dir), output.name_of(recording)
    write_activity(output.path, name, speech)
    return {
        "file": npz_name(name),
        "duration_s": speech.duration_s,
        **{f"speech_{c}_s": speech.published_activity[c].sum() / FRAME_HZ for c in (0, 1)},
        "warnings": "; ".join(speech.warnings),
        "outputs": [npz_name(name)],
    }


def signal_row(recording: Recording, source: ActivitySource, output: OutputFolder) -> Row:
    """Write DualTurn's training signals for a recording."""
    signals, name = signal_labels(source.read(recording)[0]), output.name_of(recording)
    write_signals(output.path, name, signals)
    counts = {task: int(signals[task].sum()) for task in EVENT_TASKS}
    return counts | {"frames": len(signals["vad"]), "outputs": [npz_name(name)]}


def mimi_encoder(mimi: MimiInfo, device: str) -> Any:
    """Load Mimi, once in each process. Only this imports torch."""
    from turnnat_ray.models.checkpoint import use_device
    from turnnat_ray.models.mimi import load_mimi

    return load_mimi(mimi, use_device(device))


def mimi_row(
    recording: Recording,
    mimi: MimiInfo,
    device: str,
    decoding_map: Callable[..., Iterator[Any]],
    source: ActivitySource,
    output: OutputFolder,
) -> Row:
    """Write Mimi's features of a recording."""
    from turnnat_ray.training.features import count_mimi_frames, mimi_features

    if not isinstance(audio := recording.source, AudioSource):
        raise InputError("Mimi needs audio, and this is only timing")
    # The VAD cache knows the true length, and training needs that cache anyway.
    n_frames = count_mimi_frames(*next(decoding_map(source.read, [recording])))
    parts = mimi_features(mimi_encoder(mimi, device), device, audio, n_frames, decoding_map)
    write_features(output.path, name := output.name_of(recording), n_frames, parts)
    return {"frames": n_frames, "outputs": feature_names(name)}
