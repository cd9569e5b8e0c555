"""Training the word model on natural talk, and setting it against the validation talk."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from turnnat_ray.arrays import Bools
from turnnat_ray.models.words.model import About, WordModel, calibrated_levels, oddness
from turnnat_ray.models.words.network import Inputs, Weights, forward, weight_shapes
from turnnat_ray.timing.events import Category
from turnnat_ray.training.distributed import DistributedContext
from turnnat_ray.training.stepped import SteppedTask
from turnnat_ray.training.words_data import WITHIN_SPEECH, Examples, WordCorpus
from turnnat_ray.training.words_recipe import WordsRecipe

SHIFTS = (Category.REPLY, Category.SHORT_REPLY, Category.OVERLAP)
HOLDS = (Category.PAUSE, Category.HESITATION)
EMBEDDING_SCALE = 0.1
SIDE_LOSS_WEIGHT = 0.5


def _initial(name: str, shape: list[int]) -> Tensor:
    if name.endswith("bias"):
        return torch.zeros(shape)
    return torch.randn(shape) * (EMBEDDING_SCALE if name == "embedding" else (3 * shape[0]) ** -0.5)


class _Objective(nn.Module):
    def __init__(self, shapes: Mapping[str, list[int]], own_rows: slice) -> None:
        super().__init__()
        self._names, self._own_rows = list(shapes), own_rows
        self.values = nn.ParameterList(_initial(name, shape) for name, shape in shapes.items())

    @property
    def weights(self) -> Weights:
        return dict(zip(self._names, self.values, strict=True))

    def _own(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values[self._own_rows])

    def _mean(self, values: Tensor, counted: Bools) -> Tensor:
        """Return this worker's share of the mean over the whole batch's counted rows."""
        return (values * self._own(counted)).sum() / max(1, int(counted.sum()))

    def forward(self, batch: Examples) -> Tensor:
        real, swapped = (
            forward(self.weights, Inputs(*map(self._own, inputs)))
            for inputs in (batch.real, batch.swapped)
        )
        is_shift, is_hold = np.isin(batch.category, SHIFTS), np.isin(batch.category, HOLDS)
        is_entry = ~is_hold & (batch.category != WITHIN_SPEECH)
        shift_lead = torch.where(self._own(is_shift), real.shift, -real.shift)
        entry_lead = torch.where(self._own(is_entry), real.entry, -real.entry)
        fit, misfit = (
            torch.where(self._own(is_shift), one.fit_of_shift, one.fit_of_hold)
            for one in (real, swapped)
        )
        is_junction = is_shift | is_hold
        shift_nll = self._mean(softplus(-shift_lead), is_junction)
        fit_nll = self._mean(softplus(-fit) + softplus(misfit), is_junction & batch.is_swapped)
        entry_nll = self._mean(softplus(-entry_lead), np.ones_like(is_entry))
        loss = shift_nll + SIDE_LOSS_WEIGHT * (fit_nll + entry_nll)
        return torch.stack([loss, shift_nll, self._mean((shift_lead > 0).float(), is_junction)])


class WordsTask(SteppedTask):
    """Learns who speaks next, which words truly follow, and where people come in."""

    weights_file = "checkpoints/words.safetensors"
    metrics = ("loss", "shift_nll", "acc")

    def __init__(
        self,
        recipe: WordsRecipe,
        vocabulary: Sequence[str],
        corpora: dict[str, WordCorpus],
        context: DistributedContext,
    ) -> None:
        torch.manual_seed(recipe.seed)
        shapes = weight_shapes(len(vocabulary), recipe.embedding_size, recipe.hidden_size)
        self._network = _Objective(shapes, slice(context.rank, None, context.world_size))
        self._natural = corpora["val"]
        self._about = About(
            corpus=recipe.corpus,
            language=recipe.language,
            known_share=self._natural.known_share,
            vocabulary=list(vocabulary),
        )
        super().__init__(recipe, corpora, context, self._network, self._network)

    def weights_bytes(self, step: int) -> bytes:
        weights = {name: one.detach().numpy() for name, one in self._network.weights.items()}
        natural = self._natural
        is_event = natural.category != WITHIN_SPEECH
        excerpts = natural.excerpts.at(is_event)
        found = oddness(weights, natural.ids, excerpts, categories := natural.category[is_event])
        levels = calibrated_levels(found, categories)
        return WordModel(self._about, weights, levels).to_safetensors()
