"""`score`, `score-pair` and `evaluate`, which all score by the same rule."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial

from turnnat_ray.call import call_version
from turnnat_ray.commands import costs
from turnnat_ray.commands.costs import JUDGING_A_RECORDING_S
from turnnat_ray.commands.ending import conclude, limit_verdicts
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
    StageSpec,
    default_folder,
    is_no_pipe,
    method_version,
    noting_download,
    vad_model,
    with_whisper,
)
from turnnat_ray.commands.sides import with_checked_sides
from turnnat_ray.corpus.duplex_bench import has_quiet_task
from turnnat_ray.corpus.manifest import audio_recording, item_id, named_recordings, read_pairs
from turnnat_ray.corpus.recording import Entry, Pair, Recording, clips_of, make_pair, may_hold_words
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.corpus.transcripts import change_mark, own_names
from turnnat_ray.engine.devices import POOLS, choose_device, decoding_map
from turnnat_ray.engine.record import VERDICT_FILE
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.figures import ANY_NAME, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.io.redaction import redact_all
from turnnat_ray.io.tables import StoredTables, table_files
from turnnat_ray.models.info import CPU_COSTS, ModelInfo
from turnnat_ray.models.loading import describe_model, expected_backbone
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import TRANSCRIPTION, Transcriber, stated_language
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights
from turnnat_ray.report.html.excerpts import AudioExcerpts
from turnnat_ray.report.html.rendering import REPORT_FILE
from turnnat_ray.report.page import Page
from turnnat_ray.report.pages.pairs import pairs_page
from turnnat_ray.report.pages.recordings import recordings_page
from turnnat_ray.report.picking import HighlightPicker
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.rows import DETAIL_TABLES, ITEM, SAMPLES_FILE
from turnnat_ray.scoring.settings import (
    OutputSettings,
    ScoreSettings,
    TimingSettings,
)
from turnnat_ray.scoring.tables import ScoredBatch, TableLayout, write_score_tables
from turnnat_ray.scoring.worker import make_worker, require_audio, rules_of
from turnnat_ray.summary.comparison import Grouping, require_reference
from turnnat_ray.summary.groups import Groups, cells_of, group_names
from turnnat_ray.summary.metrics import (
    METRIC_VERSIONS,
    METRICS_FILE,
    NormsUsed,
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
from turnnat_ray.work import Item

# Shards without quotes are kept apart, so that an earlier run's with quotes can be removed.
STEP, UNQUOTED_STEP = "score", "score-unquoted"


def score_entries(
    run: Run,
    entries: Sequence[Entry],
    model: ModelInfo,
    rules: Rules,
    transcriber: Transcriber | None,
    options: ScoringOptions,
) -> Results:
    """Return one `ITEM` row per entry that did not fail."""
    vad, timing = VadSettings.part_of(options), TimingSettings.part_of(options)
    require_audio(model, entries)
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
    method = method_version(model.version(), rules.word_model.sha256, roles, *settings, words)
    items = []
    for entry in entries:
        clips = clips_of(entry)
        inputs = [
            (
                clip.id,
                clip.version(),
                call_version(clip),
                stated_language(clip, options.language),
            )
            for clip in clips
        ]
        cost_s = sum(costs.recording_cost_s(clip, model_rate) for clip in clips)
        fingerprint = storage.fingerprint(method, inputs)
        items.append(Item(item_id(entry), fingerprint, cost_s, entry, change_mark(*clips)))
    if not options.quotes:
        run.discard(STEP)
        AudioExcerpts(run.folder).remove_unused()
    return run.map(STEP if options.quotes else UNQUOTED_STEP, items, worker, pool)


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
    make_page: Callable[[Metrics, Highlights, str | None], Page],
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
        with noting_download():
            checked, settled = with_checked_sides(run, entries, options)
            results = score_entries(run, checked, model, rules, transcriber, settled)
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
            **dict(about_model), manifest=manifest, norms=about_norms, editions=METRIC_VERSIONS
        )
        summary = summariser.summary(run.folder, header)
        tables = StoredTables(run.folder, *names, *summary.tables)
        summary.write(run.folder, tables if single else None)
        highlights = picker.highlights(summariser.groups, rules.norms)
        highlights.write(run.path(HIGHLIGHTS_FILE))
        _write_config(run, about_model, options)

        page = make_page(summary.metrics, highlights, redact_all(manifest))
        # With only untrusted recordings, a limit that fails says more than "nothing usable".
        n_usable = summary.n_scored or (picker.n_untrusted if options.fail_if else 0)
        verdicts = limit_verdicts(options.fail_if, summary.figures)
        return conclude(run, page, n_usable, tables, summary.metrics, verdicts, options)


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
        recordings = read() if all(map(can_read, options.locations)) else None
        if recordings and options.group_by:
            groups = Groups.of_recordings(recordings, options.group_by, None)
            require_reference(groups, options.reference_group)
        if recordings and options.pair_by:
            cells_of(recordings, options.pair_by, "--pair-by")
        return _planned_recordings(options, recordings, can_read)

    return replace(_spec(options, options.locations, read, folder), figures=figures)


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
    summariser = RecordingSummariser(recordings, options.agent, _grouping(options, recordings))
    if options.fail_if:
        _planned_recordings(options, recordings, is_no_pipe).require(options.fail_if)
    return _score(
        "score",
        recordings,
        options.timing if recordings[1:] and options.timing else options.manifest,
        options.output_dir or default_folder(options.location),
        options,
        summariser,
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
    summariser = PairSummariser(pairs, None)
    if options.fail_if:
        _planned_pairs(pairs).require(options.fail_if)
    return _score("score-pair", pairs, None, folder, options, summariser, pairs_page)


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
        PairSummariser(pairs, options.group_by),
        pairs_page,
    )
