"""`score`, `score-pair` and `evaluate`, which all score by the same rule."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from turnnat_ray.commands import costs
from turnnat_ray.commands.costs import JUDGING_A_RECORDING_S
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
    with_whisper,
)
from turnnat_ray.commands.scoring_run import scoring_run
from turnnat_ray.commands.windows import likely_calls
from turnnat_ray.corpus.duplex_bench import has_quiet_task
from turnnat_ray.corpus.manifest import audio_recording, named_recordings, read_pairs
from turnnat_ray.corpus.recording import (
    Entry,
    Pair,
    Recording,
    clips_of,
    make_pair,
)
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.corpus.transcripts import own_names
from turnnat_ray.figures import ANY_NAME, PlannedFigures
from turnnat_ray.io import storage
from turnnat_ray.models.info import CPU_COSTS
from turnnat_ray.models.loading import expected_backbone
from turnnat_ray.models.settings import MimiSettings, ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.report.pages.pairs import pairs_page
from turnnat_ray.report.pages.recordings import recordings_page
from turnnat_ray.summary.comparison import Grouping, require_reference
from turnnat_ray.summary.groups import Groups, cells_of, group_names
from turnnat_ray.summary.pairs import REPORT_ORDER
from turnnat_ray.summary.planned import (
    planned_figures,
    possible_speakers,
    stated_speakers,
    with_agent,
)
from turnnat_ray.summary.summarisers import (
    PairSummariser,
    RecordingSummariser,
    planned_pair_figures,
)

log = logging.getLogger(__name__)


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
    return scoring_run(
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
    return scoring_run(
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
    return scoring_run(
        "evaluate",
        pairs,
        options.manifest,
        options.output_dir,
        options,
        partial(PairSummariser, group_by=options.group_by),
        pairs_page,
    )
