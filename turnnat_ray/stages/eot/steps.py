"""Planning an end-of-turn run's steps, and reading their shards back a recording at a time."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import change_mark, labels_version
from turnnat_ray.engine.devices import POOLS, choose_device
from turnnat_ray.engine.executors import Pool
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Item
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.requests import DetectorScores, RequestBatch, request_batches
from turnnat_ray.eot.spoken import WordSource
from turnnat_ray.eot.survey import SURVEY_ROW, Survey, Surveyor
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.whisper.heap import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.languages import stated_language
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.stages import costs
from turnnat_ray.stages.eot.options import EotOptions
from turnnat_ray.stages.eot.worker import (
    DetectorWorker,
    PointsWorker,
    SurveyTask,
    TranscribingWorker,
)
from turnnat_ray.stages.planning import method_version, recording_items
from turnnat_ray.vad.settings import VadSettings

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
        fingerprint = storage.fingerprint(
            method, one.id, one.version(), one.stated_speakers, points
        )
        cost_s = costs.recording_cost_s(one)
        items.append(Item(one.id, fingerprint, cost_s, (one, points), change_mark(one)))
    return Surveys(recordings, run.map("points", items, PointsWorker(surveyor, run.cache_dir)))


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
        run.map(
            "transcripts",
            recording_items(recordings, method, _word_inputs, costs.WHISPER),
            TranscribingWorker(replace(source, transcriber=transcriber.on(device, options.device))),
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


def _rows_by_item(results: Results) -> Iterator[Any]:
    """Yield None for an item that failed."""
    rows = (row for _, row in results.rows(["p_eot", "warning"]))
    return (next(rows) if done else None for done in results.is_done)


@dataclass(frozen=True)
class Answers:
    """Yields the recordings on which no detector failed."""

    surveys: Surveys
    batches: list[list[RequestBatch]]
    """By recording."""
    results: dict[str, Results]
    """By detector, but for the `logged` ones."""
    logged: Sequence[LoggedSpec]

    def __iter__(self) -> Iterator[tuple[Survey, DetectorScores]]:
        by_item = {name: _rows_by_item(results) for name, results in self.results.items()}
        for survey, batches in zip(self.surveys, self.batches, strict=True):
            parts = {name: list(islice(own, len(batches))) for name, own in by_item.items()}
            if any(None in own for own in parts.values()):
                continue
            times = [time_us for batch in batches for time_us in batch.times()]
            flat = {name: [s for row in own for s in row["p_eot"]] for name, own in parts.items()}
            points = [point.time_us for point in survey.points]
            flat |= {
                one.name: one.scores_at(survey.recording.id, times, points) for one in self.logged
            }
            added = {row["warning"]: None for own in parts.values() for row in own}
            yield (
                survey._replace(warnings=[*survey.warnings, *filter(None, added)]),
                {name: dict(zip(times, own, strict=True)) for name, own in flat.items()},
            )

    def had_words(self, name: str) -> bool:
        """Tell whether a detector got any recording's words."""
        batches = self.results[name].batches(["had_words"])
        return any(pc.any(table[0]).as_py() for _, table in batches)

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


def require_logged_points(logged: Sequence[LoggedSpec], surveys: Surveys, path: str) -> None:
    """Refuse a log that fits no point, before the other detectors' time is spent."""
    example = None
    for survey in surveys:
        name, times_us = survey.recording.id, [point.time_us for point in survey.points]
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
    surveys: Surveys,
    specs: Sequence[DetectorSpec],
    logged: Sequence[LoggedSpec],
    transcriber: Transcriber | None,
    options: EotOptions,
    timelines: bool,
) -> Answers:
    """Run a step for each detector, on a pool of actors. The run's record describes each."""
    batches = [request_batches(survey, options, timelines) for survey in surveys]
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
    return Answers(surveys, batches, results, logged)
