"""The word model's inputs and arithmetic. It runs on NumPy's arrays, and trains on torch's."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from turnnat_ray.arrays import Floats, Ints
from turnnat_ray.models.words.script import Excerpts
from turnnat_ray.models.words.spelling import BREAK

PADDING, UNKNOWN, BREAK_ID = range(3)
RESERVED = ("_padding_", "_unknown_", BREAK)
"""A vocabulary starts with these; its words follow, the commonest first."""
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
    """A row for each place. Tokens are in order of distance from it."""

    before: Any
    after: Any
    cues: Any
    """What the words after repeat from those around them; these carry over to any topic."""

    @classmethod
    def of(cls, ids: Ints, excerpts: Excerpts) -> "Inputs":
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
    """What the network makes of each place."""

    entry: Any
    """That the partner starts to speak after these words, whatever follows."""
    shift: Any
    """That the words after are another speaker's than those before."""
    fit_of_hold: Any
    """That they are the ones which truly followed, not others of their speaker's."""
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
