"""One recording's table of decision points, from their finding to every detector's scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import MONO_WAS_DOUBLED, AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.labels import derive_points, matched, place_points
from turnnat_ray.eot.points import EOT, UNCLEAR, Point
from turnnat_ray.eot.policies import BASELINE, ScoredSilence
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.vad.loading import load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import distrust

NEEDS_TWO_CHANNELS = "it is mono, and labels are derived from two channels; give --points"
_POINT = pa.struct(
    [(name, pa.int64() if name.endswith("_us") else pa.string()) for name in Point._fields]
)


POINTS_ROW = pa.schema(
    {
        "all_points": pa.list_(_POINT),
        "duration_us": pa.int64(),
        "sha256": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
    }
)


@dataclass(frozen=True)
class PointTable:
    """One recording's decision points. Detectors' scores join them by time."""

    recording: Recording
    all_points: list[Point]
    """Including those that are labelled unclear."""
    duration_us: int | None
    """None if only parts of the recording were read."""
    sha256: list[str]
    warnings: list[str]
    scores: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """By detector, and then by time in microseconds. A missing score is NaN."""

    @classmethod
    def from_row(cls, recording: Recording, row: Row) -> "PointTable":
        """Read a row of `POINTS_ROW`."""
        points = [Point(**point) for point in row["all_points"]]
        return cls(recording, points, row["duration_us"], row["sha256"], row["warnings"])

    @cached_property
    def points(self) -> list[Point]:
        """The points that are scored."""
        return [point for point in self.all_points if point.label != UNCLEAR]

    @cached_property
    def is_eot(self) -> Bools:
        """Which of the `points` are ends of turn."""
        return np.array([point.label == EOT for point in self.points], bool)

    def scores_at_points(self, name: str) -> Doubles:
        """Return a detector's score at each of the `points`. The baseline scores 0."""
        if name == BASELINE:
            return np.zeros(len(self.points))
        return np.array([self.scores[name][point.time_us] for point in self.points])

    def silences(self, name: str, scans: bool) -> list[ScoredSilence | None]:
        """Return each point's silence with a detector's scores, or None if no policy can act."""
        if name == BASELINE:
            return [*map(ScoredSilence.unscored, self.points)]
        return [ScoredSilence.of(point, self.scores[name], scans) for point in self.points]


def user_audio(recording: Recording) -> AudioSource:
    """Return the recording's audio, which may be the user alone."""
    if not isinstance(recording.source, AudioSource):
        raise InputError("it has only timing, and end-of-turn detectors need audio")
    return replace(recording.source, allow_mono=True)


def _sha256(file: File) -> str:
    with file.open() as stream:
        return storage.stream_sha256(stream)


def find_points(
    task: tuple[Recording, Sequence[Point] | None],
    user_channel: int,
    vad: VadSettings,
    needs_duration: bool,
    cache_dir: str,
) -> Row:
    """Return the `POINTS_ROW` of a recording with its given points, or with None the rule's.

    With `needs_duration`, the whole recording is decoded if nothing else shows its length.
    """
    recording, given = task
    source, user, n_samples = user_audio(recording), recording.user_channel(user_channel), None
    with open_audio(source) as audio:
        # Leaks between the channels can only be measured on the whole recording.
        if not audio.is_mono and (given is None or source.suppress_leakage):
            speech = load_speech(recording, vad, cache_dir)
            if given is None:
                speech.require_own_voices()
            derived = list(derive_points(speech, user))
            points = derived if given is None else [matched(one, derived) for one in given]
            n_samples, warnings = round(speech.duration_s * audio.sample_rate), [*speech.warnings]
        elif given is None and not needs_duration:
            raise InputError(NEEDS_TWO_CHANNELS)
        else:
            if audio.is_mono:  # Here it is not doubled: it is the user alone.
                audio.warnings.remove(MONO_WAS_DOUBLED)
            points = list(place_points(audio, user, given or (), vad))
            if needs_duration and not (n_samples := sum(b.shape[1] for b in audio.blocks())):
                raise InputError(f"{source.name} holds no audio")
            if audio.doubts and not recording.reading.trust_timing:
                raise InputError(distrust(audio.doubts))
            warnings = [*audio.warnings, *([NEEDS_TWO_CHANNELS] if given is None else [])]
    return {
        "all_points": [point._asdict() for point in points],
        "duration_us": n_samples and n_samples * US_PER_S // audio.sample_rate,
        "sha256": [*map(_sha256, source.files)],
        "warnings": warnings,
    }
