"""Training the word model on the boundaries between words in natural talk."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.words.model import (
    RARITY_EDGES,
    RESERVED,
    SILENCES,
    UNKNOWN,
    Inputs,
    Weights,
    WordModel,
    WordModelInfo,
    calibrated_levels,
    forward,
    oddness,
    spoken_words,
    token_ids,
    weight_shapes,
)
from turnnat_ray.models.words.tokens import CONTEXT_MS, TokenRanges, TokenTimeline, tokens
from turnnat_ray.timing.events import Category, EventBoundaries, find_events
from turnnat_ray.timing.segments import Segments
from turnnat_ray.training.loop import DistributedContext, SteppedTask
from turnnat_ray.training.recipe import WordsRecipe

WITHIN_SPEECH = len(Category)
"""The category of a place where nothing happens. Every sixteenth is kept."""
WITHIN_SPEECH_STRIDE = 16
DRAW_WEIGHTS = np.array([2, 1.5, 1, 0.4, 0.7, 0.2, 0.3])
"""How often each category is drawn. Replies are rare and hesitations easy, so replies get more."""
# Words are hidden at random, as other talk has other words: some of all but the commonest, and in
# some excerpts all that could name a topic.
HIDDEN_SHARE, TOPICLESS_SHARE = 0.1, 0.3
LAST_COMMON_ID, LAST_PLAIN_ID = RARITY_EDGES[1:3]


class Talk(NamedTuple):
    """A recording with its words."""

    id: str
    activity: Bools
    said: Segments


class Examples(NamedTuple):
    """Real boundaries between words, and fakes with other words of the same speaker after them."""

    real: Inputs
    swapped: Inputs
    category: Ints
    is_swapped: Bools
    """False where the other words came from too near to count as others."""


def vocabulary_of(talks: Iterable[Talk], recipe: WordsRecipe) -> list[str]:
    """Return the reserved tokens, and then the commonest words."""
    counts: Counter[str] = Counter()
    for talk in talks:
        counts.update(token for text in talk.said.texts for token in tokens(text, recipe.language))
    commonest = sorted(counts.keys() - RESERVED, key=lambda token: (-counts[token], token))
    return [*RESERVED, *commonest][: recipe.vocabulary_size]


def _places(script: TokenTimeline, activity: Bools) -> tuple[EventBoundaries, Ints]:
    events = find_events(activity)
    within = [column[::WITHIN_SPEECH_STRIDE] for column in script.within_speech()]
    places = EventBoundaries(
        *map(np.concatenate, zip(EventBoundaries.of(events), within, strict=True))
    )
    return places, np.r_[events.category, np.full(len(within[0]), WITHIN_SPEECH)]


def _hidden(ids: Ints, rng: np.random.Generator) -> Ints:
    is_hidden = (ids > LAST_COMMON_ID) & (rng.random(ids.shape) < HIDDEN_SHARE)
    is_hidden |= (ids > LAST_PLAIN_ID) & (rng.random((len(ids), 1)) < TOPICLESS_SHARE)
    return np.where(is_hidden, UNKNOWN, ids)


class WordCorpus:
    """A split's tokens and places in memory: about 0.4 MB for an hour of talk."""

    def __init__(
        self, talks: Iterable[Talk], vocabulary: Sequence[str], recipe: WordsRecipe, split: str
    ) -> None:
        self._recipe, self._hides_words = recipe, split == "train"
        listed = {token: number for number, token in enumerate(vocabulary)}
        ids, ranges, columns, n_tokens, n_words, n_listed = [], [], [], 0, 0, 0
        for number, talk in enumerate(talks):
            rng = np.random.default_rng(storage.seed_from(recipe.seed, talk.id))
            is_tidied = rng.random() < recipe.tidied_share
            script = TokenTimeline(talk.activity, talk.said, recipe.language, is_tidied)
            places, category = _places(script, talk.activity)
            is_known = (excerpts := script.excerpts(places)).are_known
            ids.append(token_ids(script.tokens, listed))
            ranges.append(n_tokens + np.stack(excerpts)[:, is_known])
            speaker = 2 * number + places.later
            columns.append(np.stack([category, speaker, places.after_ms])[:, is_known])
            spoken = spoken_words(script.tokens)
            n_tokens, n_words = n_tokens + len(script.tokens), n_words + len(spoken)
            n_listed += sum(word in listed for word in spoken)
        self.ids, self.excerpts = np.concatenate(ids), TokenRanges(*np.concatenate(ranges, axis=1))
        self.category, self._speaker, self._onset_ms = np.concatenate(columns, axis=1)
        for needed in (Category.REPLY, Category.PAUSE):
            if (self.category == needed).sum() < 2:
                raise InputError(
                    f"the {len(ids):,} {split} recording(s) have too few {needed.name.lower()} "
                    "events with words on both sides; give more talk, transcripts with word times, "
                    f"or --set {split}_partition=all if the recipe takes only a part"
                )
        self.known_share = n_listed / max(1, n_words)
        self._drawn_below = np.cumsum(DRAW_WEIGHTS[self.category])
        silences = np.flatnonzero(np.isin(self.category, SILENCES))
        self._silences = silences[np.argsort(self._speaker[silences], kind="stable")]
        self._silences_speaker = self._speaker[self._silences]

    def _others(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """Draw, for each place, a silence that the same speaker ends."""
        first, stop = (
            np.searchsorted(self._silences_speaker, self._speaker[rows] + n) for n in (0, 1)
        )
        return self._silences.take(rng.integers(first, np.maximum(stop, first + 1)), mode="clip")

    def batch(self, number: int) -> Examples:
        """Draw a global batch from its number alone, whoever asks and whenever."""
        rng = np.random.default_rng(storage.seed_from(self._recipe.seed, number))
        drawn = self._drawn_below[-1] * rng.random(self._recipe.batch_size)
        others = self._others(rows := np.searchsorted(self._drawn_below, drawn), rng)
        excerpts = self.excerpts.at(rows)
        real = Inputs.of(self.ids, excerpts)
        swapped = Inputs.of(self.ids, excerpts._replace(after=self.excerpts.after[others]))
        if self._hides_words:
            before = _hidden(real.before, rng)
            real, swapped = (
                one._replace(before=before, after=_hidden(one.after, rng))
                for one in (real, swapped)
            )
        is_far = np.abs(self._onset_ms[rows] - self._onset_ms[others]) > 2 * CONTEXT_MS
        return Examples(real, swapped, self.category[rows], is_far)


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
        self._about = WordModelInfo(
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
