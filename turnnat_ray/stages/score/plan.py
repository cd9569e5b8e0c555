"""The scoring stage. Every entry point scores by the same rule."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from turnnat_ray.corpus.carried_columns import may_hold_words
from turnnat_ray.corpus.duplex_bench import has_quiet_task
from turnnat_ray.corpus.manifest import audio_recording, named_recordings, read_pairs
from turnnat_ray.corpus.recording import Entry, Pair, Recording, clips_of, make_pair
from turnnat_ray.engine.record import VERDICT_FILE
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import StoredTables, table_files
from turnnat_ray.models.info import CPU_COSTS
from turnnat_ray.models.loading import describe_model, expected_backbone
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import TRANSCRIPTION, Transcriber
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.page import name_of
from turnnat_ray.report.html.scored_run import pairs_page, recordings_page
from turnnat_ray.report.html.writing import REPORT_FILE, MakePage
from turnnat_ray.report.picking import HighlightPicker
from turnnat_ray.report.terminal.scores import pairs_display, recordings_display
from turnnat_ray.report.views import Printed
from turnnat_ray.scoring.grouping import Grouping, require_reference
from turnnat_ray.scoring.groups import Groups, cells_of, group_names
from turnnat_ray.scoring.metrics_file import (
    EDITIONS,
    METRICS_FILE,
    NormsUsed,
    RunHeader,
    ScoringModel,
)
from turnnat_ray.scoring.pair_metrics import REPORT_ORDER
from turnnat_ray.scoring.rows import DETAIL_TABLES, ITEM, SAMPLES_FILE
from turnnat_ray.scoring.settings import ScoreSettings, TimingSettings
from turnnat_ray.scoring.summary import (
    SUMMARY_TABLES,
    Metrics,
    PairSummariser,
    RecordingSummariser,
    Summariser,
)
from turnnat_ray.scoring.tables import ScoredBatch, TableLayout, write_score_tables
from turnnat_ray.stages.costs import JUDGING_A_RECORDING_S
from turnnat_ray.stages.needs import (
    NO_MODEL_TIME,
    CanRead,
    Cost,
    Load,
    Needs,
    is_no_pipe,
    with_whisper,
)
from turnnat_ray.stages.outcome import Outcome, apply_limits, outcome_of
from turnnat_ray.stages.planning import default_folder, vad_model
from turnnat_ray.stages.reporting import with_report, write_summary
from turnnat_ray.stages.score.options import (
    EvaluateOptions,
    ScoreOptions,
    ScorePairOptions,
    ScoringOptions,
)
from turnnat_ray.stages.score.steps import rules_of, score_entries
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.vad.settings import VadSettings

if TYPE_CHECKING:
    from turnnat_ray.stages.figures.forms import Names

log = logging.getLogger(__name__)

FILES = [
    *table_files("segment_scores", "pair_scores", "metrics", *DETAIL_TABLES, *SUMMARY_TABLES),
    *(METRICS_FILE, HIGHLIGHTS_FILE, "inference_config.json", REPORT_FILE),
    *(SAMPLES_FILE, VERDICT_FILE),
]


def _write_config(run: Run, model: ScoringModel, options: ScoringOptions) -> None:
    config = model.to_json()
    for part in (ScoreSettings, TimingSettings, FaultLimits, VadSettings):
        config |= part.part_of(options).model_dump()
    config |= {"models": run.record.models, "packages": run.record.packages}
    storage.write_json(run.path("inference_config.json"), config)


def _score(
    command: str,
    entries: Sequence[Entry],
    manifest: str | None,
    output_dir: str,
    options: ScoringOptions,
    summariser: Summariser[Metrics],
    display: Callable[[Metrics, Highlights], Iterable[Printed]],
    make_page: MakePage,
) -> Outcome:
    """Score a manifest's entries, or without a manifest a single one in this process."""
    model, rules, single = describe_model(options), rules_of(options), manifest is None
    if model.global_step is not None:
        output_dir = storage.join(output_dir, f"step_{model.global_step:08d}")
    about_model = ScoringModel.of(model, options)
    about_norms = NormsUsed.of(rules.norms, options.norms)
    models = vad_model() | {"fvad": asdict(model), "norms": about_norms.to_json()}
    models["words"] = rules.word_model.describe()
    transcriber = Transcriber.of(options.whisper) if options.whisper else None
    models |= transcriber.describe() if transcriber else {}
    picker = HighlightPicker(entries, summariser.labels, summariser.group_by, options.quotes)

    def on_batch(batch: ScoredBatch) -> None:
        summariser.add(batch)
        picker.add(batch)

    with Run(command, output_dir, options, models, FILES, in_process=single) as run:
        results = score_entries(run, entries, model, rules, transcriber, options)
        if single and not len(results):
            raise InputError(run.failures["reason"][0].as_py())
        needed = summariser.group_by, getattr(options, "pair_by", None)
        clips = [clips_of(entry)[-1] for entry in entries]
        layout = TableLayout(
            options, single, () if options.quotes else may_hold_words(clips, needed)
        )
        if transcriber and options.quotes:
            kept = run.cache_dir, TRANSCRIPTION.name
            log.info("Whisper's words stay in %s until you delete it", storage.join(*kept))
        names = write_score_tables(
            run.folder, entries, results.batches(ITEM.names), layout, on_batch
        )
        header = RunHeader(
            **dict(about_model), manifest=manifest, norms=about_norms, editions=EDITIONS
        )
        summary = summariser.summary(run.folder, header)
        tables = StoredTables(run.folder, *names, *summary.tables)
        summary.write(run.folder, tables if single else None)
        highlights = picker.highlights(summariser.groups, rules.norms)
        highlights.write(run.path(HIGHLIGHTS_FILE))
        _write_config(run, about_model, options)
        run.finish()

        metrics = summary.metrics
        # With only untrusted recordings, a limit that fails says more than "nothing usable".
        n_usable = summary.n_scored or (picker.n_untrusted if options.fail_if else 0)
        outcome = outcome_of(run, n_usable, tables, metrics.to_json(), display(metrics, highlights))
        name = name_of(manifest) if manifest else entries[0].id
        outcome = write_summary(
            apply_limits(outcome, options, metrics.figures, summariser.sides_of(metrics)),
            f"Turn-taking in {name}",
        )
        return with_report(outcome, run, make_page, options)


