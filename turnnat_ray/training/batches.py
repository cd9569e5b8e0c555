"""A worker's rows of each global batch, read a little ahead of need."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from turnnat_ray.arrays import Ints
from turnnat_ray.training.audio_recipe import AudioRecipe
from turnnat_ray.training.chunks import Chunk, ChunkCorpus
from turnnat_ray.training.distributed import DistributedContext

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
