"""The scoring stage. Every entry point scores by the same rule."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import audio_recording, read_pairs, read_recordings
from turnnat_ray.corpus.recording import Pair, Recording, TimingSource, make_pair
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import describe_model
from turnnat_ray.scoring.metrics import REPORT_ORDER
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.stages.items import vad_model
from turnnat_ray.stages.limits import apply_limits
from turnnat_ray.stages.options.score import (
    EvaluateOptions,
    OutputSettings,
    ScoreOptions,
    ScorePairOptions,
    ScoringOptions,
    TimingSettings,
)
from turnnat_ray.stages.outcome import Outcome, conclude
from turnnat_ray.stages.report import with_report
from turnnat_ray.stages.score_display import score_display
from turnnat_ray.stages.score_rows import DETAIL_TABLES, RowMaker
from turnnat_ray.stages.score_summary import (
    COMPARISON_TABLES,
    PairReducer,
    RecordingReducer,
    Reducer,
)
from turnnat_ray.stages.score_tables import Layout, remove_table, write_score_tables
from turnnat_ray.stages.score_worker import score_entries
from turnnat_ray.tables import StoredTables, table_files, write_table
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.norms import BUILT_IN_NORMS, read_norms
from turnnat_ray.vad.settings import VadSettings

log = logging.getLogger(__name__)

FILES = [
    *table_files("segment_scores", "pair_scores", "metrics", *DETAIL_TABLES, *COMPARISON_TABLES),
    *("metrics.json", "highlights.json", "inference_config.json", "report.html"),
]


def _about_model(model: ModelInfo, settings: ScoreSettings) -> dict[str, Any]:
    categorical = model.scheme == "shared-binary"
    return {
        "metric": "future_vad_naturalness_5types",
        "score_backend": model.backend,
        "model_id": model.name,
        "checkpoint": model.checkpoint,
        "objective_type": "categorical256" if categorical else "bernoulli8",
        "fvad_target_scheme": model.scheme,
        "frame_nll_reduction": "categorical_ce"
        if categorical
        else f"bernoulli_{settings.head_reduction}",
        "epoch": model.epoch,
        "global_step": model.global_step or 0,
        "model_frame_hz": model.frame_hz,
        "label_frame_hz": float(FRAME_HZ),
    }


def _score(
    command: str,
    entries: Sequence[Recording | Pair],
    output_dir: str,
    options: ScoringOptions,
    reducer: Reducer,
    manifest: str | None = None,
) -> Outcome:
    """Score a manifest's entries on Ray, or a single file or pair in this process."""
    model, single = describe_model(options), manifest is None
    if model.global_step is not None:
        output_dir = storage.join(output_dir, f"step_{model.global_step:08d}")
    settings, output = ScoreSettings.part_of(options), OutputSettings.part_of(options)
    timing, norms = TimingSettings.part_of(options), read_norms(options.norms)
    about_norms = norms.model_dump(exclude={"format", "distributions", "score_percentiles"})
    about_norms["sha256"] = storage.sha256(options.norms or BUILT_IN_NORMS)
    models = vad_model() | {"fvad": asdict(model), "norms": about_norms}
    with Run(command, output_dir, options, models, FILES, in_process=single) as run:
        row_maker = RowMaker(settings, output, timing, norms, model.frame_hz)
        results = score_entries(run, entries, model, row_maker, options)
        if single and not len(results):
            raise InputError(run.failures["reason"][0].as_py())
        names = write_score_tables(
            run.folder, entries, results, Layout(output, single), reducer.add
        )
        summary = reducer.summary(run.folder, norms)
        for name in COMPARISON_TABLES:
            remove_table(run.folder, name)
        for name, table in summary.tables.items():
            write_table(run.folder, name, table)
        tables = StoredTables(run.folder, *names, *summary.tables)

        metrics = _about_model(model, settings) | {"manifest": manifest, "norms": about_norms}
        metrics |= summary.metrics | {"figures": summary.figures}
        if single:
            has_pair = "pair_scores" in tables
            metrics["segment_scores"] = tables["segment_scores"].to_pylist()
            metrics["pair_score"] = tables["pair_scores"].to_pylist()[0] if has_pair else None
        storage.write_json(run.path("metrics.json"), metrics)
        storage.write_bytes(run.path("highlights.json"), json.dumps(summary.highlights).encode())
        storage.write_json(
            run.path("inference_config.json"),
            {
                **_about_model(model, settings),
                **settings.model_dump(),
                **timing.model_dump(),
                **VadSettings.part_of(options).model_dump(),
                "models": models,
                "packages": run.record["packages"],
            },
        )
    display = score_display(metrics, summary.highlights)
    outcome = conclude(run, summary.n_scored, tables, metrics, display)
    return with_report(apply_limits(outcome, summary.figures, options), options)


def _default_folder(location: str) -> str:
    return storage.join("results", storage.safe_name(storage.stem(storage.absolute(location))))


def score_recordings(options: ScoreOptions) -> Outcome:
    """Score recordings without pairs.

    Tables: `segment_scores`, `speaker_scores`, `events`, `units`, `metrics`, and with `group_by`
    also `groups` and `differences`.
    """
    location = options.manifest or options.audio or options.timing or ""
    recording_id = options.segment_id or storage.stem(location)
    if options.manifest:
        recordings = read_recordings(location, options)
    elif options.audio:
        recordings = [audio_recording(recording_id, location, options)]
    else:
        recordings = [Recording(recording_id, TimingSource(storage.absolute(location)))]
    folder = options.output_dir or _default_folder(location)
    reducer = RecordingReducer(recordings, options.group_by, options.pair_by)
    return _score("score", recordings, folder, options, reducer, options.manifest)


def score_pair(options: ScorePairOptions) -> Outcome:
    """Score one pair. Tables: `pair_scores`, and those of `score_recordings`."""
    pair_id = options.pair_id or storage.stem(options.perturbed_audio)
    edited = audio_recording(pair_id, options.perturbed_audio, options)
    natural = audio_recording(pair_id, options.natural_audio, options)
    pair = make_pair(edited, natural.source, options.perturbation_type)
    folder = options.output_dir or _default_folder(options.perturbed_audio)
    return _score("score-pair", [pair], folder, options, PairReducer([pair], None))


def evaluate_pairs(options: EvaluateOptions) -> Outcome:
    """Score a manifest of pairs. Tables: `pair_scores`, and those of `score_recordings`."""
    pairs = read_pairs(options.manifest, options)
    if others := {pair.edit_type for pair in pairs} - set(REPORT_ORDER):
        log.warning(
            "Types outside TurnNat's five get rows of their own: %s", ", ".join(sorted(others))
        )
    reducer = PairReducer(pairs, options.group_by)
    return _score("evaluate", pairs, options.output_dir, options, reducer, options.manifest)
