"""A spliced call's true words, written as different kinds of transcript write them."""

import re
from dataclasses import replace

import numpy as np

from turnnat_ray.timing.segments import Segments

MAX_LATE_S = 0.25


def loose_words(truth, rng):
    """A span for each word, without case or punctuation, and each phrase somewhat late."""
    rows = []
    for segment in truth.to_json():
        tokens = re.sub(r"[.,?!]", "", segment["text"]).lower().split()
        shares = np.cumsum([0, *map(len, tokens)]) / max(1, len("".join(tokens)))
        times_s = segment["start"] + shares * (segment["end"] - segment["start"])
        times_s += rng.uniform(0, MAX_LATE_S)
        rows += [(segment["channel"], *times_s[n : n + 2], word) for n, word in enumerate(tokens)]
    return Segments.of(rows, truth.duration_ms / 1000)


def full_stops(truth, rng):
    """A full stop after every phrase, even one that was broken off."""
    return replace(truth, texts=[re.sub(r"(?<=\w)$", ".", text) for text in truth.texts])


FORMS = {"segments": lambda truth, rng: truth, "loose words": loose_words, "full stops": full_stops}
