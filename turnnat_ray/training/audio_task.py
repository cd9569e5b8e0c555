"""Training VAP or DualTurn: epochs over shuffled chunks, keeping the last and best weights."""

import json
import math
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from turnnat_ray.arrays import Ints
from turnnat_ray.call import load_call
from turnnat_ray.corpus.recording import Pair, clips_of
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.base import FvadModel
from turnnat_ray.models.checkpoint import read_checkpoint, trained_layout, write_checkpoint
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import describe_model
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.audio_inference import audio_frame_nll
from turnnat_ray.scoring.judge import judge
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.summary.pairs import discrimination
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.caches import SUMMARY_FILE
from turnnat_ray.training.chunks import ChunkCorpus
from turnnat_ray.training.loop import (
    HISTORY_FILE,
    Curves,
    DistributedContext,
    State,
    write_progress,
)
from turnnat_ray.training.losses import Objective, Rows, load_batches, set_arithmetic
from turnnat_ray.training.tuning import prepare_model
from turnnat_ray.vad.settings import VadSettings


def judge_pairs(
    model: FvadModel,
    pairs: Sequence[Pair],
    recipe: AudioRecipe,
    cache_dir: str,
    context: DistributedContext,
) -> dict[str, Any]:
    """Return DialogNLL's pair metrics, as `evaluate` would. Each worker scores a share."""
    reduction = recipe.naturalness_bernoulli_reduction
    rules = Rules(
        recipe.settings_with_prefix("naturalness_", ScoreSettings, head_reduction=reduction)
    )
    vad = recipe.settings_with_prefix("naturalness_", VadSettings)
    clips = [clip for pair in pairs for clip in clips_of(pair)]
    own = range(context.rank, len(clips), context.world_size)
    load = partial(load_call, vad=vad, cache_dir=cache_dir)
    scored = audio_frame_nll(
        model, [clips[i] for i in own], load, rules.settings, recipe.naturalness_batch_size
    )
    scores = torch.zeros(len(clips), dtype=torch.float64)
    for index, one in zip(own, scored, strict=True):
        score = None
        if not isinstance(one, Exception):
            score = judge(one.call, rules, one.nll).scores[DIALOG_NLL.name]
        scores[index] = torch.nan if score is None else score
    natural, edited = context.total(scores).view(-1, 2).T.numpy()
    sources = np.unique([pair.source_id for pair in pairs], return_inverse=True)[1]
    found = discrimination(natural, edited, sources)
    return found.to_json() | {"n_unscored": len(pairs) - found.n}


LAST_FILE, BEST_FILE = "checkpoints/last.pt", "checkpoints/best.pt"
STEP_HISTORY_FILE = "artifacts/step_history.json"
LOG_EVERY_STEPS = 20
PROGRESS_EVERY_S = 30


@dataclass
class _Progress:
    """A run's history and best scores so far, which are the same on every worker."""

    history: list[dict[str, Any]] = field(default_factory=list)
    step_history: list[dict[str, Any]] = field(default_factory=list)
    best_val: float = math.inf
    best_naturalness: float = -math.inf
    epoch_sums: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.float64))


def _best_naturalness_file(metric: str) -> str:
    return f"checkpoints/best_naturalness_{metric}.pt"


def _progress_so_far(saved: Mapping[str, Any], step: int, recipe: AudioRecipe) -> _Progress:
    """Return what a checkpoint at `step` had seen, and what the output folder has seen since.

    The folder's best checkpoints count even if the continued one is older, or does not know them.
    """

    def in_folder(name: str) -> Mapping[str, Any]:
        location = storage.join(recipe.output_dir, name)
        return read_checkpoint(location).rest if storage.exists(location) else {}

    metric = recipe.naturalness_checkpoint_metric
    naturalness = [
        one["naturalness_metric_value"]
        for one in (saved, in_folder(_best_naturalness_file(metric)))
        if one.get("naturalness_metric") == metric
    ]
    location = storage.join(recipe.output_dir, STEP_HISTORY_FILE)
    noted = storage.read_json(location) if storage.exists(location) else []
    return _Progress(
        history=saved.get("history", []),
        step_history=saved.get(
            "step_history", [one for one in noted if one["global_step"] <= step]
        ),
        best_val=min(one.get("best_val", math.inf) for one in (saved, in_folder(BEST_FILE))),
        best_naturalness=max(naturalness, default=-math.inf),
    )


