"""`score`, `score-pair` and `evaluate`, which all score by the same rule."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Ints
from turnnat_ray.call import call_version
from turnnat_ray.commands import costs
from turnnat_ray.commands.costs import JUDGING_A_RECORDING_S
from turnnat_ray.commands.ending import (
    ENDING_FILES,
    Ending,
    conclude,
    conclude_without_calls,
    item_counts,
    limit_verdicts,
)
from turnnat_ray.commands.options.judging import (
    EvaluateOptions,
    ScoreOptions,
    ScorePairOptions,
    ScoringOptions,
)
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import (
    NO_MODEL_TIME,
    CanRead,
    Cost,
    InputLoad,
    LookedUp,
    StageSpec,
    default_folder,
    is_no_pipe,
    look_up_all,
    method_version,
    noting_download,
    vad_model,
    with_whisper,
)
from turnnat_ray.commands.reducing import ScoredRows, reduce_scores
from turnnat_ray.commands.sides import with_checked_sides
from turnnat_ray.commands.windows import likely_calls, timed_calls
from turnnat_ray.corpus.call_times import TIMES_TABLE, started_s
from turnnat_ray.corpus.duplex_bench import has_quiet_task
from turnnat_ray.corpus.manifest import audio_recording, named_recordings, read_pairs
from turnnat_ray.corpus.marks import Marks, read_marks, with_marks
from turnnat_ray.corpus.recording import (
    Entry,
    Pair,
    Recording,
    clips_of,
    column_names,
    make_pair,
    may_hold_words,
    own_clip,
)
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.corpus.transcripts import own_names
from turnnat_ray.engine.devices import POOLS, choose_device, decoding_map
from turnnat_ray.engine.parts import is_large, remove_all_parts, storage_notes
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.figures import ANY_NAME, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact_all
from turnnat_ray.io.tables import (
    Row,
    StoredTables,
    remove_table,
    table_files,
    table_path,
    table_writer,
)
from turnnat_ray.models.info import CPU_COSTS, ModelInfo
from turnnat_ray.models.loading import describe_model, expected_backbone
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import LANGUAGE_COLUMN, TRANSCRIPTION, Transcriber
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.excerpts import AudioExcerpts
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.page import Page
from turnnat_ray.report.pages.pairs import pairs_page
from turnnat_ray.report.pages.recordings import recordings_page
from turnnat_ray.report.picking import gap_counts
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.rows import DETAIL_TABLES, SAMPLES_TABLE
from turnnat_ray.scoring.settings import (
    OutputSettings,
    ScoreSettings,
    TimingSettings,
)
from turnnat_ray.scoring.tables import (
    SCORE_TABLES,
    SHOWN_COLUMNS,
    SHOWN_TABLE,
    TableLayout,
    shown_labels,
)
from turnnat_ray.scoring.worker import make_worker, require_audio, rules_of
from turnnat_ray.settings import plain_key
from turnnat_ray.summary.comparison import Grouping, require_reference
from turnnat_ray.summary.groups import Groups, cells_of, group_names
from turnnat_ray.summary.marks import MarksUsed
from turnnat_ray.summary.metrics import (
    METRIC_VERSIONS,
    METRICS_FILE,
    NormsUsed,
    RecordingMetrics,
    RunHeader,
    ScoringModel,
)
from turnnat_ray.summary.pairs import REPORT_ORDER
from turnnat_ray.summary.planned import (
    planned_figures,
    possible_speakers,
    stated_speakers,
    with_agent,
)
from turnnat_ray.summary.summarisers import (
    SUMMARY_TABLES,
    Metrics,
    PairSummariser,
    RecordingSummariser,
    Summariser,
    planned_pair_figures,
)
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.vad.settings import VadSettings

# Shards without quotes are kept apart, so that an earlier run's with quotes can be removed.
STEP, UNQUOTED_STEP = "score", "score-unquoted"


def _order_of_work(n_entries: int, times: pa.Table | None) -> Ints:
    """Order a large run's calls by day, so that new ones change only its tables' last parts."""
    if times is None or not is_large(n_entries):
        return np.arange(n_entries)
    return np.argsort(started_s(times) // timedelta(days=1).total_seconds(), kind="stable")


def _inputs(clip: Recording) -> list[str | None]:
    return [*call_version(clip), clip.columns.get(LANGUAGE_COLUMN)]


def score_entries(
    run: Run,
    found: LookedUp[Entry],
    model: ModelInfo,
    rules: Rules,
    transcriber: Transcriber | None,
    options: ScoringOptions,
) -> Results:
    """Return one `ITEM` row per entry that did not fail."""
    vad, timing = VadSettings.part_of(options), TimingSettings.part_of(options)
    require_audio(model, found.entries)
    device = choose_device(run, options) if model.sample_rate or transcriber else None
    pool = POOLS[device] if device else None
    if transcriber and pool:
        pool = replace(pool, environment=WORKER_ENVIRONMENT)
    decode = decoding_map(run, device or "cpu")
    worker = make_worker(options, model, rules, transcriber, device, run.cache_dir, decode)

    model_rate = CPU_COSTS[model.backbone] + (costs.WHISPER if transcriber else 0)
    model_rate = 0 if device == "cuda" else model_rate
    settings = vad, rules.settings, rules.limits, OutputSettings.part_of(options), rules.norms
    words = options.transcribe, options.quotes, transcriber and transcriber.model.version
    roles = timing.model_dump(exclude={"norms", "word_model"})
    method = method_version(
        model.version(), rules.word_model.sha256, roles, *settings, words, options.language
    )
    items = found.items(method, _inputs, model_rate)
    return run.map(STEP if options.quotes else UNQUOTED_STEP, items, worker, pool)


log = logging.getLogger(__name__)

FILES = [
    *table_files("segment_scores", "pair_scores", "metrics", *DETAIL_TABLES, *SUMMARY_TABLES),
    *(METRICS_FILE, HIGHLIGHTS_FILE, "inference_config.json", REPORT_FILE),
    *(*table_files(TIMES_TABLE), table_path("", SAMPLES_TABLE), *ENDING_FILES),
]


def _write_config(run: Run, model: ScoringModel, options: ScoringOptions) -> None:
    config = model.to_json()
    for part in (ScoreSettings, TimingSettings, FaultLimits, VadSettings):
        config |= part.part_of(options).model_dump()
    config |= {"models": run.record.models, "packages": run.record.packages}
    storage.write_json(run.path("inference_config.json"), config)


def _layout(entries: Sequence[Entry], options: ScoringOptions, single: bool) -> TableLayout:
    clips, left_out = [*map(own_clip, entries)], list[str]()
    if not options.quotes:
        left_out = may_hold_words(
            clips, [getattr(options, n, None) for n in ("group_by", "pair_by")]
        )
    carried = [name for name in column_names(clips) if plain_key(name) not in left_out]
    has_pairs, group_by = isinstance(entries[0], Pair), getattr(options, "group_by", None)
    return TableLayout(OutputSettings.part_of(options), single, has_pairs, carried, group_by)


def _read_shown(
    entries: Sequence[Entry], scored: ScoredRows, layout: TableLayout, positions: Sequence[int]
) -> dict[int, Row]:
    items = scored.read(SHOWN_COLUMNS, positions)
    return {n: shown_labels(entries[n], layout.group_by) | row for n, row in items.items()}


def _write_times(run: Run, times: pa.Table | None, with_csv: bool) -> list[str]:
    """Write the table `call_times` if there is one, and return its name if so."""
    remove_table(run.folder, TIMES_TABLE)
    if times is None:
        return []
    csv_name = TIMES_TABLE if with_csv or not is_large(len(times)) else None
    with table_writer(run.folder, TIMES_TABLE, times.schema, csv_name=csv_name) as append:
        append(times)
    return [TIMES_TABLE]


def _marks_used(marks: Marks, recordings: Sequence[Recording], scored: ScoredRows) -> MarksUsed:
    items = scored.read(["marks"], [n for n, one in enumerate(recordings) if one.reading.marks])
    return MarksUsed.of(marks, ((recordings[n], row["marks"]) for n, row in items.items()))


def _score(
    command: str,
    entries: Sequence[Entry],
    manifest: str | None,
    output_dir: str,
    options: ScoringOptions,
    summariser_of: Callable[[Any], Summariser[Metrics]],
    make_page: Callable[[Metrics, Highlights, str | None], Page],
) -> Outcome:
    """Score a manifest's entries, or without a manifest a single one in this process.

    `summariser_of` takes the entries, and raises for options that do not fit them.
    """
    summariser = None if options.has_window else summariser_of(entries)
    model, rules, single = describe_model(options), rules_of(options), manifest is None
    if model.global_step is not None:
        output_dir = storage.join(output_dir, f"step_{model.global_step:08d}")
    about_model = ScoringModel.of(model, options)
    about_norms = NormsUsed.of(rules.norms, options.norms)
    marks_file = storage.absolute(file) if (file := getattr(options, "marks", None)) else ""
    marks = read_marks(marks_file) if marks_file else {}
    models = vad_model() | {"fvad": asdict(model), "norms": about_norms.to_json()}
    models["words"] = rules.word_model.describe()
    transcriber = Transcriber.of(options.whisper) if options.whisper else None
    models |= transcriber.describe() if transcriber else {}

    with Run(command, output_dir, options, models, FILES, in_process=single) as run:
        if marks_file:
            run.record.settings["marks"] = marks_file  # A later report may be made from elsewhere.
        if not options.quotes:
            if run.discard(STEP):
                remove_table(run.folder, SHOWN_TABLE)
            AudioExcerpts(run.folder).remove_unused()
        found: LookedUp[Any] = look_up_all(run, entries)
        times, n_waiting, settled = None, 0, options
        notes: Sequence[str] = ()
        if isinstance(options, ScoreOptions) and not single:
            found, times, n_waiting, notes = timed_calls(run, found, options)
        if not (entries := found.entries):
            remove_all_parts(run, SCORE_TABLES)
            remove_table(run.folder, SHOWN_TABLE)
            return conclude_without_calls(run, notes, options.fail_if, n_waiting)
        summariser = summariser or summariser_of(entries)
        with noting_download():
            if isinstance(options, ScoreOptions):
                found, settled = with_checked_sides(run, found, options)
            if marks:
                found = replace(found, entries=[with_marks(one, marks) for one in found.entries])
            order = _order_of_work(len(entries), times)
            results = score_entries(
                run, found.take(order.tolist()), model, rules, transcriber, settled
            )
        if single and not len(results):
            raise InputError(run.failures["reason"][0].as_py())
        if transcriber and options.quotes:
            kept = run.cache_dir, TRANSCRIPTION.name
            log.info("Whisper's words stay in %s until you delete it", storage.join(*kept))
        scored, layout = ScoredRows(results, order), _layout(entries, options, single)
        picker = reduce_scores(run, entries, scored, layout, summariser, options.csv)
        header = RunHeader(
            **dict(about_model),
            manifest=manifest,
            norms=about_norms,
            editions=METRIC_VERSIONS,
            limits=FaultLimits(**rules.limits.model_dump()),  # Defaults must be stored too.
        )
        cost_s = layout.has_pairs * costs.BOOTSTRAPPING_A_PAIR_S * len(entries)
        summary = summariser.summary(header, run.tasks(cost_s * is_large(len(entries))).map)
        if marks_file and isinstance(summary.metrics, RecordingMetrics):
            summary.metrics.marks = _marks_used(marks, found.entries, scored)
        times_table = _write_times(run, times, options.csv)
        tables = StoredTables(run.folder, *layout.tables, *summary.tables, *times_table)
        summary.write(run.folder, tables if single else None)
        highlights = picker.highlights(
            entries,
            partial(_read_shown, entries, scored, layout),
            options.quotes,
            gap_counts(summariser.groups, rules.norms),
            summary.trends,
        )
        highlights.write(run.path(HIGHLIGHTS_FILE))
        _write_config(run, about_model, options)
        ending = Ending(
            make_page(summary.metrics, highlights, redact_all(manifest)),
            # With only untrusted recordings, a limit that fails says more than "nothing usable".
            summary.n_scored or (picker.n_untrusted if options.fail_if else 0),
            tables,
            summary.metrics,
            summary.figures,
            item_counts(len(entries), len(results), n_waiting),
            [*notes, *storage_notes(len(entries), options.csv)],
        )
        return conclude(run, ending, limit_verdicts(options.fail_if, summary.figures), options)


def _model_cost(options: ModelSettings, load: InputLoad) -> Cost:
    if (backbone := expected_backbone(options)) is None:
        return Cost(load.read_again(), 0, NO_MODEL_TIME)
    cpu_s = load.duration_s * CPU_COSTS[backbone] + load.n_recordings * JUDGING_A_RECORDING_S
    if backbone == "timing":
        return Cost(load, cpu_s)
    return Cost(load.read_again(), cpu_s, "with the model on CPUs")


def scoring_cost(options: ScoringOptions, load: InputLoad) -> Cost:
    """Return the cost of running the models that the options name."""
    cost = _model_cost(options, load)
    return with_whisper(cost, load, options.whisper) if options.whisper else cost


def scoring_models(options: ScoringOptions) -> list[MimiSettings | WhisperSettings]:
    """Return the models that the options name."""
    return [options, options.whisper] if options.whisper else [options]


def _spec(
    options: ScoringOptions, inputs: Sequence[str], read: Callable[[], Sequence[Entry]], output: str
) -> StageSpec:
    return StageSpec(
        inputs=inputs,
        read=lambda: [clip for entry in read() for clip in clips_of(entry)],
        output=output,
        cache_dir=options.cache_dir,
        models=scoring_models(options),
        cost=partial(scoring_cost, options),
    )


def _planned_recordings(
    options: ScoreOptions, recordings: Sequence[Recording] | None, can_read: CanRead
) -> PlannedFigures:
    """Return the figures that `score` will have. Without `recordings`, any name may turn up."""
    plan = partial(planned_figures, reference=options.reference_group)
    if recordings is None:
        return plan([ANY_NAME, ANY_NAME] if options.group_by else [], {AGENT, ANY_NAME})
    groups = sorted(set(group_names(recordings, options.group_by))) if options.group_by else []
    stated, users = stated_speakers(recordings, options.agent)
    # Most limits need no more than the stated names, and then no file is opened.
    if not (planned := plan(groups, with_agent(stated, options.agent), users)).lacking(
        options.fail_if
    ):
        return planned
    in_files = [own_names(one, can_read) for one in costs.sample_of(recordings)]
    are_all_seen = len(in_files) == len(recordings)
    return plan(groups, possible_speakers(stated, in_files, are_all_seen, options.agent), users)


def _planned_pairs(pairs: Sequence[Pair] | None, group_by: str | None = None) -> PlannedFigures:
    groups = set(group_names([one.edited for one in pairs], group_by)) if pairs and group_by else ()
    return planned_pair_figures({one.edit_type for one in pairs} if pairs else [ANY_NAME], groups)


def score_spec(options: ScoreOptions) -> StageSpec:
    """Declare `score`."""
    folder = options.output_dir or default_folder(options.location)
    read = partial(named_recordings, options, options.segment_id)

    def figures(can_read: CanRead) -> PlannedFigures:
        are_known = all(map(can_read, options.locations)) and not options.has_window
        recordings = read() if are_known else None
        if recordings and options.group_by:
            groups = Groups.of_recordings(recordings, options.group_by, None)
            require_reference(groups, options.reference_group)
        if recordings and options.pair_by:
            cells_of(recordings, options.pair_by, "--pair-by")
        return _planned_recordings(options, recordings, can_read)

    return replace(
        _spec(options, options.locations, lambda: likely_calls(read(), options), folder),
        figures=figures,
    )


def _grouping(options: ScoreOptions, recordings: Sequence[Recording]) -> Grouping:
    if not options.group_by:
        return Grouping()
    grouping = Grouping(
        group_by=options.group_by, pair_by=options.pair_by, reference_group=options.reference_group
    )
    if not options.reference_group and has_quiet_task(recordings):
        grouping.unranked_reason = (
            "the column task names one in which a model should stay quiet, and these scores would "
            "count that against it; `turnnat duplex-bench` ranks by task"
        )
    return grouping


def score_recordings(options: ScoreOptions) -> Outcome:
    """Score one recording, or a manifest of them.

    Tables: `segment_scores`, `speaker_scores`, `faults`, `turns`, `events`, `units`, `metrics`,
    `dialogue_stats`, `fto_histogram`, for a manifest `call_times`, and with `group_by` also
    `groups` and `differences`.
    `summary["figures"]` has every figure that a limit can test.

        scored = score_recordings(ScoreOptions(audio="call.wav", speakers="caller,agent"))
        scored.summary["figures"]["agent.gap_p90_s"]
    """

    def summariser_of(chosen: Sequence[Recording]) -> RecordingSummariser:
        summariser = RecordingSummariser(chosen, options.agent, _grouping(options, chosen))
        if options.fail_if:
            _planned_recordings(options, chosen, is_no_pipe).require(options.fail_if)
        return summariser

    recordings = named_recordings(options, options.segment_id)
    if options.has_window:  # A mistake must show even in an hour without calls.
        _planned_recordings(options, None, is_no_pipe).require(options.fail_if, warns=False)
        if recordings and options.group_by:
            cells_of(recordings, options.group_by, "--group-by")
    return _score(
        "score",
        recordings,
        options.timing if recordings[1:] and options.timing else options.manifest,
        options.output_dir or default_folder(options.location),
        options,
        summariser_of,
        recordings_page,
    )


def _one_pair(options: ScorePairOptions) -> list[Pair]:
    pair_id = options.pair_id or storage.stem(options.perturbed_audio)
    edited = audio_recording(pair_id, options.perturbed_audio, options)
    natural = audio_recording(pair_id, options.natural_audio, options)
    return [make_pair(edited, natural.source, options.perturbation_type)]


def score_pair_spec(options: ScorePairOptions) -> StageSpec:
    """Declare `score-pair`."""
    inputs = [options.natural_audio, options.perturbed_audio]
    folder = options.output_dir or default_folder(options.perturbed_audio)
    spec = _spec(options, inputs, partial(_one_pair, options), folder)
    return replace(spec, figures=lambda _: _planned_pairs(_one_pair(options)))


def score_pair(options: ScorePairOptions) -> Outcome:
    """Score one pair. Tables: `pair_scores`, and those of `score_recordings`."""
    pairs = _one_pair(options)
    folder = options.output_dir or default_folder(options.perturbed_audio)
    if options.fail_if:
        _planned_pairs(pairs).require(options.fail_if)
    return _score(
        "score-pair",
        pairs,
        None,
        folder,
        options,
        partial(PairSummariser, group_by=None),
        pairs_page,
    )


def evaluate_spec(options: EvaluateOptions) -> StageSpec:
    """Declare `evaluate`."""
    read = partial(read_pairs, options.manifest, options)

    def figures(can_read: CanRead) -> PlannedFigures:
        return _planned_pairs(read() if can_read(options.manifest) else None, options.group_by)

    return replace(_spec(options, [options.manifest], read, options.output_dir), figures=figures)


def evaluate_pairs(options: EvaluateOptions) -> Outcome:
    """Score a manifest of pairs, and say how well each score tells their clips apart.

    Tables: `pair_scores`, and those of `score_recordings`. The pair metrics are in
    `summary["overall"]` and `summary["by_type"]`.
    """
    pairs = read_pairs(options.manifest, options)
    if options.fail_if:
        _planned_pairs(pairs, options.group_by).require(options.fail_if)
    return evaluate(pairs, options)


def evaluate(pairs: Sequence[Pair], options: EvaluateOptions) -> Outcome:
    """Score the pairs that were read from the options' manifest."""
    if others := {pair.edit_type for pair in pairs} - set(REPORT_ORDER):
        log.warning(
            "Types outside TurnNat's five get rows of their own: %s", ", ".join(sorted(others))
        )
    return _score(
        "evaluate",
        pairs,
        options.manifest,
        options.output_dir,
        options,
        partial(PairSummariser, group_by=options.group_by),
        pairs_page,
    )