def _model_cost(options: ModelSettings, load: Load) -> Cost:
    if (backbone := expected_backbone(options)) is None:
        return Cost(load.read_again(), 0, NO_MODEL_TIME)
    cpu_s = load.duration_s * CPU_COSTS[backbone] + load.n_recordings * JUDGING_A_RECORDING_S
    if backbone == "timing":
        return Cost(load, cpu_s)
    return Cost(load.read_again(), cpu_s, "with the model on CPUs")


def scoring_cost(options: ScoringOptions, load: Load) -> Cost:
    """Return the cost of running the models that the options name."""
    cost = _model_cost(options, load)
    return with_whisper(cost, load, options.whisper) if options.whisper else cost


def scoring_models(options: ScoringOptions) -> list[MimiSettings | WhisperSettings]:
    """Return the models that the options name."""
    return [options, options.whisper] if options.whisper else [options]


def _needs(
    options: ScoringOptions, inputs: Sequence[str], read: Callable[[], Sequence[Entry]], output: str
) -> Needs:
    return Needs(
        inputs=inputs,
        read=lambda: [clip for entry in read() for clip in clips_of(entry)],
        output=output,
        cache_dir=options.cache_dir,
        models=scoring_models(options),
        cost=partial(scoring_cost, options),
    )


def _recording_names(
    options: ScoreOptions, recordings: Sequence[Recording] | None, can_read: CanRead
) -> "Names":
    from turnnat_ray.stages.score.names import recording_names

    return recording_names(options, recordings, can_read)


