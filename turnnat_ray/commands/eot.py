"""The `eot` commands: find decision points, score them on actors, and judge the detectors."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from turnnat_ray import eot
from turnnat_ray.commands import costs
from turnnat_ray.commands.ending import (
    ENDING_FILES,
    Ending,
    conclude,
    conclude_without_calls,
    item_counts,
    limit_verdicts,
)
from turnnat_ray.commands.eot_reducing import ActorFacts, reduce_points
from turnnat_ray.commands.eot_steps import (
    ask_detectors,
    list_derived_points,
    points_step,
    require_logged_points,
    unscored_tables,
)
from turnnat_ray.commands.options.end_of_turn import (
    EotAllOptions,
    EotEvaluateOptions,
    EotOptions,
    EotSmokeOptions,
)
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import (
    CanRead,
    Cost,
    InputLoad,
    StageSpec,
    look_up_all,
    vad_model,
    with_whisper,
)
from turnnat_ray.commands.windows import likely_calls, timed_calls
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.parts import remove_all_parts, storage_notes
from turnnat_ray.engine.run import Run
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.detectors.catalog import chosen_detectors
from turnnat_ray.eot.detectors.logged import LoggedSpec, logged_detectors
from turnnat_ray.eot.mistakes import TIMELINES_FILE, Timelines, shown_recordings
from turnnat_ray.eot.points import Point, read_points
from turnnat_ray.eot.policies import BASELINE
from turnnat_ray.eot.requests import CHECKED_SHARE, GRID_US
from turnnat_ray.eot.summary import EotSummary, Provenance
from turnnat_ray.eot.tables import (
    DERIVED_FILE,
    EOT_FILES,
    EOT_TABLES,
    LONG_TABLES,
    protect_derived_points,
    stored_timelines,
    timeline_files,
    write_totals,
)
from turnnat_ray.eot.totals import RunTotals, Thresholds, language_of, planned_detector_figures
from turnnat_ray.figures import PlannedFigures, require_distinct_names
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact_all
from turnnat_ray.io.tables import StoredTables
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.label_sheet import label_sheet
from turnnat_ray.report.markdown import full_markdown
from turnnat_ray.report.pages.eot import eot_page
from turnnat_ray.report.pages.eot_reading import limits_of, narrate
from turnnat_ray.summary.groups import group_names
from turnnat_ray.vad.settings import VadSettings

READING_FILE = "reading.md"
FILES = [*EOT_FILES, TIMELINES_FILE, READING_FILE, *ENDING_FILES, REPORT_FILE]


def _detectors(options: EotOptions) -> list[DetectorSpec]:
    return chosen_detectors(options, ModelSettings.part_of(options), VadSettings.part_of(options))


def _whisper(options: EotOptions, specs: Sequence[DetectorSpec]) -> WhisperSettings | None:
    """Return the recogniser's settings, if it is asked for and some detector reads words."""
    if options.transcribe == "never" or not any(spec.reads_words for spec in specs):
        return None
    return WhisperSettings(
        whisper_model=options.whisper_model,
        language=options.given_language,
        local_files_only=options.local_files_only,
    )


def _logged(
    options: EotOptions, recordings: Sequence[Recording], specs: Sequence[DetectorSpec]
) -> list[LoggedSpec]:
    """Return the detectors of `--scores`, having checked that every name is another."""
    ids = {recording.id for recording in recordings}
    logged = logged_detectors(options.scores, ids) if options.scores and ids else []
    require_distinct_names(
        [
            (BASELINE, "the baseline"),
            *((spec.name, f"the detector {spec.name!r}") for spec in specs),
            *((spec.name, f"the column {spec.name!r} of --scores") for spec in logged),
        ]
    )
    return logged


def _inputs(
    options: EotOptions, timelines: bool
) -> tuple[list[Recording], dict[str, list[Point]] | None]:
    """Return the recordings to work on, and their points if the user gave any."""
    recordings = read_recordings(options.manifest, options)
    if not options.points:
        return recordings, None
    ids = {recording.id for recording in recordings}
    given = read_points(options.points, ids, skip_others=options.is_subset) if ids else {}
    return [r for r in recordings if timelines or r.id in given], given


