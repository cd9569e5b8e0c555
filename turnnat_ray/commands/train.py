"""`train`: a corpus's activity is gathered in shards, which Ray Train's workers then read."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import chain

import numpy as np
import pyarrow as pa
import yaml

from turnnat_ray.arrays import Bools
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.commands.options.making import TrainOptions
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.commands.planning import (
    NO_MODEL_TIME,
    Cost,
    InputLoad,
    StageSpec,
    look_up_all,
    method_version,
    vad_model,
)
from turnnat_ray.commands.train_dry_run import estimate_training, price_of
from turnnat_ray.corpus.lookup import stated_paths
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.corpus.transcripts import labels_version
from turnnat_ray.engine.results import StoredRows
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.train import TrainWorkers, fit, plan_workers
from turnnat_ray.errors import InputError
from turnnat_ray.io import buckets, storage
from turnnat_ray.io.tables import Row
from turnnat_ray.io.yaml_files import parse_yaml
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.report.pages.runs import history_display
from turnnat_ray.settings import DeviceSettings
from turnnat_ray.timing.segments import Segments
from turnnat_ray.training.audio_recipe import RESUMABLE, AudioRecipe
from turnnat_ray.training.audio_task import (
    BEST_FILE,
    LAST_FILE,
    AudioTask,
    claim_folder,
    starting_point,
)
from turnnat_ray.training.chunks import ChunkCorpus, TrainingRecording
from turnnat_ray.training.gathering import (
    ACTIVITY,
    WORDS,
    ActivityWorker,
    activity_worker,
    words_row,
)
from turnnat_ray.training.loop import HISTORY_FILE, PROGRESS_FILE, DistributedContext, train
from turnnat_ray.training.recipe import (
    Recipe,
    TimingRecipe,
    WordsRecipe,
    batch_size_of,
    read_naturalness_pairs,
    read_recipe,
    read_splits,
    warn_of_overlap,
)
from turnnat_ray.training.timing_task import ActivityCorpus, TimingTask
from turnnat_ray.training.words_task import Talk, WordCorpus, WordsTask, vocabulary_of
from turnnat_ray.training.workload import Lengths, workload_of
from turnnat_ray.work import FunctionWorker, Item, Worker


def _activity(row: Row) -> Bools:
    bits = np.unpackbits(np.frombuffer(row["bits"], np.uint8), count=2 * row["n_frames"])
    return bits.reshape(2, -1).astype(bool)


@dataclass(frozen=True)
class Gathered:
    """A split's speech activity, in shards that any worker can read."""

    recordings: Sequence[Recording]
    stored: StoredRows
    version: str
    """A fingerprint of the recordings that did not fail."""

    def activities(self) -> Iterator[tuple[Recording, Bools, float]]:
        """Yield each recording with its activity and its duration in seconds."""
        for position, row in self.stored.each(ACTIVITY.names):
            yield self.recordings[position], _activity(row), row["duration_s"]

    def talks(self) -> Iterator[Talk]:
        """Yield each recording of `gather_words` with its activity and its words."""
        for position, row in self.stored.each(WORDS.names):
            spans_ms = np.array(row["edges_ms"]).reshape(-1, 2)
            duration_ms = round(1000 * row["duration_s"])
            said = Segments(np.array(row["channels"]), spans_ms, row["texts"], duration_ms)
            yield Talk(self.recordings[position].id, _activity(row), said)

    def conversations(self) -> Iterator[TrainingRecording]:
        """Yield the same, for a model that trains on audio."""
        for recording, activity, duration_s in self.activities():
            assert isinstance(recording.source, AudioSource)
            yield TrainingRecording(recording.id, recording.source, activity, duration_s)


def gather(
    run: Run, split: str, recordings: Sequence[Recording], worker: ActivityWorker
) -> Gathered:
    """Run the step that tries a split's recordings and stores their activity."""
    source = worker.source
    method = method_version(source.vad, worker.needs_audio, worker.signal_dir, worker.feature_dir)

    def stamps(one: Recording) -> tuple[object, ...]:
        return (
            one.version(),
            source.stamp(one.id),
            [*map(storage.stamp, worker.cache_files(one.id))],
        )

    cached = (
        path for one in recordings for path in (*source.files(one.id), *worker.cache_files(one.id))
    )
    with buckets.listed_ahead(chain(*map(stated_paths, recordings), cached)):
        items = look_up_all(run, recordings).items(method, stamps)
    return _gathered(run, split, "activity", items, worker)