class AudioTask:
    """Steps count from this run's start; a `resume_ckpt` adds its own epochs and steps."""

    def __init__(
        self,
        recipe: AudioRecipe,
        start: ModelInfo,
        corpora: dict[str, ChunkCorpus],
        context: DistributedContext,
        pairs: Sequence[Pair] = (),
        cache_dir: str = "",
    ) -> None:
        self._recipe, self._corpora, self._context = recipe, corpora, context
        self._pairs, self._cache_dir = pairs, cache_dir
        self.seed, self.grad_clip = recipe.seed, recipe.grad_clip
        self._model, groups = prepare_model(start, recipe, set_arithmetic(recipe, context.device))
        self._model.to(context.device)
        self._objective = Objective(self._model, recipe)
        self.objective: nn.Module = self._objective
        self.optimizer: torch.optim.Optimizer = torch.optim.AdamW(
            groups, weight_decay=recipe.weight_decay, fused=True
        )
        names = {weight: name for name, weight in self._model.named_parameters()}
        self._trained = [names[weight] for group in groups for weight in group["params"]]

        self._progress, self._past_epochs, self._past_steps = _Progress(), 0, 0
        if recipe.resume_ckpt:
            self._continue(start)
        n_batches = -(-len(corpora["train"]) // recipe.train_batch_size)
        self._epoch_steps = min(n_batches, recipe.max_train_batches or n_batches)
        self._n_steps = (recipe.epochs - self._past_epochs) * self._epoch_steps
        self._recent: list[Tensor] = []
        self._curves, self._shown_at = Curves(recipe.output_dir), -math.inf

    def _continue(self, start: ModelInfo) -> None:
        saved = read_checkpoint(str(start.checkpoint)).rest
        self._past_epochs, self._past_steps = start.epoch or 0, start.global_step or 0
        self._progress = _progress_so_far(saved, self._past_steps, self._recipe)
        if saved.get("optimizer_parameters") == self._trained:
            # The moments continue, but the rates are this recipe's.
            moments = saved["optimizer_state"]["state"]
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    def _training_batches(self, first_step: int) -> Iterator[Ints]:
        size, order = self._recipe.train_batch_size, None
        for step in range(first_step, self._n_steps):
            epoch, position = divmod(step, self._epoch_steps)
            if order is None or not position:
                seed = storage.seed_from(self.seed, self._past_epochs + epoch)
                order = np.random.default_rng(seed).permutation(len(self._corpora["train"]))
            yield order[position * size : (position + 1) * size]

    def batches(self, first_step: int) -> Iterator[Rows]:
        if not first_step and self._pairs and self._recipe.naturalness_eval_at_start:
            self._judge(0)
        numbers = self._training_batches(first_step)
        return load_batches(self._corpora["train"], numbers, self._recipe, self._context)

    def _summed(self, shares: list[Tensor]) -> Tensor:
        return self._context.total(torch.stack(shares).double().sum(dim=0)).cpu()

    @torch.no_grad()
    def evaluate(self, split: str, max_batches: int | None) -> dict[str, float]:
        corpus, recipe = self._corpora[split], self._recipe
        size = recipe.eval_batch_size or recipe.train_batch_size
        starts = range(0, len(corpus), size)[:max_batches]
        numbers = (np.arange(start, min(start + size, len(corpus))) for start in starts)
        self._model.eval()
        batches = load_batches(corpus, numbers, recipe, self._context)
        shares = [self._objective(rows) for rows in batches]
        self._model.train()
        return self._objective.metrics(self._summed(shares), len(shares))

    def _save(self, step: int, name: str, **entries: Any) -> None:
        """Write a checkpoint in the published code's layout, with all that loading it needs."""
        if self._context.rank:
            return
        info, args = self._model.info, self._recipe.model_dump(mode="json", exclude={"environment"})
        if info.mimi:
            args["qwen_config"] = json.loads(info.qwen_config or "{}")
            args |= {"mimi_model": info.mimi.source, "mimi_attention": info.mimi.attention}
        # Copies, because a view would drag the whole of the file that it maps along.
        weights = {key: t.to("cpu", copy=True) for key, t in self._model.state_dict().items()}
        progress = self._progress
        content = {
            "epoch": self._past_epochs + -(-step // self._epoch_steps),
            "global_step": self._past_steps + step,
            "model_state": trained_layout(weights, info.backbone),
            "args": args,
            "history": progress.history,
            "step_history": progress.step_history,
            "best_val": progress.best_val,
        }
        if progress.best_naturalness > -math.inf:
            content["naturalness_metric"] = self._recipe.naturalness_checkpoint_metric
            content["naturalness_metric_value"] = progress.best_naturalness
        write_checkpoint(storage.join(self._recipe.output_dir, name), content | entries)

    def _log(self, step: int, group: str, metrics: dict[str, Any]) -> None:
        if self._context.rank:
            return
        self._curves.add(self._past_steps + step, group, metrics)
        is_due = group == "train" and time.monotonic() - self._shown_at > PROGRESS_EVERY_S
        if is_due or group == "val":
            self._shown_at, name = time.monotonic(), "loss" if is_due else "validation_loss"
            steps = self._past_steps + step, self._past_steps + self._n_steps
            write_progress(self._recipe.output_dir, *steps, **{name: metrics["loss"]})

    def _note(self, step: int, group: str, metrics: dict[str, Any]) -> None:
        self._progress.step_history.append({"global_step": self._past_steps + step, group: metrics})
        self._log(step, group, metrics)

    def _judge(self, step: int) -> None:
        recipe, progress = self._recipe, self._progress
        self._model.eval()
        metrics = judge_pairs(self._model, self._pairs, recipe, self._cache_dir, self._context)
        self._model.train()
        self._note(step, "naturalness", metrics)
        if recipe.naturalness_output_dir and not self._context.rank:
            name = f"step_{self._past_steps + step:08d}/metrics.json"
            storage.write_json(storage.join(recipe.naturalness_output_dir, name), metrics)
        metric = recipe.naturalness_checkpoint_metric
        if (value := metrics.get(metric)) is not None and value > progress.best_naturalness:
            progress.best_naturalness = value
            self._save(step, _best_naturalness_file(metric))

    def _end_epoch(self, step: int) -> None:
        progress, max_batches = self._progress, self._recipe.max_val_batches
        splits = {"train": self._objective.metrics(progress.epoch_sums, self._epoch_steps)}
        splits["val"] = self.evaluate("val", max_batches)
        if step == self._n_steps and "test1" in self._corpora:
            splits["test1"] = self.evaluate("test1", max_batches)
        epoch = self._past_epochs + step // self._epoch_steps
        progress.history.append({"epoch": epoch, "global_step": self._past_steps + step, **splits})
        progress.epoch_sums = _Progress().epoch_sums
        for split, metrics in splits.items():
            self._log(step, "train_epoch" if split == "train" else split, metrics)
        is_best = splits["val"]["loss"] < progress.best_val
        progress.best_val = min(progress.best_val, splits["val"]["loss"])
        for name in (BEST_FILE, LAST_FILE) if is_best else (LAST_FILE,):
            self._save(
                step,
                name,
                optimizer_state=self.optimizer.state_dict(),
                optimizer_parameters=self._trained,
            )

    def after_step(self, step: int, shares: Tensor) -> bool:
        def every(n_steps: int) -> bool:
            return bool(n_steps) and (self._past_steps + step) % n_steps == 0

        recipe, progress = self._recipe, self._progress
        ends_epoch = step % self._epoch_steps == 0
        saves = ends_epoch or every(recipe.checkpoint_every_steps)
        self._recent.append(shares)
        if saves or every(LOG_EVERY_STEPS):
            sums = self._summed(self._recent)
            self._log(step, "train", self._objective.metrics(sums, len(self._recent)))
            progress.epoch_sums, self._recent = progress.epoch_sums + sums, []
        if every(recipe.eval_every_steps) and not ends_epoch:
            max_batches = recipe.max_mid_eval_batches or recipe.max_val_batches
            self._note(step, "val", self.evaluate("val", max_batches))
        if self._pairs and every(recipe.naturalness_eval_every_steps):
            self._judge(step)
        if ends_epoch:
            self._end_epoch(step)
        if saves and not self._context.rank:
            self._curves.flush()
            storage.write_json(storage.join(recipe.output_dir, HISTORY_FILE), progress.history)
            if noted := progress.step_history:
                storage.write_json(storage.join(recipe.output_dir, STEP_HISTORY_FILE), noted)
        return saves

    def state(self) -> State:
        weights = self._model.state_dict()
        return {"weights": {name: weights[name] for name in self._trained}, **vars(self._progress)}

    def restore(self, step: int, state: State) -> None:
        if step > self._n_steps:
            raise InputError(
                f"{self._recipe.output_dir} has already trained past epoch {self._recipe.epochs}"
            )
        self._model.load_state_dict(state.pop("weights"), strict=False)
        self._progress = _Progress(**state)


OWNER_FILE = "checkpoints/fingerprint.json"


def require_fit(start: ModelInfo, recipe: AudioRecipe) -> FvadModel:
    """Return the model that the recipe makes of the first weights; raise if they do not fit it."""
    model, _ = prepare_model(start, recipe, "fp32")
    if recipe.resume_ckpt and (start.epoch or 0) >= recipe.epochs:
        raise InputError(f"{recipe.resume_ckpt} has had {start.epoch} epoch(s); raise `epochs`")
    if start.mimi and (root := recipe.mimi_feature_root):
        # The published code's caches have a summary of their own, which names no model.
        summary = storage.join(root, SUMMARY_FILE)
        cached = storage.read_json(summary).get("mimi") if storage.exists(summary) else None
        if cached not in (None, start.mimi.version()):
            raise InputError(f"{root} was cached with another mimi_model or mimi_attention")
    return model


def starting_point(recipe: AudioRecipe) -> ModelInfo:
    """Describe the first weights, having made sure that the recipe fits them."""
    require_fit(start := describe_model(recipe.start_model()), recipe)
    if start.checkpoint and storage.parent(start.checkpoint) == storage.join(
        recipe.output_dir, "checkpoints"
    ):
        # Training replaces that file, and a restarted worker must find it as it was.
        copy = storage.join(recipe.output_dir, "resume", f"{start.sha256}.pt")
        with storage.open_read(start.checkpoint) as old, storage.write_atomically(copy) as new:
            shutil.copyfileobj(old, new)
        start = replace(start, checkpoint=copy)
    return start


def claim_folder(recipe: AudioRecipe, fingerprint: str) -> None:
    """Mark the output folder as this run's; raise if that would cost another run's checkpoints."""
    owner = storage.join(recipe.output_dir, OWNER_FILE)
    is_own = storage.exists(owner) and storage.read_json(owner) == fingerprint
    if storage.exists(storage.join(recipe.output_dir, LAST_FILE)) and not (
        is_own or recipe.resume_ckpt
    ):
        raise InputError(
            f"{recipe.output_dir} holds checkpoints from other settings or data, which this run "
            "would replace. Choose another output_dir, or set resume_ckpt to its last.pt to "
            "continue"
        )
    storage.write_json(owner, fingerprint)
