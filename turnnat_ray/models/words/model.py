"""The word model: its arithmetic, its file, and the surprise of the words at each event."""

import hashlib
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import ValidationError

from turnnat_ray.arrays import Doubles, Floats, Ints
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.words.tokens import (
    BREAK,
    FRAGMENT,
    HIDDEN,
    NUMBER,
    TokenRanges,
    TokenTimeline,
)
from turnnat_ray.settings import Settings
from turnnat_ray.timing.events import Category, EventBoundaries, Events

PADDING, UNKNOWN, BREAK_ID = range(3)
RESERVED = ("_padding_", "_unknown_", BREAK)
"""A vocabulary starts with these; its words follow, the commonest first."""
# The network is small on purpose: a sentence encoder 150 times its size caught no more insertions.
N_NEAR, N_READ = 6, 14
"""Tokens read on each side of a silence: the nearest in order, the others as a bag."""
N_CONTEXT = 24
RARITY_EDGES = np.array([15, 60, 200, 800])
"""Ranks that divide words into bands. The rarer a word, the more its return says."""
N_CUES = 17
FIRST_UNLISTED_ID = 1 << 20

Weights = Mapping[str, Any]


def token_ids(tokens: Sequence[str], ids: Mapping[str, int]) -> Ints:
    """Number tokens. Each unlisted word has a number too, so that it can be seen to recur."""
    unlisted = {
        t: FIRST_UNLISTED_ID + zlib.crc32(t.encode()) // 4 for t in set(tokens) - ids.keys()
    }
    return np.array([ids.get(token) or unlisted[token] for token in tokens], np.int64)


def _gathered(ids: Ints, ranges: Ints, n_tokens: int, from_end: bool = False) -> Ints:
    steps = np.arange(n_tokens)
    slots = ranges[:, 1:] - 1 - steps if from_end else ranges[:, :1] + steps
    return np.where(steps < ranges[:, 1:] - ranges[:, :1], ids.take(slots, mode="clip"), PADDING)


class Inputs(NamedTuple):
    """The network's input, with a row for each place. Tokens are in order of distance from it."""

    before: Any
    after: Any
    cues: Any
    """How the words after a place repeat nearby words. Such cues do not depend on the topic."""

    @classmethod
    def of(cls, ids: Ints, excerpts: TokenRanges) -> "Inputs":
        """Take the numbered tokens of a script, and its excerpts."""
        before = _gathered(ids, excerpts.before, N_READ, from_end=True)
        after = _gathered(ids, excerpts.after, N_READ)
        past = np.hstack(
            [
                _gathered(ids, own, N_CONTEXT, from_end=True)
                for own in (excerpts.own_past, excerpts.partner_past)
            ]
        )
        future = _gathered(ids, excerpts.partner_future, N_CONTEXT)
        return cls(before, after, _cues(before, after, past, future))


def _cues(before: Ints, after: Ints, past: Ints, future: Ints) -> Floats:
    is_word = after > BREAK_ID
    in_band = np.searchsorted(RARITY_EDGES, after)[..., None] == 1 + np.arange(len(RARITY_EDGES))

    def n_repeated(others: Ints) -> Ints:
        is_repeated = (after[:, :, None] == others[:, None, :]).any(axis=2)
        return np.minimum((in_band & is_repeated[..., None]).sum(axis=1), 2)

    is_same = (after[:, :, None] == before[:, None, :]) & is_word[..., None]
    n_repeated_pairs = (is_same[:, :-1, 1:] & is_same[:, 1:, :-1]).any(axis=2).sum(axis=1)
    cues = [
        n_repeated(before),
        np.minimum(n_repeated_pairs, 2)[:, None],
        is_same[:, 0, :3],
        in_band.sum(axis=1)[:, 1:] / 2,
        n_repeated(past)[:, 1:],
        n_repeated(future)[:, 1:],
    ]
    return np.hstack(cues, dtype=np.float32)


class Logits(NamedTuple):
    """The network's outputs for each place, as logits."""

    entry: Any
    """The partner starts to speak after the words before, whatever follows."""
    shift: Any
    """The words after are another speaker's than those before."""
    fit_of_hold: Any
    """The words after truly followed, and were not swapped for others of the same speaker."""
    fit_of_shift: Any