def gather_words(run: Run, split: str, recordings: Sequence[Recording]) -> Gathered:
    """Run the step that stores a split's activity and words."""
    with buckets.listed_ahead(chain(*map(stated_paths, recordings))):
        items = look_up_all(run, recordings).items(
            method_version(), lambda one: (one.version(), *labels_version(one))
        )
    worker = FunctionWorker[Recording](partial(words_row, cache_dir=run.cache_dir), WORDS)
    return _gathered(run, split, "words", items, worker)


def _gathered(
    run: Run, split: str, what: str, items: Sequence[Item[Recording]], worker: Worker[Recording]
) -> Gathered:
    results = run.map(f"{split}-{what}", items, worker)
    if not len(results):
        reason = run.failures["reason"][-1].as_py()
        raise InputError(f"none of the {split} recordings can be used; for example: {reason}")
    stored = results.of_all()
    done = [items[position].fingerprint for position in stored.positions.tolist()]
    return Gathered([item.payload for item in items], stored, storage.fingerprint(done))


log = logging.getLogger(__name__)

POLL_S = 2
WORKERS_FOLDERS = (
    "output_dir", "vad_cache_dir", "signal_label_cache_dir", "mimi_feature_root",
    "naturalness_output_dir",
)  # fmt: skip


def recipe_of(options: TrainOptions) -> Recipe:
    """Return the recipe, merged with its base and with all that the options put in its place."""
    flags = {"train_manifest", "val_manifest", "output_dir", "device"}
    overrides = options.model_dump(include=flags, exclude_defaults=True)
    for assignment in options.set:
        key, _, text = assignment.partition("=")
        overrides[key] = parse_yaml(text, f"--set {assignment}")
    return read_recipe(options.recipe, overrides)


def _with_absolute_folders(recipe: Recipe) -> Recipe:
    """Ray Train's workers have another working directory."""
    folders = {key: getattr(recipe, key, None) for key in WORKERS_FOLDERS}
    return recipe.model_copy(update={k: storage.absolute(v) for k, v in folders.items() if v})


def _cost(
    recipe: Recipe, splits: Callable[[], dict[str, list[Recording]]], load: InputLoad
) -> Cost:
    """Price a stage of a job, as if all its recordings were equally long."""
    try:
        mean_s = np.array([load.duration_s / load.n_recordings])
        lengths = {name: Lengths(mean_s, len(own)) for name, own in splits().items()}
    except InputError:  # An earlier stage has yet to write them.
        return Cost(load, 0, NO_MODEL_TIME)
    price = price_of(recipe, work := workload_of(recipe, lengths))
    if price.total_s is None:
        return Cost(load, 0, f"{NO_MODEL_TIME}: {price.withheld}")
    return Cost(load, price.total_s, f"{work.n_steps:,} steps on CPUs")


def spec(options: TrainOptions) -> StageSpec:
    """Declare `train`."""
    recipe = recipe_of(options)
    merged = {"arguments": recipe.model_dump(mode="json", exclude_unset=True)}
    splits = cache(partial(read_splits, recipe, options))
    return StageSpec(
        inputs=[recipe.train_manifest, recipe.val_manifest],
        read=lambda: [one for own in splits().values() for one in own],
        output=recipe.output_dir,
        makes_weights=True,
        cache_dir=options.cache_dir,
        models=[recipe.start_model()] if isinstance(recipe, AudioRecipe) else [],
        cost=partial(_cost, recipe, splits),
        bundled={"recipe": yaml.safe_dump(merged)},
    )


@contextmanager
def _following(run: Run) -> Iterator[None]:
    """Log the workers' progress, and keep it in the run's record."""
    done, location = threading.Event(), run.path(PROGRESS_FILE)

    def follow() -> None:
        seen = storage.stamp(location)
        while not done.wait(POLL_S):
            if (latest := storage.stamp(location)) != seen:
                seen, run.record.note = latest, storage.read_json(location)
                run.save()
                log.info("%s", run.record.note)

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _timing_loop(
    recipe: TimingRecipe, data: dict[str, Gathered], context: DistributedContext
) -> None:
    corpora = {
        split: ActivityCorpus(((one.id, active) for one, active, _ in part.activities()), recipe)
        for split, part in data.items()
    }
    train(TimingTask(recipe, corpora, context), context)