def _planned(
    options: EotOptions,
    judged: Sequence[DetectorSpec],
    thresholds: Thresholds,
    others: Collection[str] = (),
) -> PlannedFigures:
    totals = RunTotals(judged, thresholds, options, options)
    return planned_detector_figures(totals, judged, others)


def _checked(
    options: EotOptions, recordings: Sequence[Recording], judged: Sequence[DetectorSpec]
) -> Thresholds:
    """Return the thresholds for these recordings, and raise for options that do not fit them."""
    if options.group_by:
        group_names(recordings, options.group_by)
    return Thresholds(judged, (language_of(one, options) for one in recordings), options.threshold)


def _provenance(
    run: Run, facts: Mapping[str, ActorFacts], logged: Sequence[LoggedSpec], points: str | None
) -> Provenance:
    """Return versions and hashes, and put the actors' times into the run's record."""
    run.record.actor_time = {name: own.times_s for name, own in facts.items()}
    code = sorted(
        [*Path(eot.__file__).parent.rglob("*.py"), *Path(__file__).parent.glob("eot*.py")]
    )
    return Provenance(
        packages=run.record.packages,
        detectors={
            name: run.record.models[name] | {"actors": own.actors} for name, own in facts.items()
        }
        | {spec.name: spec.about() for spec in logged},
        code_sha256={
            file.relative_to(storage.PACKAGE).as_posix(): storage.sha256(str(file)) for file in code
        },
        points_sha256=storage.sha256(points or run.path(DERIVED_FILE)),
        recordings_sha256_in="recordings.csv",
    )


def _evaluate(command: str, options: EotOptions, timelines: bool) -> Outcome:
    recordings, given = _inputs(options, timelines)
    if given is None:
        protect_derived_points(storage.absolute(options.output_dir))
    specs = _detectors(options)
    logged = _logged(options, recordings, specs)
    judged = [*specs, *logged]

    def thresholds_for(chosen: Sequence[Recording]) -> Thresholds:
        thresholds = _checked(options, chosen, judged)
        if options.fail_if:
            _planned(options, judged, thresholds).require(options.fail_if)
        return thresholds

    thresholds = None if options.has_window else thresholds_for(recordings)
    models = vad_model() | {spec.name: spec.about() for spec in specs}
    transcriber = Transcriber.of(whisper) if (whisper := _whisper(options, specs)) else None
    models |= transcriber.describe() if transcriber else {}

    with Run(command, options.output_dir, options, models, FILES) as run:
        found, n_waiting, notes = look_up_all(run, recordings), 0, tuple[str, ...]()
        if options.points:  # A later report may be made from elsewhere.
            run.record.settings["points"] = storage.absolute(options.points)
        if options.has_window:
            found, _, n_waiting, notes = timed_calls(run, found, options)
        if not (recordings := list(found.entries)):
            for path in stored_timelines(run.folder):
                storage.remove(run.path(path))
            remove_all_parts(run, LONG_TABLES)
            return conclude_without_calls(run, notes, options.fail_if, n_waiting)
        thresholds = thresholds or thresholds_for(recordings)
        run.claim_item_files("points", timeline_files(recordings).values() if timelines else ())
        points = points_step(run, found, given, options, timelines)
        if given is None:
            list_derived_points(run, recordings, points)
        if options.scores:
            tables = unscored_tables(recordings, points.of_all())
            require_logged_points(logged, tables, options.scores)
        scored = ask_detectors(run, found, points, specs, transcriber, options, timelines)
        sums = RunTotals(judged, thresholds, options, options)
        trials, facts = reduce_points(run, scored, logged, sums, thresholds, options, timelines)
        totals = sums.finish(judged, trials, labels_are_given=given is not None)
        results, figures = totals.results, totals.results.all_figures(len(recordings))
        worded = [one.name for one in specs if one.reads_words and facts[one.name].had_words]
        summary = EotSummary(
            **dict(results),
            figures=figures.values(),
            reading=narrate(results, judged, worded),
            limits=limits_of(results, judged),
            provenance=_provenance(run, facts, logged, options.points),
        )
        write_totals(run.folder, summary, totals)

        ids = set(shown_recordings(run.folder, totals.mistakes))
        shown, vad = (one for one in recordings if one.id in ids), VadSettings.part_of(options)
        lanes = Timelines.of(shown, options.user_channel, vad, run.cache_dir, options.report_audio)
        lanes.write(run.path(TIMELINES_FILE))
        page = eot_page(summary, run.folder, redact_all(run.record.settings["manifest"]))
        storage.write_bytes(run.path(READING_FILE), full_markdown(page).encode())
        ending = Ending(
            page,
            summary.n_recordings if timelines else summary.n_points,
            StoredTables(run.folder, *EOT_TABLES),
            summary,
            figures,
            item_counts(len(recordings), summary.n_recordings, n_waiting),
            [*notes, *storage_notes(len(recordings), options.csv)],
            sheet=label_sheet(run.folder, run.record.settings),
        )
        return conclude(run, ending, limit_verdicts(options.fail_if, figures), options)


