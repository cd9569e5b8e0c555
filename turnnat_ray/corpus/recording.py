"""Recordings and pairs: descriptions of input that is read late, by workers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource

# Only for balancing shards when the manifest gives no durations.
TYPICAL_AUDIO_BYTES_PER_S = 32_000
TYPICAL_TIMING_BYTES_PER_S = 200


@dataclass(frozen=True, slots=True)
class TimingSource:
    """An annotation file, or one conversation of a Parquet corpus of spans."""

    path: str
    conversation: str | None = None
    row_groups: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Recording:
    """One conversation, as audio or as bare timing."""

    id: str
    source: AudioSource | TimingSource
    transcript_paths: tuple[str, ...] = ()
    """One file for both speakers, or one each; empty to look beside the audio."""
    stated_duration_s: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The manifest row, as text."""

    @property
    def paths(self) -> tuple[str, ...]:
        return self.source.paths if isinstance(self.source, AudioSource) else (self.source.path,)

    @property
    def has_audio(self) -> bool:
        return isinstance(self.source, AudioSource)

    def version(self) -> list[Any]:
        """Return what must be unchanged for results from this input to hold."""
        return source_version(self.source)

    def estimated_duration_s(self) -> float:
        if self.stated_duration_s:
            return self.stated_duration_s
        size_bytes = sum(stamp.size_bytes for path in self.paths if (stamp := storage.stamp(path)))
        rate = TYPICAL_AUDIO_BYTES_PER_S if self.has_audio else TYPICAL_TIMING_BYTES_PER_S
        return size_bytes / rate


@dataclass(frozen=True, slots=True)
class Pair:
    """A natural clip and its perturbed twin."""

    id: str
    edit_type: str
    natural: Recording
    edited: Recording
    source_id: str
    """The recording that both were cut from; intervals resample by it."""


def source_version(source: AudioSource | TimingSource) -> list[Any]:
    paths = source.paths if isinstance(source, AudioSource) else (source.path,)
    return [repr(source), [storage.stamp(path) for path in paths]]
