"""Conversations with word times, from scripts."""

import numpy as np

from turnnat_ray.timing.segments import Segments

WORD_S = 0.3


def spoken(*lines, by_word=True):
    """Take (channel, silence before in seconds, text); a negative silence is an overlap."""
    rows, time_s = [], 0
    for channel, silence_s, text in lines:
        start_s, words = time_s + silence_s, text.split()
        time_s = start_s + WORD_S * len(words)
        if by_word:
            rows += [
                (channel, start_s + WORD_S * n, start_s + WORD_S * (n + 1), word)
                for n, word in enumerate(words)
            ]
        else:
            rows.append((channel, start_s, time_s, text))
    return Segments.of(rows, time_s + 1)


def invented_talk(seed, n_turns=60, keeps_the_rule=True):
    """Return talk in an invented language, in which a turn opens with "sa" and closes with "ka"."""
    rng, lines = np.random.default_rng(seed), []
    stems = ["miru", "tola", "ven", "oshi", "pado", "lume", "nek", "zuri"]
    for turn in range(n_turns):
        n_phrases = rng.integers(1, 4)
        for phrase in range(n_phrases):
            opens, closes = phrase == 0, phrase == n_phrases - 1
            if not keeps_the_rule:
                opens, closes = rng.random(2) < 0.5
            words = ["sa" if opens else "et", *rng.choice(stems, 4), "ka" if closes else "te"]
            lines.append((turn % 2, rng.uniform(0.4, 0.8), " ".join(words)))
    return spoken(*lines)
