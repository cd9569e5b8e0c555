"""The steps of an end-of-turn run: finding points, and joining each detector's scores to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.commands import costs
from turnnat_ray.commands.options.end_of_turn import EotOptions
from turnnat_ray.commands.planning import LookedUp, method_version
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.results import Results, StoredRows
from turnnat_ray.engine.run import Run
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.point_table import POINTS_ROW, PointTable, find_points
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import DetectorWorker, RequestBatch, request_batches
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.tables import write_derived_points
from turnnat_ray.eot.words import WordSource, transcribe_ahead
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.transcriber import Transcriber, stated_language
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.work import FunctionWorker, Item

# For a detector whose cost is not known; it only balances shards.
USUAL_REQUEST_COST_S = 0.03


RECORDINGS_PER_TASK = 1000


@dataclass(frozen=True)
class PointTables:
    """Some recordings' tables, which any worker can read from the shards, one at a time."""

    recordings: Mapping[int, Recording]
    """By their positions in the run."""
    points: StoredRows
    n_batches: Sequence[int] = ()
    """For each recording, how many items each detector's step has of it."""
    answers: Mapping[str, StoredRows] = field(default_factory=dict)
    """By detector, but for the logged ones."""

    def unscored(self) -> Iterator[PointTable]:
        """Yield the tables as the first step found them."""
        for positions, rows in self.points.batches(POINTS_ROW.names):
            for index, position in enumerate(positions.tolist()):
                (row,) = rows.slice(index, 1).to_pylist()
                yield PointTable.from_row(self.recordings[position], row)

    def scored(
        self, logged: Sequence[LoggedSpec], settings: DetectorSettings, timelines: bool
    ) -> Iterator[PointTable]:
        """Yield the tables with all detectors' scores."""
        by_item = {
            name: (row for _, some in own.batches(_ANSWER_COLUMNS) for row in some.to_pylist())
            for name, own in self.answers.items()
        }
        for table, n_batches in zip(self.unscored(), self.n_batches, strict=True):
            rows = {name: list(islice(own, n_batches)) for name, own in by_item.items()}
            scores = {
                name: {
                    t: p for row in own for t, p in zip(row["time_us"], row["p_eot"], strict=True)
                }
                for name, own in rows.items()
            }
            for one in logged:
                times_us = [
                    t for own in request_batches(table, settings, timelines) for t in own.times()
                ]
                found = one.scores_at(
                    table.recording.id, times_us, [p.time_us for p in table.points]
                )
                scores[one.name] = dict(zip(times_us, found, strict=True))
            added = {row["warning"]: None for own in rows.values() for row in own}
            yield replace(table, scores=scores, warnings=[*table.warnings, *filter(None, added)])


_ANSWER_COLUMNS = ["time_us", "p_eot", "warning"]


def unscored_tables(recordings: Sequence[Recording], points: StoredRows) -> PointTables:
    """Return the tables of those of a run's recordings that have these rows."""
    return PointTables({n: recordings[n] for n in points.positions.tolist()}, points)


@dataclass(frozen=True)
class ScoredPoints:
    """The results of all of a run's steps."""

    recordings: Sequence[Recording]
    points: Results
    n_points: Ints
    """For each recording, those that are scored."""
    owners: Ints
    """For each item of a detector's step, its recording's position."""
    answers: Mapping[str, Results]

    def is_whole(self) -> Bools:
        """Tell for each recording whether all steps have succeeded on it."""
        is_whole = self.points.is_done.copy()
        for results in self.answers.values():
            is_whole[self.owners[~results.is_done]] = False
        return is_whole

    def _items_of(self, positions: Ints) -> tuple[Ints, Ints]:
        """Return some recordings' items, and how many each has."""
        starts, ends = np.searchsorted(self.owners, [positions, positions + 1])
        counts = ends - starts
        return np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum()), counts

    def keys(self, positions: Ints) -> list[list[str]]:
        """Return what some recordings' rows are stored under, by step."""
        items, _ = self._items_of(positions)
        of_detectors = (results.done_keys(items) for results in self.answers.values())
        return [self.points.done_keys(positions), *of_detectors]

    def tables(self, positions: Ints) -> PointTables:
        """Return the tables of some recordings on which no step has failed."""
        items, counts = self._items_of(positions)
        answers = {name: results.of(items) for name, results in self.answers.items()}
        unscored = unscored_tables(self.recordings, self.points.of(positions))
        return replace(unscored, n_batches=counts.tolist(), answers=answers)


def points_step(
    run: Run,
    found: LookedUp[Recording],
    given: Mapping[str, Sequence[Point]] | None,
    options: EotOptions,
    timelines: bool,
) -> Results:
    """Find each recording's points. Without `given` ones, by recording, the rule derives them."""
    settings: dict[str, Any] = {
        "user_channel": options.user_channel,
        "vad": VadSettings.part_of(options),
        "needs_duration": timelines,
    }

    def points_of(recording: Recording) -> Sequence[Point] | None:
        return None if given is None else given.get(recording.id, ())

    method = method_version(*settings.values())
    items = [
        Item(
            one.id,
            one.fingerprint,
            one.cost_s,
            (one.payload, points_of(one.payload)),
            one.change_mark,
        )
        for one in found.items(method, lambda one: (one.stated_speakers, points_of(one)))
    ]
    row_of = partial(find_points, cache_dir=run.cache_dir, **settings)
    return run.map("points", items, FunctionWorker(row_of, POINTS_ROW))


def _write_derived(folder: str, ids: pa.Array, points: StoredRows) -> None:
    write_derived_points(folder, ids, points.batches(["all_points"]))


