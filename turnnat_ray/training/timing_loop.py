"""The timing model's training loop."""

from typing import Any

import torch
from torch import Tensor, nn

from turnnat_ray import storage
from turnnat_ray.models.base import Batch
from turnnat_ray.models.timing import TimingModel
from turnnat_ray.training.harness import Harness
from turnnat_ray.training.recipe import TimingRecipe
from turnnat_ray.training.timing_data import ActivityCorpus, Chunks

WEIGHTS_FILE = "checkpoints/timing.safetensors"
HISTORY_FILE = "artifacts/history.json"


def _sums(model: nn.Module, chunks: Chunks, harness: Harness) -> Tensor:
    """Return this worker's share of the batch's means: weighted loss, NLL and accuracy."""
    activity, labels, weights = (part[harness.rank :: harness.world_size] for part in chunks)
    logits = model(Batch(activity)).flatten(0, 1)
    nll = nn.functional.cross_entropy(logits, labels.flatten(), reduction="none")
    n_right = (logits.argmax(dim=1) == labels.flatten()).sum()
    n_frames = chunks.labels.numel()
    loss = (nll * weights.flatten()).sum() / chunks.weights.sum()
    return torch.stack([loss, nll.sum() / n_frames, n_right / n_frames])


def _named(means: Tensor) -> dict[str, float]:
    return dict(zip(("loss", "fvad_nll", "acc"), means.tolist(), strict=True))


def train_timing(
    recipe: TimingRecipe, train: ActivityCorpus, validation: ActivityCorpus, harness: Harness
) -> None:
    """Train, writing the latest weights and the history under the recipe's output folder."""
    torch.manual_seed(recipe.seed)
    model = TimingModel(recipe.hidden_size)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, recipe.lr, recipe.max_steps)
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "schedule": schedule}
    history: list[dict[str, Any]] = []
    if state := harness.resume():
        history = state["history"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
    wrapped = harness.wrap(model)

    def publish() -> None:
        if harness.rank == 0:
            storage.write_bytes(
                storage.join(recipe.output_dir, WEIGHTS_FILE), model.to_safetensors(step)
            )
            storage.write_json(storage.join(recipe.output_dir, HISTORY_FILE), history)

    step = history[-1]["global_step"] if history else 0
    if history:
        publish()
    while step < recipe.max_steps:
        steps = range(step, min(recipe.max_steps, step + recipe.eval_every_steps))
        train_sums = torch.zeros(3)
        for number in steps:
            sums = _sums(wrapped, train.batch(number), harness)
            optimizer.zero_grad()
            # Workers' gradients are averaged, but their shares of the loss add up.
            (sums[0] * harness.world_size).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            train_sums += sums.detach()
        with torch.no_grad():
            val_sums = [
                _sums(model, validation.batch(n), harness) for n in range(recipe.val_batches)
            ]
        step = steps.stop
        history.append(
            {
                "global_step": step,
                "train": _named(harness.total(train_sums) / len(steps)),
                "val": _named(harness.total(torch.stack(val_sums).mean(dim=0))),
            }
        )
        publish()
        state = {name: part.state_dict() for name, part in parts.items()} | {"history": history}
        harness.report(history[-1], state)
