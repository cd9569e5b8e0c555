"""A recording's decision points, length and hashes, found before any detector runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import MONO_WAS_DOUBLED, AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.points import UNCLEAR, Point
from turnnat_ray.eot.rules import derive_points, matched, place_points
from turnnat_ray.eot.settings import LabelRules
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.vad.loading import load_own_voices, load_speech
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech, distrust

MONO = "it is mono, and labels are derived from two channels; give --points"
_POINT = pa.struct(
    [(name, pa.int64() if name.endswith("_us") else pa.string()) for name in Point._fields]
)


SURVEY_ROW = pa.schema(
    {
        "all_points": pa.list_(_POINT),
        "duration_us": pa.int64(),
        "sha256": pa.list_(pa.string()),
        "warnings": pa.list_(pa.string()),
    }
)


class Survey(NamedTuple):
    """One recording's points, those labelled unclear included."""

    recording: Recording
    all_points: list[Point]
    duration_us: int | None
    """None if only parts of the recording were read."""
    sha256: list[str]
    warnings: list[str]

    @property
    def points(self) -> list[Point]:
        """Those that are scored."""
        return [point for point in self.all_points if point.label != UNCLEAR]

    def as_row(self) -> Row:
        """Return a row of `SURVEY_ROW`."""
        points = [point._asdict() for point in self.all_points]
        return {name: getattr(self, name) for name in SURVEY_ROW.names} | {"all_points": points}

    @classmethod
    def from_row(cls, recording: Recording, row: Row) -> "Survey":
        """Undo `as_row`."""
        points = [Point(**point) for point in row["all_points"]]
        return cls(recording, points, row["duration_us"], row["sha256"], row["warnings"])


def user_audio(recording: Recording) -> AudioSource:
    """Return the recording's audio, which may be the user alone."""
    if not isinstance(recording.source, AudioSource):
        raise InputError("it has only timing, and end-of-turn detectors need audio")
    return replace(recording.source, allow_mono=True)


def _sha256(file: File) -> str:
    with file.open() as stream:
        return storage.stream_sha256(stream)


@dataclass(frozen=True)
class Surveyor:
    """The settings by which points are derived, or given ones placed in their silences."""

    user_channel: int
    rules: LabelRules
    vad: VadSettings
    timelines: bool
    """Whether the recording's length is needed, even if it has to be decoded for that."""

    def _derived(self, speech: Speech, user: int) -> list[Point]:
        partner = 1 - user
        activity, dead_from_s = speech.activity[[user, partner]], speech.dead_from_s[partner]
        return list(derive_points(activity, self.rules, partner_dead_from_s=dead_from_s))

    def survey(self, recording: Recording, given: Sequence[Point] | None, cache_dir: str) -> Survey:
        """Return a recording's points: those `given`, or with None the rule's."""
        source, n_samples = user_audio(recording), None
        user = recording.user_channel(self.user_channel)
        with open_audio(source) as audio:
            # Leaks between the channels can only be measured on the whole recording.
            if not audio.is_mono and (given is None or source.suppress_leakage):
                load = load_own_voices if given is None else load_speech
                speech = load(recording, self.vad, cache_dir)
                derived = self._derived(speech, user)
                points = derived if given is None else [matched(p, derived) for p in given]
                n_samples = round(speech.duration_s * audio.sample_rate)
                warnings = list(speech.warnings)
            elif given is None and not self.timelines:
                raise InputError(MONO)
            else:
                if audio.is_mono:  # Here it is not doubled: it is the user alone.
                    audio.warnings.remove(MONO_WAS_DOUBLED)
                placed = place_points(audio, user, given or (), self.rules, self.vad)
                points = list(placed)
                if self.timelines and not (n_samples := sum(b.shape[1] for b in audio.blocks())):
                    raise InputError(f"{source.name} holds no audio")
                if audio.doubts and not recording.reading.trust_timing:
                    raise InputError(distrust(audio.doubts))
                warnings = [*audio.warnings, *([MONO] if given is None else [])]
        duration_us = n_samples and n_samples * US_PER_S // audio.sample_rate
        return Survey(recording, points, duration_us, [*map(_sha256, source.files)], warnings)