def list_derived_points(run: Run, recordings: Sequence[Recording], points: Results) -> None:
    """Write `derived-points.csv`, which stays one file however large, as people correct it."""
    write = partial(_write_derived, run.folder, pa.array([one.id for one in recordings]))
    tasks = run.tasks(costs.WRITING_A_RECORDING_S * len(recordings))
    list(tasks.map(write, [points.of_all()]))


def _word_source(
    run: Run, found: LookedUp[Recording], transcriber: Transcriber | None, options: EotOptions
) -> tuple[WordSource, str]:
    """Return where detectors get their words, with its version, having run Whisper if asked."""
    vad, language = VadSettings.part_of(options), options.given_language
    transcriber = transcriber and replace(transcriber, cache_dir=run.cache_dir)
    always = options.transcribe == "always"
    source = WordSource(options.user_channel, vad, run.cache_dir, language, transcriber, always)
    whisper = transcriber and transcriber.model.version
    method = method_version(options.user_channel, vad, language, whisper, always)
    if transcriber:
        device = choose_device(run, options)
        on_device = transcriber.on(device, options.device)
        row_of = partial(transcribe_ahead, source=replace(source, transcriber=on_device))
        run.map(
            "transcripts",
            found.items(method, _word_inputs, costs.WHISPER),
            FunctionWorker(row_of, pa.schema([]), on_device.setup),
            replace(POOLS[device], environment=WORKER_ENVIRONMENT),
        )
    return source, method


def _word_inputs(recording: Recording) -> list[Any]:
    return [repr(recording.reading), stated_language(recording, None), recording.stated_speakers]


class _Requests(NamedTuple):
    """A batch of requests, as every detector gets it."""

    position: int
    """Its recording's."""
    name: str
    fingerprint: str
    n_requests: int
    times: tuple[Ints | range, Bools | None]
    """Its `RequestBatch` but for the recording, which the driver has."""


def _plan_requests(
    settings: DetectorSettings, timelines: bool, tables: PointTables
) -> tuple[list[_Requests], dict[int, int]]:
    """Return some recordings' requests, and by position how many points each has."""
    planned, n_points = [], {}
    for position, table in zip(tables.recordings, tables.unscored(), strict=True):
        n_points[position] = len(table.points)
        for batch in request_batches(table, settings, timelines):
            times, checked = batch.times(), batch.checked()
            kind = "timeline" if batch.is_checked is None else "points"
            name = f"{table.recording.id} ({kind} from {times[0] / US_PER_S} s)"
            fingerprint, n_requests = (
                storage.fingerprint(name, times, checked),
                len(times) + len(checked),
            )
            planned.append(_Requests(position, name, fingerprint, n_requests, batch[1:]))
    return planned, n_points


def _items(
    found: LookedUp[Recording], planned: Sequence[_Requests], method: str, spec: DetectorSpec
) -> Iterator[Item[RequestBatch]]:
    request_cost_s = spec.request_cost_s() or USUAL_REQUEST_COST_S
    for position, name, of_times, n_requests, times in planned:
        recording, mark = found.entries[position], found.facts[position].version
        inputs = _word_inputs(recording) if spec.reads_words else recording.stated_speakers
        fingerprint, cost_s = (
            storage.fingerprint(method, inputs, of_times),
            n_requests * request_cost_s,
        )
        yield Item(name, fingerprint, cost_s, RequestBatch(recording, *times), mark)


def require_logged_points(logged: Sequence[LoggedSpec], tables: PointTables, path: str) -> None:
    """Refuse a log that fits no point, before the other detectors' time is spent."""
    example = None
    for table in tables.unscored():
        name, times_us = table.recording.id, [point.time_us for point in table.points]
        if any(not np.isnan(one.scores_at(name, times_us, times_us)).all() for one in logged):
            return
        example = example or (times_us and f"{times_us[0] / US_PER_S} s in {name}")
    if example:
        raise InputError(
            f"{path} has no score within 0.2 s of any decision point, such as {example}; time_s "
            "is in seconds from the recording's start, and --points gives other points"
        )


def ask_detectors(
    run: Run,
    found: LookedUp[Recording],
    points: Results,
    specs: Sequence[DetectorSpec],
    transcriber: Transcriber | None,
    options: EotOptions,
    timelines: bool,
) -> ScoredPoints:
    """Run a step for each detector, on a pool of actors. The run's record describes each."""
    recordings, planned = found.entries, list[_Requests]()
    n_points, every = np.zeros(len(recordings), np.int64), np.arange(len(recordings))
    some = np.split(every, every[RECORDINGS_PER_TASK::RECORDINGS_PER_TASK])
    plan = partial(_plan_requests, DetectorSettings.part_of(options), timelines)
    tasks = run.tasks(costs.PLANNING_REQUESTS_S * len(recordings))
    for own, counts in tasks.map(plan, (unscored_tables(recordings, points.of(n)) for n in some)):
        planned += own
        n_points[list(counts)] = list(counts.values())
    owners = np.array([one.position for one in planned], np.int64)
    source, words_method = _word_source(
        run, found.take(np.unique(owners).tolist()), transcriber, options
    )
    results, hearing = {}, (options.user_channel, options.hear_partner)
    with run.keeping_actors():
        for spec in specs:
            words = words_method if spec.reads_words else None
            method = method_version(run.record.models[spec.name], hearing, words)
            device = choose_device(run, options) if spec.can_use_gpu() else "cpu"
            results[spec.name] = run.map(
                f"detector-{storage.safe_name(spec.name)}",
                list(_items(found, planned, method, spec)),
                DetectorWorker(spec, device, *hearing, source if spec.reads_words else None),
                POOLS[device] if device == "cuda" else Pool(pin_cores=options.pin_cores),
            )
    return ScoredPoints(recordings, points, n_points, owners, results)