def _pair_names(pairs: Sequence[Pair] | None, group_by: str | None = None) -> "Names":
    from turnnat_ray.stages.score.names import pair_names

    groups = group_names([one.edited for one in pairs], group_by) if pairs and group_by else ()
    return pair_names({one.edit_type for one in pairs} if pairs else None, groups)


def score_needs(options: ScoreOptions) -> Needs:
    """Declare `score`."""
    folder = options.output_dir or default_folder(options.location)
    read = partial(named_recordings, options, options.segment_id)

    def names(can_read: CanRead) -> "Names":
        recordings = read() if all(map(can_read, options.locations)) else None
        if recordings and options.group_by:
            groups = Groups.of_recordings(recordings, options.group_by, None)
            require_reference(groups, options.reference_group)
        if recordings and options.pair_by:
            cells_of(recordings, options.pair_by, "--pair-by")
        return _recording_names(options, recordings, can_read)

    return replace(_needs(options, options.locations, read, folder), names=names)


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
    `dialogue_stats`, `fto_histogram`, and with `group_by` also `groups` and `differences`.
    `summary["figures"]` has every figure that a limit can test.

        scored = score_recordings(ScoreOptions(audio="call.wav", speakers="caller,agent"))
        scored.summary["figures"]["agent.gap_p90_s"]
    """
    recordings = named_recordings(options, options.segment_id)
    summariser = RecordingSummariser(recordings, options, _grouping(options, recordings))
    if options.fail_if:
        _recording_names(options, recordings, is_no_pipe).require(options.fail_if)
    return _score(
        "score",
        recordings,
        options.timing if recordings[1:] and options.timing else options.manifest,
        options.output_dir or default_folder(options.location),
        options,
        summariser,
        recordings_display,
        recordings_page,
    )


def _one_pair(options: ScorePairOptions) -> list[Pair]:
    pair_id = options.pair_id or storage.stem(options.perturbed_audio)
    edited = audio_recording(pair_id, options.perturbed_audio, options)
    natural = audio_recording(pair_id, options.natural_audio, options)
    return [make_pair(edited, natural.source, options.perturbation_type)]


def score_pair_needs(options: ScorePairOptions) -> Needs:
    """Declare `score-pair`."""
    inputs = [options.natural_audio, options.perturbed_audio]
    folder = options.output_dir or default_folder(options.perturbed_audio)
    needs = _needs(options, inputs, partial(_one_pair, options), folder)
    return replace(needs, names=lambda _: _pair_names(_one_pair(options)))


def score_pair(options: ScorePairOptions) -> Outcome:
    """Score one pair. Tables: `pair_scores`, and those of `score_recordings`."""
    pairs = _one_pair(options)
    folder = options.output_dir or default_folder(options.perturbed_audio)
    summariser = PairSummariser(pairs, None)
    if options.fail_if:
        _pair_names(pairs).require(options.fail_if)
    return _score("score-pair", pairs, None, folder, options, summariser, pairs_display, pairs_page)


def evaluate_needs(options: EvaluateOptions) -> Needs:
    """Declare `evaluate`."""
    read = partial(read_pairs, options.manifest, options)

    def names(can_read: CanRead) -> "Names":
        return _pair_names(read() if can_read(options.manifest) else None, options.group_by)

    return replace(_needs(options, [options.manifest], read, options.output_dir), names=names)


def evaluate_pairs(options: EvaluateOptions) -> Outcome:
    """Score a manifest of pairs, and say how well each score tells their clips apart.

    Tables: `pair_scores`, and those of `score_recordings`. The pair metrics are in
    `summary["overall"]` and `summary["by_type"]`.
    """
    pairs = read_pairs(options.manifest, options)
    if options.fail_if:
        _pair_names(pairs, options.group_by).require(options.fail_if)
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
        PairSummariser(pairs, options.group_by),
        pairs_display,
        pairs_page,
    )
