"""Telling where Whisper has looped, or has skipped speech."""

from collections.abc import Sequence

from turnnat_ray.models.whisper.packing import Piece
from turnnat_ray.models.whisper.spelling import Word

# Well over the fastest talk, with room for a neighbour's word that has strayed in.
MAX_WORDS_PER_S, SPARE_WORDS = 9, 3
MAX_CHARACTERS_PER_S, SPARE_CHARACTERS = 35, 20
MIN_SKIPPED_MS = 1000
"""A shorter piece without words is mostly a filler or a breath."""


def is_overfull(piece: Piece, words: Sequence[Word]) -> bool:
    """Tell whether nobody could say so much in so little time."""
    length_s, n_characters = piece.length_ms / 1000, sum(len(word.text) for word in words)
    return (
        len(words) > SPARE_WORDS + MAX_WORDS_PER_S * length_s
        or n_characters > SPARE_CHARACTERS + MAX_CHARACTERS_PER_S * length_s
    )


def is_skipped(piece: Piece, words: Sequence[Word]) -> bool:
    """Tell whether a piece has no words, though it is long enough for several."""
    return not words and piece.length_ms >= MIN_SKIPPED_MS
