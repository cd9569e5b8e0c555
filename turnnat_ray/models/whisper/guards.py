"""Telling where Whisper has looped, skipped speech or invented it."""

import math
import zlib
from collections.abc import Mapping, Sequence

from turnnat_ray.models.whisper.packing import Piece
from turnnat_ray.models.whisper.spelling import Word

# Well over the fastest talk, with room for a neighbour's word that has strayed in.
MAX_WORDS_PER_S, SPARE_WORDS = 9, 3
MAX_CHARACTERS_PER_S, SPARE_CHARACTERS = 35, 20
MAX_COMPRESSION = 3
"""Talk shrinks to about half, and a loop to far less."""
MIN_CHARACTERS_PER_S = 2
NO_SPEECH_LEAD = 0.25
"""Whisper's own thresholds, a chance of 0.6 and a log-probability of -1, lie this far apart."""


def is_loop(piece: Piece, words: Sequence[Word]) -> bool:
    """Tell whether the words only repeat themselves, or are more than anyone could say."""
    length_s, text = piece.length_ms / 1000, "".join(word.text for word in words)
    return (
        len(words) > SPARE_WORDS + MAX_WORDS_PER_S * length_s
        or len(text) > SPARE_CHARACTERS + MAX_CHARACTERS_PER_S * length_s
        or len(text) > MAX_COMPRESSION * len(zlib.compress(text.encode()))
    )


def is_skipped(piece: Piece, words: Sequence[Word]) -> bool:
    """Tell whether a piece has next to no text. One under a second may be a filler or a breath."""
    n_characters = sum(len(word.text) for word in words)
    return n_characters < MIN_CHARACTERS_PER_S * (piece.length_ms // 1000)


def doubted_pieces(window: Mapping[Piece, Sequence[Word]]) -> list[Piece]:
    """Return those of a window's pieces that should be heard again."""
    # A loop crowds out all that follows, and spoils the times of what came before.
    if any(is_loop(piece, words) for piece, words in window.items()):
        return list(window)
    doubted, has_lost_words = [], False
    for piece, words in window.items():
        if has_lost_words or is_skipped(piece, words):
            doubted.append(piece)
        # What a skipped piece does have is mostly the start of the next.
        has_lost_words = bool(words) and is_skipped(piece, words)
    return doubted


def is_invented(no_speech_probability: float, mean_log_probability: float) -> bool:
    """Tell whether Whisper believes more in a window without speech than in its own tokens."""
    return no_speech_probability > math.exp(mean_log_probability) + NO_SPEECH_LEAD