def evaluate_points(options: EotEvaluateOptions) -> Outcome:
    """Judge detectors at decision points.

    Tables: `points`, `predictions` (eot-bench's layout), `recordings`, `metrics`, `tradeoff`,
    `slices`, `mistakes`.
    """
    return _evaluate("eot evaluate", options, timelines=False)


def score_timelines(options: EotAllOptions) -> Outcome:
    """Do what `evaluate_points` does, and write each recording's `score-timeline.json`."""
    return _evaluate("eot all", options, timelines=True)


def smoke_test(options: EotSmokeOptions) -> Outcome:
    """Show that LiveKit's model runs here, without Ray. Its score is `summary["p_eot"]`."""
    from turnnat_ray.eot.detectors.livekit import witness

    summary = witness()
    if options.output_dir:
        storage.write_json(storage.join(options.output_dir, "smoke.json"), summary)
    score, binary = summary["p_eot"], summary["native_binary_sha256"]
    line = f"WITNESS p_eot={score} twice, from the binary {binary}"
    return Outcome(options.output_dir or "", summary=summary, display=[line])


def _spec(options: EotOptions, timelines: bool) -> StageSpec:
    specs = _detectors(options)
    whisper = _whisper(options, specs)

    def cost(load: InputLoad) -> Cost:
        per_point: float = costs.TIMES_PER_SCANNED_POINT if options.scans else 1
        per_point += options.asks_at_silence_ends + (
            1 if options.checks == "all" else CHECKED_SHARE
        )
        per_s = per_point / costs.SECONDS_PER_DECISION_POINT + (
            US_PER_S / GRID_US if timelines else 0
        )
        costs_s = {spec.name: spec.request_cost_s() for spec in specs}
        note = f"at one decision point per {costs.SECONDS_PER_DECISION_POINT} s"
        if unknown := [name for name, cost_s in costs_s.items() if cost_s is None]:
            note += f"; without the time of {', '.join(unknown)}"
        cpu_s = load.duration_s * per_s * sum(filter(None, costs_s.values()))
        own = Cost(load.read_again(len(specs)), cpu_s, note)
        return with_whisper(own, load, whisper) if whisper else own

    def figures(can_read: CanRead) -> PlannedFigures:
        inputs = filter(None, [options.manifest, options.points, options.scores])
        if options.has_window or not all(map(can_read, inputs)):
            others = {"thresholds", "detectors"} if options.scores else {"thresholds"}
            return _planned(options, specs, Thresholds(specs, [], options.threshold), others)
        recordings, _ = _inputs(options, timelines)
        judged = [*specs, *_logged(options, recordings, specs)]
        return _planned(options, judged, _checked(options, recordings, judged))

    return StageSpec(
        inputs=[options.manifest],
        read=lambda: likely_calls(read_recordings(options.manifest, options), options),
        output=options.output_dir,
        cache_dir=options.cache_dir,
        models=[*(model for spec in specs for model in spec.models()), *filter(None, [whisper])],
        cost=cost,
        figures=figures,
    )


def evaluate_spec(options: EotEvaluateOptions) -> StageSpec:
    """Declare `eot evaluate`."""
    return _spec(options, timelines=False)


def timelines_spec(options: EotAllOptions) -> StageSpec:
    """Declare `eot all`."""
    return _spec(options, timelines=True)


def smoke_spec(options: EotSmokeOptions) -> StageSpec:
    """Declare `eot smoke`."""
    return StageSpec(output=options.output_dir)
