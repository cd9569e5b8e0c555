"""The end-of-turn stage: find decision points, score them on actors, and judge the detectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.engine.run import Run
from turnnat_ray.eot import reading
from turnnat_ray.eot.detectors import DetectorSpec, describe_detectors
from turnnat_ray.eot.livekit import sdk_threshold
from turnnat_ray.eot.points import read_points
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.stages.eot_pool import Scored
from turnnat_ray.stages.eot_summary import METRICS, Totals, displays, metric_rows, named_figures
from turnnat_ray.stages.eot_survey import survey
from turnnat_ray.stages.eot_tables import (
    DERIVED_FILE,
    protect_derived_points,
    result_writer,
    write_derived_points,
)
from turnnat_ray.stages.items import vad_model
from turnnat_ray.stages.limits import apply_limits
from turnnat_ray.stages.options.eot import EotAllOptions, EotEvaluateOptions, EotOptions
from turnnat_ray.stages.outcome import Outcome, conclude
from turnnat_ray.stages.report import with_report
from turnnat_ray.tables import StoredTables, table_files, write_table
from turnnat_ray.vad.settings import VadSettings

PLAIN_THRESHOLD = 0.5
TABLES = ("points", "predictions", "recordings", "metrics", "tradeoff")


def _thresholds(options: EotOptions) -> list[float]:
    of_sdk = [sdk_threshold(options.language)] if options.livekit else []
    return list(dict.fromkeys([*of_sdk, PLAIN_THRESHOLD, *options.threshold]))


def _provenance(
    run: Run, specs: Sequence[DetectorSpec], scored: Scored, points: str | None
) -> dict[str, Any]:
    """Return versions and hashes. Timings differ between equal runs, so they go to `run.json`."""
    package = Path(__file__).parents[1]
    code = sorted([*package.glob("eot/*.py"), *package.glob("stages/eot*.py")])
    detectors = {}
    for spec in specs:
        actors, times_s = scored.actor_facts(spec.name)
        detectors[spec.name] = {**spec.about, "actors": actors}
        run.record.setdefault("actor_time", {})[spec.name] = times_s
    return {
        "packages": run.record["packages"],
        "detectors": detectors,
        "code_sha256": {p.relative_to(package).as_posix(): storage.sha256(str(p)) for p in code},
        "points_sha256": storage.sha256(points or run.path(DERIVED_FILE)),
        "recordings_sha256_in": "recordings.csv",
    }


def _evaluate(command: str, options: EotOptions, timelines: bool) -> Outcome:
    recordings, given = read_recordings(options.manifest, options), None
    if options.points:
        is_subset = bool(options.limit or options.sample or options.partition != "all")
        given = read_points(options.points, {r.id for r in recordings}, skip_others=is_subset)
        recordings = [r for r in recordings if timelines or r.id in given]
    else:
        protect_derived_points(storage.absolute(options.output_dir))
    specs = describe_detectors(
        options, ModelSettings.part_of(options), VadSettings.part_of(options)
    )
    names, thresholds = [spec.name for spec in specs], _thresholds(options)

    models = vad_model() | {spec.name: spec.about for spec in specs}
    files = table_files("recordings", "predictions", "tradeoff", "metrics")
    files += ["points.parquet", "summary.json", "reading.md", "report.html"]
    with Run(command, options.output_dir, options, models, files) as run:
        surveys = survey(run, recordings, given, options, timelines)
        if given is None:
            write_derived_points(run.folder, surveys)
        scored = Scored(run, surveys, specs, options, timelines)

        totals = Totals(names, thresholds, scored.n_with_points(), options.fire_on == "first-above")
        with result_writer(run.folder, recordings, names, thresholds, options, timelines) as write:
            for recording, scores in scored:
                write(recording, scores)
                totals.add(recording, scores)
        results, tradeoff = totals.results(given is not None)
        summary = {
            "labels": "rule-derived" if given is None else "given",
            **options.model_dump(include={"language", "user_channel", "hear_partner", "fire_on"}),
            "thresholds": thresholds,
            **results,
        }
        summary |= {
            "figures": named_figures(summary),
            "reading": reading.reading(summary),
            "limits": reading.limits(summary),
            "provenance": _provenance(run, specs, scored, options.points),
        }
        write_table(run.folder, "tradeoff", tradeoff)
        write_table(run.folder, "metrics", pa.Table.from_pylist([*metric_rows(summary)], METRICS))
        storage.write_bytes(run.path("reading.md"), reading.as_markdown(summary).encode())
        storage.write_json(run.path("summary.json"), summary)

    display = displays(summary)
    if given is None:
        display.append(f"Correct the labels in {run.path(DERIVED_FILE)} and pass it as --points.")
    n_usable = summary["n_recordings" if timelines else "n_points"]
    outcome = conclude(run, n_usable, StoredTables(run.folder, *TABLES), summary, display)
    return with_report(apply_limits(outcome, summary["figures"], options), options)


def evaluate_points(options: EotEvaluateOptions) -> Outcome:
    """Judge detectors at decision points.

    Tables: `points`, `predictions` (eot-bench's layout), `recordings`, `metrics`, `tradeoff`.
    """
    return _evaluate("eot evaluate", options, timelines=False)


def score_timelines(options: EotAllOptions) -> Outcome:
    """Do what `evaluate_points` does, and write each recording's `score-timeline.json`."""
    return _evaluate("eot all", options, timelines=True)