def weight_shapes(n_tokens: int, embedding_size: int, hidden_size: int) -> dict[str, list[int]]:
    """Return the shape of each weight, by name."""
    side = {
        "near": [N_NEAR * embedding_size, hidden_size],
        "far": [embedding_size, hidden_size],
        "bias": [hidden_size],
        "joint": [hidden_size, hidden_size],
        "direct": [hidden_size, len(Logits._fields)],
    }
    return {
        "embedding": [n_tokens, embedding_size],
        **{f"{name}.{part}": shape for name in ("before", "after") for part, shape in side.items()},
        "both.joint": [hidden_size, hidden_size],
        "cues.joint": [N_CUES, hidden_size],
        "joint.bias": [hidden_size],
        "joint.out": [hidden_size, len(Logits._fields)],
        "out.bias": [len(Logits._fields)],
    }


def _side(weights: Weights, name: str, ids: Any) -> Any:
    is_listed = ids < len(weights["embedding"])
    vectors = weights["embedding"][ids * is_listed + UNKNOWN * ~is_listed]
    near = vectors[:, :N_NEAR].reshape(len(ids), len(weights[f"{name}.near"]))
    hidden = near @ weights[f"{name}.near"] + vectors[:, N_NEAR:].mean(1) @ weights[f"{name}.far"]
    return (hidden + weights[f"{name}.bias"]).clip(min=0)


def forward(weights: Weights, inputs: Inputs) -> Logits:
    """Run the network."""
    before, after = _side(weights, "before", inputs.before), _side(weights, "after", inputs.after)
    parts = {"before": before, "after": after, "both": before * after, "cues": inputs.cues}
    joint = sum((x @ weights[f"{name}.joint"] for name, x in parts.items()), weights["joint.bias"])
    alone = before @ weights["before.direct"] + weights["out.bias"]
    together = alone + after @ weights["after.direct"] + joint.clip(min=0) @ weights["joint.out"]
    return Logits(alone[:, 0], *together[:, 1:].T)


WORDS_FORMAT = "turnnat-words-v1"
BUILT_IN_WORD_MODEL = str(storage.ASSETS / "words.safetensors")
FIT_WEIGHT = 2.5
"""The weight of the fit against that of the shift, which carries over less well to other talk."""
LEVELS_NATS = np.linspace(0, 7, 71)
BATCH_PLACES = 4096
SILENCES = (Category.REPLY, Category.SHORT_REPLY, Category.PAUSE, Category.HESITATION)
MIN_KNOWN_SHARE = 0.4
"""Talk is taken for another language if the model knows less than this times `known_share`."""
MIN_TELLING_WORDS = 15
OWN_MODEL = "`turnnat train` makes a --word-model for another"
_ABOUT_KEY, _LEVELS_KEY = "about", "levels"


class WordSurprise(NamedTuple):
    """The surprise of the words at each event, in nats; NaN where they are not known."""

    fit: Doubles
    """The surprise of the words on both sides of a silence. For an overlap, the same as `entry`."""
    entry: Doubles
    """The surprise of the words after which someone came in."""


class WordModelInfo(Settings):
    """What a model's file says of it."""

    format: str = WORDS_FORMAT
    corpus: str
    language: str
    known_share: float
    """The share of the words in its training corpus that its vocabulary has."""
    vocabulary: list[str]


def oddness(weights: Weights, ids: Ints, excerpts: TokenRanges, categories: Ints) -> Doubles:
    """Return, for each of `WordSurprise`'s parts, how strongly the words speak against events."""
    found = np.full((len(WordSurprise._fields), len(categories)), np.nan)
    known = np.flatnonzero(excerpts.are_known)
    for first in range(0, len(known), BATCH_PLACES):
        rows = known[first : first + BATCH_PLACES]
        logits = forward(weights, Inputs.of(ids, excerpts.at(rows)))
        of_shift = -logits.shift - FIT_WEIGHT * logits.fit_of_shift
        of_hold = logits.shift - FIT_WEIGHT * logits.fit_of_hold
        by_category = [of_shift, of_shift, of_hold, of_hold, -logits.entry, -logits.entry]
        found[:, rows] = np.choose(categories[rows], by_category), -logits.entry
    return found


def calibrated_levels(found: Doubles, categories: Ints) -> Floats:
    """Return [part, category, level]: the `oddness` of natural events at each of `LEVELS_NATS`.

    Each category is set against itself, so that no outcome is surprising for being the rarer.
    Levels that so few events cannot show are NaN.
    """
    levels = np.full((len(found), len(Category), len(LEVELS_NATS)), np.nan, np.float32)
    for category in Category:
        own = found[:, (categories == category) & ~np.isnan(found[0])]
        if n_shown := int((np.exp(LEVELS_NATS) <= own.shape[1]).sum()):
            shares = 1 - np.exp(-LEVELS_NATS[:n_shown])
            levels[:, category, :n_shown] = np.quantile(own, shares, axis=1).T
    return levels