def _words_loop(
    recipe: WordsRecipe, data: dict[str, Gathered], context: DistributedContext
) -> None:
    vocabulary = vocabulary_of(data["train"].talks(), recipe)
    corpora = {
        split: WordCorpus(part.talks(), vocabulary, recipe, split) for split, part in data.items()
    }
    train(WordsTask(recipe, vocabulary, corpora, context), context)


def _audio_loop(
    recipe: AudioRecipe,
    start: ModelInfo,
    data: dict[str, Gathered],
    pairs: Sequence[Pair],
    cache_dir: str,
    context: DistributedContext,
) -> None:
    info = replace(start, scheme=recipe.scheme, state_threshold=recipe.threshold_ratio)
    corpora = {
        split: ChunkCorpus(part.conversations(), recipe, info, for_training=split == "train")
        for split, part in data.items()
    }
    train(AudioTask(recipe, start, corpora, context, pairs, cache_dir), context)


def _train_small(
    run: Run, recipe: TimingRecipe | WordsRecipe, inputs: InputSettings, workers: TrainWorkers
) -> str:
    warn_of_overlap(splits := read_splits(recipe, inputs))
    loop: Callable[[DistributedContext], None]
    if isinstance(recipe, WordsRecipe):
        run.claim_item_files("train-words", [weights_file := WordsTask.weights_file])
        data = {split: gather_words(run, split, own) for split, own in splits.items()}
        loop = partial(_words_loop, recipe, data)
    else:
        run.claim_item_files("train-activity", [weights_file := TimingTask.weights_file])
        worker = activity_worker(recipe, run.cache_dir)
        data = {split: gather(run, split, own, worker) for split, own in splits.items()}
        loop = partial(_timing_loop, recipe, data)
    versions = [part.version for part in data.values()]
    fingerprint = method_version(recipe.model_dump(exclude={"output_dir"}), versions)
    with _following(run):
        fit(run, loop, fingerprint, workers)
    return run.path(weights_file)


def _train_audio(
    run: Run, recipe: AudioRecipe, inputs: InputSettings, workers: TrainWorkers
) -> str:
    pairs = read_naturalness_pairs(recipe, inputs)
    warn_of_overlap(splits := read_splits(recipe, inputs), pairs)
    if recipe.naturalness_checkpoint_metric != "none":
        log.warning("The pairs that choose a checkpoint cannot also measure it; report on others")
    if recipe.wandb_project and recipe.wandb_mode != "disabled":
        log.warning("Curves go to %s, not to Weights & Biases", run.path("tensorboard"))
    start = starting_point(recipe)
    run.record.models["start"] = asdict(start)

    worker = activity_worker(recipe, run.cache_dir)
    data = {split: gather(run, split, recordings, worker) for split, recordings in splits.items()}
    versions = [start.version(), *(part.version for part in data.values())]
    fingerprint = method_version(recipe.model_dump(mode="json", exclude=RESUMABLE), versions)
    claim_folder(recipe, fingerprint)
    loop = partial(_audio_loop, recipe, start, data, pairs, run.cache_dir)
    with _following(run):
        fit(run, loop, fingerprint, workers, recipe.environment)
    # A continued run has no best of its own until it beats the one that it continues.
    return run.path(BEST_FILE if storage.exists(run.path(BEST_FILE)) else LAST_FILE)


def train_model(options: TrainOptions) -> Outcome:
    """Train from a recipe. The weights' path is `summary["checkpoint"]`. Table: `history`.

    With `dry_run`, the tables are `splits` and `estimate`.
    """
    recipe, inputs = _with_absolute_folders(recipe_of(options)), InputSettings.part_of(options)
    if options.dry_run:
        return estimate_training(recipe, options)
    device = DeviceSettings(device=recipe.device, wait_for_nodes=options.wait_for_nodes)
    with Run("train", recipe.output_dir, options, vad_model()) as run:
        run.record.recipe = recipe.model_dump(mode="json", exclude={"environment"})
        workers = plan_workers(run, device, batch_size_of(recipe))
        if isinstance(recipe, AudioRecipe):
            weights = _train_audio(run, recipe, inputs, workers)
        else:
            weights = _train_small(run, recipe, inputs, workers)
        kind = "words" if isinstance(recipe, WordsRecipe) else "fvad"
        run.record.models[kind] = {"checkpoint": weights, "sha256": storage.sha256(weights)}

    history = storage.read_json(run.path(HISTORY_FILE))
    tables = {"history": pa.Table.from_struct_array(pa.array(history)).flatten()}
    summary = {"checkpoint": weights, **history[-1]}
    return outcome_of(run, len(history), tables, summary, history_display(history, weights))
