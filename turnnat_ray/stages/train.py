"""The training stage: activity is gathered in shards, then Ray Train's workers read those."""

import logging
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pyarrow as pa
import yaml

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.train import Crew, fit, hire
from turnnat_ray.errors import InputError
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import describe_model
from turnnat_ray.models.settings import DeviceSettings
from turnnat_ray.stages.items import method_version, vad_model
from turnnat_ray.stages.options.train import TrainOptions
from turnnat_ray.stages.outcome import Display, Outcome, conclude, figure
from turnnat_ray.stages.train_data import ActivitySource, ActivityWorker, Gathered, gather
from turnnat_ray.training.audio_course import BEST_FILE, LAST_FILE, AudioCourse
from turnnat_ray.training.audio_recipe import RESUMABLE, AudioRecipe
from turnnat_ray.training.chunks import ChunkCorpus
from turnnat_ray.training.harness import Harness
from turnnat_ray.training.loop import HISTORY_FILE, PROGRESS_FILE, train
from turnnat_ray.training.recipe import Recipe, read_recipe
from turnnat_ray.training.timing_course import WEIGHTS_FILE, TimingCourse
from turnnat_ray.training.timing_data import ActivityCorpus
from turnnat_ray.training.timing_recipe import TimingRecipe
from turnnat_ray.training.tuning import prepare_model
from turnnat_ray.vad.settings import VadSettings

log = logging.getLogger(__name__)

POLL_S = 2
OWNER_FILE = "checkpoints/fingerprint.json"
WORKERS_FOLDERS = (
    "output_dir", "vad_cache_dir", "signal_label_cache_dir", "mimi_feature_root",
    "naturalness_output_dir",
)  # fmt: skip


def recipe_of(options: TrainOptions) -> Recipe:
    flags = {"train_manifest", "val_manifest", "output_dir", "device"}
    overrides = options.model_dump(include=flags, exclude_defaults=True)
    for assignment in options.set:
        key, _, text = assignment.partition("=")
        try:
            overrides[key] = yaml.safe_load(text)
        except yaml.YAMLError:
            raise InputError(f"--set {assignment}: the value is not valid YAML") from None
    recipe = read_recipe(options.recipe, overrides)
    folders = {key: getattr(recipe, key, None) for key in WORKERS_FOLDERS}
    return recipe.model_copy(update={k: storage.absolute(v) for k, v in folders.items() if v})


def _read_splits(recipe: Recipe, inputs: InputSettings) -> dict[str, list[Recording]]:
    splits = {}
    for split in ("train", "val", "test1"):
        if manifest := getattr(recipe, f"{split}_manifest", None):
            partition = getattr(recipe, f"{split}_partition", "all")
            partition = inputs.partition if partition == "all" else partition
            selection = inputs.model_copy(update={"partition": partition})
            splits[split] = read_recordings(manifest, selection)
    return splits


def _warn_of_overlap(splits: dict[str, list[Recording]], pairs: Sequence[Pair] = ()) -> None:
    trained = {key for one in splits["train"] for key in (one.id, one.source)}
    held_out = {name: [(one.id, one.source) for one in splits[name]] for name in list(splits)[1:]}
    held_out["naturalness"] = [(pair.source_id, pair.natural.source) for pair in pairs]
    for name, keys in held_out.items():
        if shared := [own[0] for own in keys if not trained.isdisjoint(own)]:
            log.warning(
                "%d row(s) of %s_manifest, such as %s, are also training data, by id or by file",
                *(len(shared), name, shared[0]),
            )


