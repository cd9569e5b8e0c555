"""`train --dry-run`: checking a recipe and pricing it, with no Ray, download or file written."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.commands import costs
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.outcome import DONE, FAILED_ITEMS, Outcome, failure_list
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import read_transcript
from turnnat_ray.engine.run import FAILURES
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.engine.train import require_shareable
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.downloads import NotDownloadedError, is_in_bucket, require_in_bucket
from turnnat_ray.models.loading import describe_model
from turnnat_ray.report.pages.runs import SplitRow, WorkRow, dry_run_display
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.audio_task import require_fit
from turnnat_ray.training.gathering import ActivityWorker, activity_worker, require_words
from turnnat_ray.training.loop import HISTORY_FILE
from turnnat_ray.training.recipe import (
    Recipe,
    TimingRecipe,
    batch_size_of,
    read_naturalness_pairs,
    read_splits,
    warn_of_overlap,
)
from turnnat_ray.training.timing_task import require_a_chunk
from turnnat_ray.training.workload import Lengths, Workload, workload_of
from turnnat_ray.vad.cache import entry_path


class SplitSurvey(NamedTuple):
    """What a sample says of a split."""

    n_recordings: int
    n_opened: int
    lengths: Lengths
    cold_s: float
    """The audio whose speech is still to be found."""
    hearing_s: float
    """The CPU time for that."""
    failures: list[tuple[str, str]]
    """The id and the reason of each opened recording that training would leave out."""


def _decoded_s(source: AudioSource) -> float:
    with open_audio(source) as audio:
        return sum(block.shape[1] for block in audio.blocks()) / audio.sample_rate


def _opened(recording: Recording, worker: ActivityWorker, needs_words: bool) -> tuple[float, float]:
    """Return its duration, and the rate of hearing it if training would have to."""
    worker.try_inputs(recording)
    if worker.source.vad_cache_dir:
        return worker.source.read(recording)[1], 0
    if isinstance(source := recording.source, AudioSource):
        header, said = costs.read_header(source), None
        duration_s, rate = header.duration_s or _decoded_s(source), header.hearing_rate
    else:
        said = read_annotation(source, recording.given_speakers, recording.id)
        duration_s, rate = said.duration_ms / 1000, 0
    if needs_words:
        require_words(said or read_transcript(recording))
    return duration_s, rate


def survey_split(
    recordings: Sequence[Recording], worker: ActivityWorker, needs_words: bool, entries: set[str]
) -> SplitSurvey:
    """`entries` has the cache entries that earlier splits will add, and gets this one's."""
    sample = costs.sample_of(recordings)
    durations_s, cold_s, hearing_s, failures = [], 0.0, 0.0, []
    for recording in sample:
        try:
            duration_s, rate = _opened(recording, worker, needs_words)
        except InputError as error:
            failures.append((recording.id, str(error)))
            continue
        durations_s.append(duration_s)
        if rate and isinstance(recording.source, AudioSource):
            entry = entry_path(recording.source, worker.source.cache_dir)
            if entry not in entries and not storage.exists(entry):
                cold_s += duration_s
                hearing_s += duration_s * rate
            entries.add(entry)
    scale = len(recordings) / len(sample)
    lengths = Lengths(np.array(durations_s), scale)
    stated_s = [one.stated_duration_s for one in recordings]
    if scale > 1 and all(stated_s):
        lengths = Lengths(np.array(stated_s), len(durations_s) / len(sample))
    return SplitSurvey(
        len(recordings), len(sample), lengths, cold_s * scale, hearing_s * scale, failures
    )


SIZE_KEYS = ("hidden_size", "embedding_size")
# A new head or LoRA's weights leave a model within this share of its published size.
SIZE_TOLERANCE = 0.1


class Price(NamedTuple):
    """CPU-seconds, which are None where `withheld` gives a reason."""

    training_s: float | None = None
    evaluation_s: float | None = None
    mimi_s: float | None = None
    """The time to run Mimi on every chunk; 0 where its features are cached, or unused."""
    withheld: str = ""

    @property
    def total_s(self) -> float | None:
        parts = self.training_s, self.evaluation_s, self.mimi_s
        return None if self.withheld else sum(part or 0 for part in parts)


def _why_unmeasured(recipe: Recipe, n_weights: int | None) -> str:
    if recipe.device == "cuda":
        return "no rate has been measured on a GPU"
    if not isinstance(recipe, AudioRecipe):
        for key in SIZE_KEYS:
            if (field := type(recipe).model_fields.get(key)) and (
                getattr(recipe, key) != field.default
            ):
                return f"rates were measured only with {key} {field.default}"
        return ""
    if recipe.precision == "bf16":
        return "rates were measured only in fp32, and bf16's differ widely among CPUs"
    n_published = costs.PUBLISHED_N_WEIGHTS[recipe.backbone]
    if n_weights and abs(n_weights / n_published - 1) > SIZE_TOLERANCE:
        return f"rates were measured only with {n_published:,} weights, and this has {n_weights:,}"
    return ""


def price_of(recipe: Recipe, work: Workload, n_weights: int | None = None) -> Price:
    """Price the work on CPUs. Without `n_weights`, an audio model has its published size."""
    if reason := _why_unmeasured(recipe, n_weights):
        return Price(withheld=reason)
    kind, runs_mimi = str(recipe.backbone), False
    if isinstance(recipe, AudioRecipe):
        runs_mimi = kind == "dualturn" and not recipe.mimi_feature_root
        kind += f" {recipe.train_mode}"
    rates = costs.TRAINING[kind]
    return Price(
        work.n_steps * rates.update_s + work.trained_size * rates.training,
        work.evaluated_size * rates.evaluation,
        runs_mimi * (work.trained_size + work.evaluated_size) * costs.MIMI_ON_CHUNKS,
    )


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


def _surveys(recipe: Recipe, options: TrainOptions) -> dict[str, SplitSurvey]:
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
    recipe: Recipe, surveys: dict[str, SplitSurvey], work: Workload, price: Price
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


def _notes(recipe: Recipe, surveys: dict[str, SplitSurvey], price: Price) -> list[str]:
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
        display += failure_list(pa.Table.from_pylist(failed, FAILURES))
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
