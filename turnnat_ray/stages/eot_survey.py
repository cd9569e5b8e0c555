"""The first step of an end-of-turn run: each recording's points, length and hashes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.audio.files import File
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Row, Worker
from turnnat_ray.eot.hearing import US_PER_S
from turnnat_ray.eot.points import UNCLEAR, Point
from turnnat_ray.eot.rules import derive_points, matched, place_points
from turnnat_ray.eot.settings import LabelRules
from turnnat_ray.errors import InputError
from turnnat_ray.stages.items import activity_cost_s, method_version
from turnnat_ray.stages.options.eot import EotOptions
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import Speech, load_speech

MONO = "it is mono, and labels are derived from two channels; give --points"
_POINT = pa.struct(
    [(name, pa.int64() if name.endswith("_us") else pa.string()) for name in Point._fields]
)

Task = tuple[Recording, Sequence[Point] | None]
"""A recording with its given points, or None to derive them."""


class Survey(NamedTuple):
    recording: Recording
    all_points: list[Point]
    duration_us: int | None
    """None if only parts of the recording were read."""
    sha256: list[str]
    warnings: list[str]

    @property
    def points(self) -> list[Point]:
        return [point for point in self.all_points if point.label != UNCLEAR]


def user_audio(recording: Recording) -> AudioSource:
    if not isinstance(recording.source, AudioSource):
        raise InputError("it has only timing, and end-of-turn detectors need audio")
    return replace(recording.source, allow_mono=True)


def _sha256(file: File) -> str:
    with file.open() as stream:
        return storage.stream_sha256(stream)


@dataclass(frozen=True)
class _SurveyWorker(Worker[Task]):
    user_channel: int
    rules: LabelRules
    vad: VadSettings
    timelines: bool
    cache_dir: str

    schema = pa.schema(
        [
            ("all_points", pa.list_(_POINT)),
            ("duration_us", pa.int64()),
            ("sha256", pa.list_(pa.string())),
            ("warnings", pa.list_(pa.string())),
        ]
    )

    def _derived(self, speech: Speech) -> list[Point]:
        user, partner = self.user_channel, 1 - self.user_channel
        activity, dead_from_s = speech.activity[[user, partner]], speech.dead_from_s[partner]
        return list(derive_points(activity, self.rules, partner_dead_from_s=dead_from_s))

    def process(self, task: Task) -> Row:
        recording, given = task
        source, n_samples = user_audio(recording), None
        with open_audio(source) as audio:
            # Leaks between the channels can only be measured on the whole recording.
            if not audio.is_mono and (given is None or source.suppress_leakage):
                speech = load_speech(recording, self.vad, self.cache_dir)
                derived = self._derived(speech)
                points = derived if given is None else [matched(p, derived) for p in given]
                n_samples, warnings = round(speech.duration_s * audio.sample_rate), speech.warnings
            elif given is None and not self.timelines:
                raise InputError(MONO)
            else:
                # Drop the warning that mono audio was doubled: here it is the user alone.
                audio.warnings = [w for w in audio.warnings if not w.startswith("mono")]
                placed = place_points(audio, self.user_channel, given or (), self.rules, self.vad)
                points = list(placed)
                if self.timelines and not (n_samples := sum(b.shape[1] for b in audio.blocks())):
                    raise InputError(f"{source.name} holds no audio")
                warnings = (*audio.warnings, *([MONO] if given is None else []))
        return {
            "all_points": [point._asdict() for point in points],
            "duration_us": n_samples and n_samples * US_PER_S // audio.sample_rate,
            "sha256": [_sha256(file) for file in source.files],
            "warnings": warnings,
        }


@dataclass(frozen=True)
class Surveys:
    """The recordings that did not fail, read one at a time from the step's shards."""

    recordings: Sequence[Recording]
    results: Results

    def __iter__(self) -> Iterator[Survey]:
        for positions, table in self.results.batches(_SurveyWorker.schema.names):
            for index, position in enumerate(positions.tolist()):
                (row,) = table.slice(index, 1).to_pylist()
                row["all_points"] = [Point(**point) for point in row["all_points"]]
                yield Survey(self.recordings[position], **row)


def survey(
    run: Run,
    recordings: Sequence[Recording],
    given: Mapping[str, Sequence[Point]] | None,
    options: EotOptions,
    timelines: bool,
) -> Surveys:
    rules, vad = LabelRules.part_of(options), VadSettings.part_of(options)
    version = method_version(options.user_channel, rules, vad, timelines)
    items: list[Item[Task]] = []
    for recording in recordings:
        points = None if given is None else given.get(recording.id, ())
        fingerprint = storage.fingerprint(version, recording.id, recording.version(), points)
        items.append(
            Item(recording.id, fingerprint, activity_cost_s(recording), (recording, points))
        )
    worker = _SurveyWorker(options.user_channel, rules, vad, timelines, run.cache_dir)
    return Surveys(recordings, run.map("points", items, worker))
