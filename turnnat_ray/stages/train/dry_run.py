"""`train --dry-run`: checking a recipe and pricing it, with no Ray, download or file written."""

import os

import pyarrow as pa

from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.run import FAILURES
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.engine.train import require_shareable
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.sources import NotDownloadedError, is_in_bucket, require_in_bucket
from turnnat_ray.report.terminal.training import SplitRow, WorkRow, dry_run_display
from turnnat_ray.stages import costs
from turnnat_ray.stages.outcome import DONE, FAILED_ITEMS, SHOWN_FAILURES, Outcome
from turnnat_ray.stages.train.options import TrainOptions
from turnnat_ray.stages.train.pricing import Price, price_of
from turnnat_ray.stages.train.steps import activity_worker
from turnnat_ray.stages.train.survey import Survey, survey_split
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.loop import HISTORY_FILE
from turnnat_ray.training.recipe import Recipe, batch_size_of
from turnnat_ray.training.splits import read_naturalness_pairs, read_splits, warn_of_overlap
from turnnat_ray.training.starting import require_fit
from turnnat_ray.training.timing_data import require_a_chunk
from turnnat_ray.training.timing_recipe import TimingRecipe
from turnnat_ray.training.workload import Workload, workload_of

HOUR_S = 3600


def _check_weights(recipe: AudioRecipe) -> tuple[int | None, int, str]:
    """Return the number of weights if they are on this machine, their epochs so far, and a note."""
    settings = recipe.start_model()
    named = [settings.checkpoint]
    if recipe.backbone == "dualturn":
        named += [settings.mimi_model, None if settings.checkpoint else settings.model_id]
    unread = "The weights were not checked, and are priced at their published size"
    if in_buckets := [location for location in named if location and is_in_bucket(location)]:
        for location in in_buckets:
            require_in_bucket(location)
        return None, 0, f"{unread}: {in_buckets[0]} is there, and training copies it."
    try:
        start = describe_model(settings.model_copy(update={"local_files_only": True}))
    except NotDownloadedError as error:
        if recipe.local_files_only:
            raise
        return None, 0, f"{unread}: training would download {error.location}."
    n_weights = sum(weight.numel() for weight in require_fit(start, recipe).parameters())
    past_epochs = (start.epoch or 0) if recipe.resume_ckpt else 0
    return n_weights, past_epochs, f"It fits its starting weights, {start.name}."


def _surveys(recipe: Recipe, options: TrainOptions) -> dict[str, Survey]:
    inputs, entries = InputSettings.part_of(options), set[str]()
    warn_of_overlap(splits := read_splits(recipe, inputs), read_naturalness_pairs(recipe, inputs))
    worker = activity_worker(recipe, cache_location(options.cache_dir))
    surveys = {}
    for split, recordings in splits.items():
        surveys[split] = found = survey_split(
            recordings, worker, recipe.backbone == "words", entries
        )
        if len(found.failures) == found.n_opened:
            raise InputError(
                f"none of {found.n_opened:,} {split} recordings can be used; "
                f"for example: {found.failures[0][1]}"
            )
        if isinstance(recipe, TimingRecipe):
            require_a_chunk(recipe, float(found.lengths.durations_s.max()))
    return surveys


def _work_rows(
    recipe: Recipe, surveys: dict[str, Survey], work: Workload, price: Price
) -> list[WorkRow]:
    def row(name: str, size: float, cpu_s: float | None, unit: str = "hours") -> WorkRow:
        amount = size / HOUR_S if unit == "hours" else size
        return WorkRow(name, amount, unit, None if cpu_s is None else cpu_s / HOUR_S)

    total_s = sum(survey.lengths.total_s for survey in surveys.values())
    cold_s = sum(survey.cold_s for survey in surveys.values())
    hearing_s = sum(survey.hearing_s for survey in surveys.values())
    unit = "examples" if recipe.backbone == "words" else "hours"
    rows = [
        row("reading activity", total_s, total_s * costs.READING_TIMING),
        row("filling the VAD cache", cold_s, hearing_s),
        row("training", work.trained_size, price.training_s, unit),
        row("evaluation", work.evaluated_size, price.evaluation_s, unit),
    ]
    if recipe.backbone == "dualturn" and not getattr(recipe, "mimi_feature_root", None):
        rows.append(row("Mimi", work.trained_size + work.evaluated_size, price.mimi_s))
    return rows


def _notes(recipe: Recipe, surveys: dict[str, Survey], price: Price) -> list[str]:
    notes = []
    if isinstance(recipe, AudioRecipe):
        if recipe.device == "auto" and not price.withheld:
            notes.append("A GPU is used if there is one. No rate has been measured on any.")
        if recipe.naturalness_manifest:
            notes.append("Scoring the pairs of naturalness_manifest is not priced.")
        if recipe.backbone == "dualturn" and not recipe.mimi_feature_root:
            hours = sum(survey.lengths.total_s for survey in surveys.values()) / HOUR_S
            notes.append(
                f"`turnnat cache mimi` and mimi_feature_root would have Mimi hear the {hours:,.2f} "
                "hours once."
            )
    if any(survey.n_opened < survey.n_recordings for survey in surveys.values()):
        notes.append(f"Only {costs.SAMPLED_RECORDINGS} recordings of a larger split were opened.")
    if storage.exists(storage.join(recipe.output_dir, HISTORY_FILE)):
        notes.append(f"{recipe.output_dir} holds an earlier run, whose steps are not deducted.")
    return notes


def estimate_training(recipe: Recipe, options: TrainOptions) -> Outcome:
    """Raise what training would raise before its first step. Tables: `splits` and `estimate`."""
    require_shareable(batch_size_of(recipe), options.workers)
    if os.path.isfile(recipe.output_dir):
        raise InputError(f"{recipe.output_dir} is a file, and output_dir must be a folder")
    surveys, n_weights, past_epochs, notes = _surveys(recipe, options), None, 0, []
    if isinstance(recipe, AudioRecipe):
        n_weights, past_epochs, note = _check_weights(recipe)
        notes.append(note)
    work = workload_of(recipe, {name: one.lengths for name, one in surveys.items()}, past_epochs)
    price = price_of(recipe, work, n_weights)
    splits = [
        SplitRow(name, one.n_recordings, one.lengths.total_s / HOUR_S, work.n_chunks.get(name))
        for name, one in surveys.items()
    ]
    rows = _work_rows(recipe, surveys, work, price)
    cpu_hours = None if price.withheld else sum(row.cpu_hours or 0 for row in rows)
    summary = {
        "steps": work.n_steps,
        "epochs": work.n_epochs,
        "batch_size": batch_size_of(recipe),
        "workers": options.workers or 1,
        "cpu_hours": cpu_hours,
        "withheld": price.withheld or None,
    }
    display = [*dry_run_display(splits, rows, summary), *notes, *_notes(recipe, surveys, price)]
    failed = [
        {"id": name, "step": split, "reason": reason}
        for split, survey in surveys.items()
        for name, reason in survey.failures
    ]
    if failed:
        display.append(f"{len(failed):,} of the opened recordings would be left out:")
        display += [f"  {one['id']}: {one['reason']}" for one in failed[:SHOWN_FAILURES]]
    return Outcome(
        "",
        {
            "splits": pa.Table.from_pylist([row._asdict() for row in splits]),
            "estimate": pa.Table.from_pylist([row._asdict() for row in rows]),
        },
        summary,
        pa.Table.from_pylist(failed, FAILURES),
        FAILED_ITEMS if len(failed) > options.max_failed else DONE,
        display,
    )
