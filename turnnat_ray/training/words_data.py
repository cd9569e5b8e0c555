"""The places in natural talk from which the word model learns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.words.model import SILENCES, spoken_words
from turnnat_ray.models.words.network import RARITY_EDGES, RESERVED, UNKNOWN, Inputs, token_ids
from turnnat_ray.models.words.script import CONTEXT_MS, Excerpts, Script
from turnnat_ray.models.words.spelling import tokens
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.timing.events import Category, find_events
from turnnat_ray.timing.places import Places
from turnnat_ray.training.words_recipe import WordsRecipe

WITHIN_SPEECH = len(Category)
"""The category of a place where nothing happens. Every sixteenth is kept."""
WITHIN_SPEECH_STRIDE = 16
DRAW_WEIGHTS = np.array([2, 1.5, 1, 0.4, 0.7, 0.2, 0.3])
"""By category. Replies are few, and hesitations easy."""
# Words are hidden at random, as other talk has other words: some of all but the commonest, and in
# some excerpts all that could name a topic.
HIDDEN_SHARE, TOPICLESS_SHARE = 0.1, 0.3
LAST_COMMON_ID, LAST_PLAIN_ID = RARITY_EDGES[1:3]


class Talk(NamedTuple):
    """A recording with its words."""

    id: str
    activity: Bools
    said: Annotation


class Examples(NamedTuple):
    """Places as they were, and with words from elsewhere of the same speaker after them."""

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


def _places(script: Script, activity: Bools) -> tuple[Places, Ints]:
    events = find_events(activity)
    within = [column[::WITHIN_SPEECH_STRIDE] for column in script.within_speech()]
    places = Places(*map(np.concatenate, zip(Places.of(events), within, strict=True)))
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
            script = Script(talk.activity, talk.said, recipe.language, is_tidied)
            places, category = _places(script, talk.activity)
            is_known = (excerpts := script.excerpts(places)).are_known
            ids.append(token_ids(script.tokens, listed))
            ranges.append(n_tokens + np.stack(excerpts)[:, is_known])
            speaker = 2 * number + places.later
            columns.append(np.stack([category, speaker, places.after_ms])[:, is_known])
            spoken = spoken_words(script.tokens)
            n_tokens, n_words = n_tokens + len(script.tokens), n_words + len(spoken)
            n_listed += sum(word in listed for word in spoken)
        self.ids, self.excerpts = np.concatenate(ids), Excerpts(*np.concatenate(ranges, axis=1))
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
