"""The second step of an end-of-turn run: each detector scores stretches of audio on actors."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.audio.source import open_audio
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item, Row, Worker
from turnnat_ray.eot.detectors import FUTURE_S, Detector, DetectorSpec, ask
from turnnat_ray.eot.hearing import US_PER_S, read_around
from turnnat_ray.errors import RunError
from turnnat_ray.stages.eot_survey import Survey, Surveys, user_audio
from turnnat_ray.stages.items import method_version
from turnnat_ray.stages.options.eot import EotOptions

GRID_US = 200_000
INFERENCE_COST_S = 0.034
# Short stretches spread one recording over many actors; long ones keep a corpus's plan small.
STRETCHES_PER_RECORDING = 16
MIN_STRETCH_TIMES, MAX_STRETCH_TIMES = 50, 800

Scores = dict[str, dict[int, float]]
"""By detector, then by time in microseconds."""


class _Stretch(NamedTuple):
    recording: Recording
    times_us: Ints | range
    """A range on the timeline's grid."""
    is_point: Bools | None = None

    def times(self) -> list[int]:
        return [int(time_us) for time_us in self.times_us]

    def points(self) -> list[int]:
        return [] if self.is_point is None else np.asarray(self.times_us)[self.is_point].tolist()


def _cuts(n_times: int) -> list[slice]:
    size = math.ceil(n_times / STRETCHES_PER_RECORDING)
    size = min(max(size, MIN_STRETCH_TIMES), MAX_STRETCH_TIMES)
    return [slice(start, start + size) for start in range(0, n_times, size)]


def grid_us(survey: Survey) -> range:
    return range(GRID_US, (survey.duration_us or 0) + 1, GRID_US)


def _stretches(survey: Survey, scan: bool, timelines: bool) -> list[_Stretch]:
    """Keep points and the grid apart, so that changing the points leaves the grid's scores."""
    points, grid = survey.points, grid_us(survey) if timelines else range(0)
    times = np.unique([t for point in points for t in point.scored_times_us(scan)])
    is_point = np.isin(times, [point.time_us for point in points])
    return [
        *(_Stretch(survey.recording, grid[cut]) for cut in _cuts(len(grid))),
        *(_Stretch(survey.recording, times[cut], is_point[cut]) for cut in _cuts(len(times))),
    ]


def _items(stretches: Sequence[_Stretch], method: str) -> Iterator[Item[_Stretch]]:
    """Yield the items of one recording, whose files are looked at once."""
    recording = stretches[0].recording
    version = method, recording.version()
    for stretch in stretches:
        times, points = stretch.times(), stretch.points()
        kind = "timeline" if stretch.is_point is None else "points"
        name = f"{recording.id} ({kind} from {times[0] / US_PER_S} s)"
        cost_s = (len(times) + len(points)) * INFERENCE_COST_S
        yield Item(name, storage.fingerprint(version, name, times, points), cost_s, stretch)


@dataclass
class _DetectorWorker(Worker[_Stretch]):
    name: str
    load: Callable[[], Detector]
    user_channel: int
    hear_partner: bool

    schema = pa.schema(
        [
            ("p_eot", pa.list_(pa.float64())),
            ("runtime", pa.string()),
            ("scoring_s", pa.float64()),
            ("inference_s", pa.float64()),
        ]
    )

    @cached_property
    def _detector(self) -> Detector:
        return self.load()

    @cached_property
    def _runtime(self) -> str:
        return json.dumps(getattr(self._detector, "runtime", dict)())

    def setup(self) -> None:
        _ = self._runtime

    def process(self, stretch: _Stretch) -> Row:
        detector, points, scores = self._detector, set(stretch.points()), []
        started, inferred_s = time.perf_counter(), getattr(detector, "inference_s", None)
        with open_audio(user_audio(stretch.recording)) as audio:
            for times_us, excerpt in read_around(
                audio, self.user_channel, stretch.times(), detector.context_s, FUTURE_S
            ):
                try:
                    scores += [
                        ask(detector, excerpt, t, self.hear_partner, t in points) for t in times_us
                    ]
                except RunError as error:
                    raise RunError(
                        f"the detector {self.name} failed in {stretch.recording.id} {error}"
                    ) from error
        if inferred_s is not None:
            inferred_s = getattr(detector, "inference_s", 0) - inferred_s
        return {
            "p_eot": scores,
            "runtime": self._runtime,
            "scoring_s": time.perf_counter() - started,
            "inference_s": inferred_s,
        }


def _scores_by_item(results: Results) -> Iterator[list[float] | None]:
    rows = (row for _, table in results.batches(["p_eot"]) for row in table["p_eot"])
    return (next(rows).as_py() if done else None for done in results.is_done)


class Scored:
    """Runs the detectors, then yields the recordings that all of them scored in full."""

    def __init__(
        self,
        run: Run,
        surveys: Surveys,
        specs: Sequence[DetectorSpec],
        options: EotOptions,
        timelines: bool,
    ) -> None:
        self._surveys = surveys
        self._plan = [_stretches(s, options.fire_on == "first-above", timelines) for s in surveys]
        self._results: dict[str, Results] = {}
        hearing = options.user_channel, options.hear_partner
        for spec in specs:
            version = method_version(spec.about, hearing)
            load, pool = spec.load, Pool(pin_cores=options.pin_cores)
            if spec.load_on_gpu and choose_device(run, options) == "cuda":
                load, pool = spec.load_on_gpu, POOLS["cuda"]
            self._results[spec.name] = run.map(
                f"detector-{storage.safe_name(spec.name)}",
                [item for own in self._plan if own for item in _items(own, version)],
                _DetectorWorker(spec.name, load, *hearing),
                pool,
            )

    def n_with_points(self) -> int:
        """Count the whole recordings that have decision points."""
        done = iter(np.all([results.is_done for results in self._results.values()], axis=0))
        return sum(
            all(list(islice(done, len(stretches)))) and stretches[-1].is_point is not None
            for stretches in self._plan
            if stretches
        )

    def __iter__(self) -> Iterator[tuple[Survey, Scores]]:
        by_item = {name: _scores_by_item(results) for name, results in self._results.items()}
        for survey, stretches in zip(self._surveys, self._plan, strict=True):
            parts = {name: list(islice(own, len(stretches))) for name, own in by_item.items()}
            if any(None in own for own in parts.values()):
                continue
            times = [time_us for stretch in stretches for time_us in stretch.times()]
            flat = {name: [s for part in own for s in part or ()] for name, own in parts.items()}
            yield survey, {name: dict(zip(times, own, strict=True)) for name, own in flat.items()}

    def actor_facts(self, name: str) -> tuple[list[Any], dict[str, float | None]]:
        """Return how a detector's actors described themselves, and where their time went."""
        runtimes: set[str] = set()
        times_s: dict[str, float | None] = {"scoring_s": None, "inference_s": None}
        for _, table in self._results[name].batches(["runtime", *times_s]):
            runtimes.update(table["runtime"].to_pylist())
            for key, total_s in times_s.items():
                if (added_s := pc.sum(table[key]).as_py()) is not None:
                    times_s[key] = (total_s or 0) + added_s
        return [json.loads(runtime) for runtime in sorted(runtimes - {"{}"})], times_s