@contextmanager
def _following(run: Run) -> Iterator[None]:
    """Log the workers' progress, and keep it in the run's record."""
    done, location = threading.Event(), run.path(PROGRESS_FILE)

    def follow() -> None:
        seen = storage.stamp(location)
        while not done.wait(POLL_S):
            if seen != (seen := storage.stamp(location)):
                run.record["note"] = storage.read_json(location)
                run.save()
                log.info("%s", run.record["note"])

    (thread := threading.Thread(target=follow, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _timing_loop(recipe: TimingRecipe, data: dict[str, Gathered], harness: Harness) -> None:
    corpora = {
        split: ActivityCorpus(((one.id, active) for one, active, _ in part.activities()), recipe)
        for split, part in data.items()
    }
    train(TimingCourse(recipe, corpora, harness), harness)


def audio_loop(
    recipe: AudioRecipe,
    start: ModelInfo,
    data: dict[str, Gathered],
    pairs: Sequence[Pair],
    cache_dir: str,
    harness: Harness,
) -> None:
    info = replace(start, scheme=recipe.scheme, state_threshold=recipe.threshold_ratio)
    corpora = {
        split: ChunkCorpus(part.conversations(), recipe, info, for_training=split == "train")
        for split, part in data.items()
    }
    train(AudioCourse(recipe, start, corpora, harness, pairs, cache_dir), harness)


def _train_timing(run: Run, recipe: TimingRecipe, inputs: InputSettings, crew: Crew) -> str:
    _warn_of_overlap(splits := _read_splits(recipe, inputs))
    worker = ActivityWorker(ActivitySource(VadSettings(), run.cache_dir))
    data = {split: gather(run, split, recordings, worker) for split, recordings in splits.items()}
    versions = [part.version for part in data.values()]
    fingerprint = method_version(recipe.model_dump(exclude={"output_dir"}), versions)
    with _following(run):
        fit(run, partial(_timing_loop, recipe, data), fingerprint, crew)
    return run.path(WEIGHTS_FILE)


def _starting_point(run: Run, recipe: AudioRecipe) -> ModelInfo:
    """Describe the first weights, having made sure that the recipe fits them."""
    start = describe_model(recipe.start_model())
    prepare_model(start, recipe, "fp32")
    if recipe.resume_ckpt and (start.epoch or 0) >= recipe.epochs:
        raise InputError(f"{recipe.resume_ckpt} has had {start.epoch} epoch(s); raise `epochs`")
    if start.mimi and (root := recipe.mimi_feature_root):
        summary = storage.join(root, "summary.json")
        cached = storage.read_json(summary).get("mimi") if storage.exists(summary) else None
        if cached not in (None, start.mimi.version()):
            raise InputError(f"{root} was cached with another mimi_model or mimi_attention")
    if start.checkpoint and storage.parent(start.checkpoint) == run.path("checkpoints"):
        # Training replaces that file, and a restarted worker must find it as it was.
        copy = run.path("resume", f"{start.sha256}.pt")
        with storage.open_read(start.checkpoint) as old, storage.write_atomically(copy) as new:
            shutil.copyfileobj(old, new)
        start = replace(start, checkpoint=copy)
    return start


def _claim_folder(run: Run, recipe: AudioRecipe, fingerprint: str) -> None:
    owner = run.path(OWNER_FILE)
    is_own = storage.exists(owner) and storage.read_json(owner) == fingerprint
    if storage.exists(run.path(LAST_FILE)) and not (is_own or recipe.resume_ckpt):
        raise InputError(
            f"{run.folder} holds checkpoints from other settings or data, which this run would "
            "replace. Choose another output_dir, or set resume_ckpt to its last.pt to continue"
        )
    storage.write_json(owner, fingerprint)


def _train_audio(run: Run, recipe: AudioRecipe, inputs: InputSettings, crew: Crew) -> str:
    pairs = []
    if recipe.naturalness_manifest:
        selection = inputs.model_copy(update={"limit": recipe.naturalness_limit})
        pairs = read_pairs(recipe.naturalness_manifest, selection)
    _warn_of_overlap(splits := _read_splits(recipe, inputs), pairs)
    if recipe.naturalness_checkpoint_metric != "none":
        log.warning("The pairs that choose a checkpoint cannot also measure it; report on others")
    if recipe.wandb_project and recipe.wandb_mode != "disabled":
        log.warning("Curves go to %s, not to Weights & Biases", run.path("tensorboard"))
    start = _starting_point(run, recipe)
    run.record["models"]["start"] = asdict(start)

    worker = ActivityWorker(
        ActivitySource(VadSettings.part_of(recipe), run.cache_dir, recipe.vad_cache_dir),
        needs_audio=True,
        signal_dir=recipe.signal_label_cache_dir if recipe.dualturn_losses == "all" else None,
        feature_dir=recipe.mimi_feature_root if start.mimi else None,
    )
    data = {split: gather(run, split, recordings, worker) for split, recordings in splits.items()}
    versions = [start.version(), *(part.version for part in data.values())]
    fingerprint = method_version(recipe.model_dump(mode="json", exclude=RESUMABLE), versions)
    _claim_folder(run, recipe, fingerprint)
    loop = partial(audio_loop, recipe, start, data, pairs, run.cache_dir)
    with _following(run):
        fit(run, loop, fingerprint, crew, recipe.environment)
    # A continued run has no best of its own until it beats the one that it continues.
    return run.path(BEST_FILE if storage.exists(run.path(BEST_FILE)) else LAST_FILE)


def _history_display(history: list[dict[str, Any]]) -> Display:
    header = ["step", "loss", "validation loss", "validation NLL", "validation accuracy"]
    rows = [
        [f"{entry['global_step']:,}", figure(entry["train"]["loss"])]
        + [figure(entry["val"][name]) for name in ("loss", "fvad_nll", "acc")]
        for entry in history
    ]
    return Display("Training", header, rows)


def train_model(options: TrainOptions) -> Outcome:
    """Train from a recipe. The weights' path is `summary["checkpoint"]`. Table: `history`."""
    recipe, inputs = recipe_of(options), InputSettings.part_of(options)
    device = DeviceSettings(device=recipe.device, wait_for_nodes=options.wait_for_nodes)
    with Run("train", recipe.output_dir, options, vad_model()) as run:
        run.record["recipe"] = recipe.model_dump(mode="json", exclude={"environment"})
        if isinstance(recipe, TimingRecipe):
            weights = _train_timing(run, recipe, inputs, hire(run, device, recipe.batch_size))
        else:
            weights = _train_audio(run, recipe, inputs, hire(run, device, recipe.train_batch_size))
        run.record["models"]["fvad"] = {"checkpoint": weights, "sha256": storage.sha256(weights)}

    history = storage.read_json(run.path(HISTORY_FILE))
    tables = {"history": pa.Table.from_struct_array(pa.array(history)).flatten()}
    summary = {"checkpoint": weights, **history[-1]}
    display: list[Display | str] = [_history_display(history), f"Weights: {weights}"]
    return conclude(run, len(history), tables, summary, display)
