"""The steps of an end-of-turn run: finding points, and joining each detector's scores to them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.commands import costs
from turnnat_ray.commands.options.end_of_turn import EotOptions
from turnnat_ray.commands.planning import method_version, recording_items
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import change_mark, labels_version
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.point_table import POINTS_ROW, PointTable, find_points
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import DetectorWorker, RequestBatch, request_batches
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.words import WordSource, transcribe_ahead
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.transcriber import Transcriber, stated_language
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.work import FunctionWorker, Item

# For a detector whose cost is not known; it only balances shards.
USUAL_REQUEST_COST_S = 0.03


@dataclass(frozen=True)
class PointTables:
    """The tables of the recordings that have not failed, read from the shards one at a time."""

    recordings: Sequence[Recording]
    points: Results
    n_batches: Sequence[int] = ()
    """For each recording that has points, how many items each detector's step has of it."""
    answers: Mapping[str, Results] = field(default_factory=dict)
    """By detector, but for the `logged` ones."""
    logged: Sequence[LoggedSpec] = ()

    def unscored(self) -> Iterator[PointTable]:
        """Yield the tables as the first step found them."""
        for positions, rows in self.points.batches(POINTS_ROW.names):
            for index, position in enumerate(positions.tolist()):
                (row,) = rows.slice(index, 1).to_pylist()
                yield PointTable.from_row(self.recordings[position], row)

    def scored(self, settings: DetectorSettings, timelines: bool) -> Iterator[PointTable]:
        """Yield the tables on which no detector failed, with all detectors' scores."""
        by_item = {name: _rows_or_none(results) for name, results in self.answers.items()}
        for table, n_batches in zip(self.unscored(), self.n_batches, strict=True):
            rows = {name: list(islice(own, n_batches)) for name, own in by_item.items()}
            if any(None in own for own in rows.values()):
                continue
            scores = {
                name: {
                    t: p for row in own for t, p in zip(row["time_us"], row["p_eot"], strict=True)
                }
                for name, own in rows.items()
            }
            for one in self.logged:
                times_us = [
                    t for own in request_batches(table, settings, timelines) for t in own.times()
                ]
                found = one.scores_at(
                    table.recording.id, times_us, [p.time_us for p in table.points]
                )
                scores[one.name] = dict(zip(times_us, found, strict=True))
            added = {row["warning"]: None for own in rows.values() for row in own}
            yield replace(table, scores=scores, warnings=[*table.warnings, *filter(None, added)])

    def had_words(self, name: str) -> bool:
        """Tell whether a detector got any recording's words."""
        batches = self.answers[name].batches(["had_words"])
        return any(pc.any(table[0]).as_py() for _, table in batches)

    def actor_facts(self, name: str) -> tuple[list[Any], dict[str, float | None]]:
        """Return how a detector's actors described themselves, and where their time went."""
        runtimes: set[str] = set()
        times_s: dict[str, float | None] = {"scoring_s": None, "inference_s": None}
        for _, table in self.answers[name].batches(["runtime", *times_s]):
            runtimes.update(table["runtime"].drop_null().to_pylist())
            for key, total_s in times_s.items():
                if (added_s := pc.sum(table[key]).as_py()) is not None:
                    times_s[key] = (total_s or 0) + added_s
        return [json.loads(runtime) for runtime in sorted(runtimes)], times_s


def _rows_or_none(results: Results) -> Iterator[Any]:
    """Yield each item's row, or None for an item that failed."""
    rows = (row for _, row in results.rows(["time_us", "p_eot", "warning"]))
    return (next(rows) if done else None for done in results.is_done)


def points_step(
    run: Run,
    recordings: Sequence[Recording],
    given: Mapping[str, Sequence[Point]] | None,
    options: EotOptions,
    timelines: bool,
) -> PointTables:
    """Find each recording's points. Without `given` ones, by recording, the rule derives them."""
    settings: dict[str, Any] = {
        "user_channel": options.user_channel,
        "vad": VadSettings.part_of(options),
        "needs_duration": timelines,
    }
    method, items = method_version(*settings.values()), []
    for one in recordings:
        points = None if given is None else given.get(one.id, ())
        fingerprint = storage.fingerprint(
            method, one.id, one.version(), one.stated_speakers, points
        )
        cost_s = costs.recording_cost_s(one)
        items.append(Item(one.id, fingerprint, cost_s, (one, points), change_mark(one)))
    row_of = partial(find_points, cache_dir=run.cache_dir, **settings)
    return PointTables(recordings, run.map("points", items, FunctionWorker(row_of, POINTS_ROW)))


def _word_source(
    run: Run, recordings: Sequence[Recording], transcriber: Transcriber | None, options: EotOptions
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
            recording_items(recordings, method, _word_inputs, costs.WHISPER),
            FunctionWorker(row_of, pa.schema([]), on_device.setup),
            replace(POOLS[device], environment=WORKER_ENVIRONMENT),
        )
    return source, method


def _word_inputs(recording: Recording) -> list[Any]:
    return [labels_version(recording), stated_language(recording, None), recording.stated_speakers]


def _items(
    batches: Sequence[RequestBatch], method: str, spec: DetectorSpec
) -> Iterator[Item[RequestBatch]]:
    """Yield the items of one recording, whose files are looked at once."""
    recording, request_cost_s = batches[0].recording, spec.request_cost_s() or USUAL_REQUEST_COST_S
    inputs = _word_inputs(recording) if spec.reads_words else recording.stated_speakers
    version, mark = (method, recording.version(), inputs), change_mark(recording)
    for batch in batches:
        times, checked = batch.times(), batch.checked()
        kind = "timeline" if batch.is_checked is None else "points"
        name = f"{recording.id} ({kind} from {times[0] / US_PER_S} s)"
        cost_s = (len(times) + len(checked)) * request_cost_s
        yield Item(name, storage.fingerprint(version, name, times, checked), cost_s, batch, mark)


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
    tables: PointTables,
    specs: Sequence[DetectorSpec],
    logged: Sequence[LoggedSpec],
    transcriber: Transcriber | None,
    options: EotOptions,
    timelines: bool,
) -> PointTables:
    """Run a step for each detector, on a pool of actors. The run's record describes each."""
    batches = [request_batches(table, options, timelines) for table in tables.unscored()]
    asked = [own for own in batches if own]
    source, words_method = _word_source(
        run, [own[0].recording for own in asked], transcriber, options
    )
    results, hearing = {}, (options.user_channel, options.hear_partner)
    with run.keeping_actors():
        for spec in specs:
            words = words_method if spec.reads_words else None
            method = method_version(run.record.models[spec.name], hearing, words)
            device = choose_device(run, options) if spec.can_use_gpu() else "cpu"
            results[spec.name] = run.map(
                f"detector-{storage.safe_name(spec.name)}",
                [item for own in asked for item in _items(own, method, spec)],
                DetectorWorker(spec, device, *hearing, source if spec.reads_words else None),
                POOLS[device] if device == "cuda" else Pool(pin_cores=options.pin_cores),
            )
    return replace(tables, n_batches=[*map(len, batches)], answers=results, logged=logged)
