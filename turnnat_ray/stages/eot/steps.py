"""Planning an end-of-turn run's steps, and reading their shards back a recording at a time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import DetectorScores, RequestBatch, request_batches
from turnnat_ray.eot.survey import SURVEY_ROW, Survey, Surveyor
from turnnat_ray.io import storage
from turnnat_ray.stages import costs
from turnnat_ray.stages.eot.options import EotOptions
from turnnat_ray.stages.eot.worker import DetectorWorker, PointsWorker, SurveyTask
from turnnat_ray.stages.planning import method_version

# For a detector whose cost is not known; it only balances shards.
USUAL_REQUEST_COST_S = 0.03


@dataclass(frozen=True)
class Surveys:
    """The recordings that did not fail in the first step."""

    recordings: Sequence[Recording]
    results: Results

    def __iter__(self) -> Iterator[Survey]:
        for positions, table in self.results.batches(SURVEY_ROW.names):
            for index, position in enumerate(positions.tolist()):
                (row,) = table.slice(index, 1).to_pylist()
                yield Survey.from_row(self.recordings[position], row)


def find_points(
    run: Run,
    recordings: Sequence[Recording],
    given: Mapping[str, Sequence[Point]] | None,
    surveyor: Surveyor,
) -> Surveys:
    """Run the first step. Without `given` points, by recording, the rule derives them."""
    method, items = method_version(*vars(surveyor).values()), list[Item[SurveyTask]]()
    for one in recordings:
        points = None if given is None else given.get(one.id, ())
        fingerprint = storage.fingerprint(method, one.id, one.version(), points)
        items.append(Item(one.id, fingerprint, costs.recording_cost_s(one), (one, points)))
    return Surveys(recordings, run.map("points", items, PointsWorker(surveyor, run.cache_dir)))


def _items(
    batches: Sequence[RequestBatch], method: str, request_cost_s: float
) -> Iterator[Item[RequestBatch]]:
    """Yield the items of one recording, whose files are looked at once."""
    recording = batches[0].recording
    version = method, recording.version()
    for batch in batches:
        times, points = batch.times(), batch.points()
        kind = "timeline" if batch.is_point is None else "points"
        name = f"{recording.id} ({kind} from {times[0] / US_PER_S} s)"
        cost_s = (len(times) + len(points)) * request_cost_s
        yield Item(name, storage.fingerprint(version, name, times, points), cost_s, batch)


def _scores_by_item(results: Results) -> Iterator[list[float] | None]:
    rows = (row for _, table in results.batches(["p_eot"]) for row in table["p_eot"])
    return (next(rows).as_py() if done else None for done in results.is_done)


@dataclass(frozen=True)
class Answers:
    """Yields the recordings that every detector scored in full."""

    surveys: Surveys
    batches: list[list[RequestBatch]]
    """By recording."""
    results: dict[str, Results]
    """By detector."""

    def n_with_points(self) -> int:
        """Count the whole recordings that have decision points."""
        done = iter(np.all([results.is_done for results in self.results.values()], axis=0))
        return sum(
            all(list(islice(done, len(own)))) and own[-1].is_point is not None
            for own in self.batches
            if own
        )

    def __iter__(self) -> Iterator[tuple[Survey, DetectorScores]]:
        by_item = {name: _scores_by_item(results) for name, results in self.results.items()}
        for survey, batches in zip(self.surveys, self.batches, strict=True):
            parts = {name: list(islice(own, len(batches))) for name, own in by_item.items()}
            if any(None in own for own in parts.values()):
                continue
            times = [time_us for batch in batches for time_us in batch.times()]
            flat = {name: [s for part in own for s in part or ()] for name, own in parts.items()}
            yield survey, {name: dict(zip(times, own, strict=True)) for name, own in flat.items()}

    def actor_facts(self, name: str) -> tuple[list[Any], dict[str, float | None]]:
        """Return how a detector's actors described themselves, and where their time went."""
        runtimes: set[str] = set()
        times_s: dict[str, float | None] = {"scoring_s": None, "inference_s": None}
        for _, table in self.results[name].batches(["runtime", *times_s]):
            runtimes.update(table["runtime"].drop_null().to_pylist())
            for key, total_s in times_s.items():
                if (added_s := pc.sum(table[key]).as_py()) is not None:
                    times_s[key] = (total_s or 0) + added_s
        return [json.loads(runtime) for runtime in sorted(runtimes)], times_s


def ask_detectors(
    run: Run, surveys: Surveys, specs: Sequence[DetectorSpec], options: EotOptions, timelines: bool
) -> Answers:
    """Run a step for each detector, on a pool of actors. The run's record describes each."""
    batches = [request_batches(survey, options.scans, timelines) for survey in surveys]
    results, hearing = {}, (options.user_channel, options.hear_partner)
    for spec in specs:
        method = method_version(run.record.models[spec.name], hearing)
        device = choose_device(run, options) if spec.can_use_gpu() else "cpu"
        cost_s = spec.request_cost_s() or USUAL_REQUEST_COST_S
        results[spec.name] = run.map(
            f"detector-{storage.safe_name(spec.name)}",
            [item for own in batches if own for item in _items(own, method, cost_s)],
            DetectorWorker(spec, device, *hearing),
            POOLS[device] if device == "cuda" else Pool(pin_cores=options.pin_cores),
        )
    return Answers(surveys, batches, results)