def spoken_words(tokens: Sequence[str]) -> list[str]:
    """Return the tokens that say which language is spoken."""
    return [token for token in tokens if token not in (BREAK, FRAGMENT, HIDDEN, NUMBER)]


@dataclass(frozen=True)
class WordModel:
    """Weights, with the natural events that their outputs are set against."""

    about: WordModelInfo
    weights: Weights
    levels: Floats
    sha256: str = ""
    """The hash of the file that it was read from."""

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each token's number."""
        return {token: number for number, token in enumerate(self.about.vocabulary)}

    def describe(self) -> dict[str, str]:
        """Return its entry in `run.json`."""
        return {"corpus": self.about.corpus, "language": self.about.language, "sha256": self.sha256}

    def _knows_the_words(self, script: TokenTimeline) -> bool:
        each = [spoken_words(part.tokens) for part in script.parts]
        telling = [each[0] + each[1], *(own for own in each if len(own) >= MIN_TELLING_WORDS)]
        least_share = MIN_KNOWN_SHARE * self.about.known_share
        return bool(telling[0]) and all(
            sum(word in self.ids for word in spoken) >= least_share * len(spoken)
            for spoken in telling
        )

    def why_unreadable(self, script: TokenTimeline, stated_language: str | None) -> str | None:
        """Say why it cannot read a conversation, if so."""
        language = self.about.language
        # What is no code of the same kind, such as "English", is left to the words.
        if len(stated := stated_language or "") == len(language) and stated != language:
            return f"the language is {stated}, and the word model's is {language}; {OWN_MODEL}"
        if not self._knows_the_words(script):
            return f"the words are not in the word model's language, {language}; {OWN_MODEL}"
        return None

    def entry_chance(self, script: TokenTimeline, places: EventBoundaries) -> Doubles:
        """Return the chance that the partner comes in, by the words before each place alone."""
        inputs = Inputs.of(token_ids(script.tokens, self.ids), script.excerpts(places))
        return 1 / (1 + np.exp(-forward(self.weights, inputs).entry.astype(np.float64)))

    def surprise(self, script: TokenTimeline, events: Events) -> WordSurprise:
        """Return -ln of the share of natural events of each category whose words are as odd."""
        ids = token_ids(script.tokens, self.ids)
        excerpts = script.excerpts(EventBoundaries.of(events))
        found = oddness(self.weights, ids, excerpts, events.category)
        nats = np.full_like(found, np.nan)
        for part, category in np.ndindex(self.levels.shape[:2]):
            levels, own = self.levels[part, category], events.category == category
            if (is_shown := ~np.isnan(levels)).sum() > 1:
                nats[part, own] = np.interp(
                    found[part, own], levels[is_shown], LEVELS_NATS[is_shown]
                )
        return WordSurprise(*nats)

    def to_safetensors(self) -> bytes:
        """Return its file. `about` is a tensor, as the library reads no metadata from bytes."""
        about = np.frombuffer(self.about.model_dump_json().encode(), np.uint8)
        return safetensors.numpy.save({**self.weights, _ABOUT_KEY: about, _LEVELS_KEY: self.levels})


@lru_cache(maxsize=2)
def _parsed(content: bytes) -> WordModel:
    weights = safetensors.numpy.load(content)
    about = WordModelInfo.model_validate(json.loads(weights.pop(_ABOUT_KEY).tobytes()))
    levels = weights.pop(_LEVELS_KEY)
    sizes = weights["embedding"].shape[-1], len(weights["joint.bias"])
    shapes = {name: list(weight.shape) for name, weight in weights.items()}
    if about.format != WORDS_FORMAT or shapes != weight_shapes(len(about.vocabulary), *sizes):
        raise KeyError(about.format)
    return WordModel(about, weights, levels, hashlib.sha256(content).hexdigest())


def read_word_model(location: str | None) -> WordModel:
    """Read a file that `turnnat train` wrote, or the built-in model."""
    try:
        return _parsed(storage.read_bytes(location or BUILT_IN_WORD_MODEL))
    except (safetensors.SafetensorError, KeyError, ValidationError, json.JSONDecodeError):
        raise InputError(
            f"{location} is no word model in the format {WORDS_FORMAT}; "
            "`turnnat train` makes one from a recipe such as configs/train_words.yaml"
        ) from None
