"""The batches, number formats and loss with which VAP and DualTurn are trained."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from turnnat_ray.arrays import Ints
from turnnat_ray.models.base import Batch, FvadModel, computing_in
from turnnat_ray.models.info import Precision
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.chunks import Chunk, ChunkCorpus
from turnnat_ray.training.loop import DistributedContext


def set_arithmetic(recipe: AudioRecipe, device: torch.device) -> Precision:
    """Allow or forbid TF32 in this process, and return the precision that the model computes in."""
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.set_float32_matmul_precision(recipe.matmul_precision)
        # Convolutions and the LSTM have a switch of their own, which is on by default.
        torch.backends.cudnn.allow_tf32 = recipe.matmul_precision != "highest"
    if recipe.precision != "auto":
        return recipe.precision
    # Older cards, such as the T4, only emulate it.
    has_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    return "bf16" if has_bf16 else "fp32"


BATCHES_AHEAD = 2

Rows = dict[str, Tensor]
"""Stacked chunks, and `totals`: the sums of `weight` and `real` over all workers' rows."""


def load_batches(
    corpus: ChunkCorpus, batches: Iterable[Ints], recipe: AudioRecipe, context: DistributedContext
) -> Iterator[Rows]:
    """Take each batch's chunk numbers. Every worker must ask for the same batches."""
    pins = recipe.pin_memory and context.device.type == "cuda"

    def stacked(n_own: int, reading: list[Future[Chunk]]) -> Rows:
        chunks, rows = [future.result() for future in reading], {}
        for name in chunks[0]:
            values = torch.from_numpy(np.stack([chunk[name] for chunk in chunks]))
            rows[name] = (values.pin_memory() if pins else values).to(context.device, None, pins)
        rows["weight"][n_own:], rows["real"][n_own:] = 0, False
        totals = context.total(torch.stack([rows["weight"].sum(), rows["real"].sum()]))
        return rows | {"totals": totals}

    waiting: deque[tuple[int, list[Future[Chunk]]]] = deque()
    with ThreadPoolExecutor(max(1, recipe.num_workers)) as threads:
        for numbers in batches:
            own = numbers[context.rank :: context.world_size].tolist()
            # A worker left without a chunk must still join the step, with one that counts for 0.
            reading = [threads.submit(corpus.__getitem__, n) for n in own or numbers[:1].tolist()]
            waiting.append((len(own), reading))
            if len(waiting) > BATCHES_AHEAD:
                yield stacked(*waiting.popleft())
        while waiting:
            yield stacked(*waiting.popleft())


def _binary(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _focal(logits: Tensor, targets: Tensor, alpha: float, gamma: float) -> Tensor:
    miss = torch.where(targets > 0.5, -logits, logits).sigmoid()
    return torch.where(targets > 0.5, alpha, 1 - alpha) * miss**gamma * _binary(logits, targets)


def _fvad(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each frame's NLL, and whether its whole state was right."""
    if targets.is_floating_point():
        return _binary(logits, targets).mean(dim=2), ((logits > 0) == (targets >= 0.5)).all(dim=2)
    nll = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return nll.view_as(targets), logits.argmax(dim=2) == targets


class Objective(nn.Module):
    """The training loss. Its outputs add up over workers and batches; `metrics` names the sums."""

    def __init__(self, model: FvadModel, recipe: AudioRecipe) -> None:
        super().__init__()
        self.model, self._recipe, self._weights = model, recipe, recipe.loss_weights

    def forward(self, rows: Rows) -> Tensor:
        batch = Batch(rows["activity"], rows.get("waveform"), rows.get("features"))
        with computing_in(self.model.info.precision, self.model.device):
            signals = self.model.signals(batch, self._weights)
        weight, labelled = rows["weight"], rows["weight"] > 0
        total_weight, n_real = rows["totals"].clamp(min=1e-9)
        nll, is_right = _fvad(signals["fvad"].float(), rows["fvad"])
        losses = {"fvad": (nll * weight).sum() / total_weight}
        for task in list(self._weights)[1:]:
            logits, targets = signals[task].float(), rows[task]
            if task == "vad":
                by_frame = _binary(logits, targets)
            else:
                alpha = getattr(self._recipe, f"{task}_alpha")
                by_frame = _focal(logits, targets, alpha, self._recipe.event_focal_gamma)
            losses[task] = (by_frame.mean(dim=2) * rows["real"]).sum() / n_real
        loss = torch.stack([self._weights[task] * losses[task] for task in losses]).sum()
        sums = (nll * labelled).sum(), (is_right & labelled).sum(), labelled.sum(), weight.sum()
        return torch.stack([loss, *sums, *losses.values()])

    def metrics(self, sums: Tensor, n_batches: int) -> dict[str, float]:
        """Losses are means over batches; `fvad_nll` and `acc` are unweighted means over frames."""
        loss, nll_sum, n_right, n_labelled, weight, *task_losses = sums.tolist()
        by_task = zip(self._weights, task_losses, strict=True)
        return {
            "loss": loss / n_batches,
            "fvad_nll": nll_sum / max(n_labelled, 1),
            "acc": n_right / max(n_labelled, 1),
            "valid_frames": n_labelled,
            "weighted_valid_frames": weight,
            "num_batches": float(n_batches),
            **{f"task_{task}_loss": task_loss / n_batches for task, task_loss in by_task},
        }
