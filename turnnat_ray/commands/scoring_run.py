"""One scoring run, from its entries to its tables, its figures and its report."""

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
from turnnat_ray.commands.ending import (
    ENDING_FILES,
    Ending,
    conclude,
    conclude_without_calls,
    item_counts,
    limit_verdicts,
)
from turnnat_ray.commands.options.judging import (
    ScoreOptions,
    ScoringOptions,
)
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.commands.planning import (
    LookedUp,
    look_up_all,
    method_version,
    noting_download,
    vad_model,
)
from turnnat_ray.commands.reducing import ScoredRows, reduce_scores
from turnnat_ray.commands.sides import with_checked_sides
from turnnat_ray.commands.windows import timed_calls
from turnnat_ray.corpus.call_times import TIMES_TABLE, started_s
from turnnat_ray.corpus.marks import Marks, read_marks, with_marks
from turnnat_ray.corpus.recording import (
    Entry,
    Pair,
    Recording,
    column_names,
    may_hold_words,
    own_clip,
)
from turnnat_ray.engine.devices import POOLS, choose_device, decoding_map
from turnnat_ray.engine.parts import is_large, remove_all_parts, storage_notes
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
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
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.transcriber import LANGUAGE_COLUMN, TRANSCRIPTION, Transcriber
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.excerpts import AudioExcerpts
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.page import Page
from turnnat_ray.report.picking import gap_counts
from turnnat_ray.report.sheets import fault_sheet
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
from turnnat_ray.summary.marks import MarksUsed
from turnnat_ray.summary.metrics import (
    METRIC_VERSIONS,
    METRICS_FILE,
    NormsUsed,
    RecordingMetrics,
    RunHeader,
    ScoringModel,
)
from turnnat_ray.summary.summarisers import (
    SUMMARY_TABLES,
    Metrics,
    Summariser,
)
from turnnat_ray.timing.floor.chances import FaultLimits
from turnnat_ray.vad.settings import VadSettings

log = logging.getLogger(__name__)

# Shards without quotes are kept apart, so that an earlier run's with quotes can be removed.
STEP, UNQUOTED_STEP = "score", "score-unquoted"
FILES = [
    *table_files("segment_scores", "pair_scores", "metrics", *DETAIL_TABLES, *SUMMARY_TABLES),
    *(METRICS_FILE, HIGHLIGHTS_FILE, "inference_config.json", REPORT_FILE),
    *(*table_files(TIMES_TABLE), table_path("", SAMPLES_TABLE), *ENDING_FILES),
]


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


def scoring_run(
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
            None if layout.has_pairs else fault_sheet(run.folder, run.record.settings),
        )
        return conclude(run, ending, limit_verdicts(options.fail_if, summary.figures), options)
