"""Joining what Whisper's tokenizer splits off into whole words."""

from collections.abc import Iterable
from typing import NamedTuple


class Word(NamedTuple):
    """A word with its punctuation, and Whisper's loose times."""

    text: str
    start_ms: int
    end_ms: int


def _is_spaced(character: str) -> bool:
    """Tell Latin, Greek, Cyrillic and the like from Thai, Chinese and what else has no spaces."""
    return character < "\u0e00"


def whole_words(parts: Iterable[Word]) -> list[Word]:
    """Put marks with their words, and the halves of "drop-off" or "4.50" together.

    A mark adds nothing to its word's time, as Whisper aligns it with the silence that follows.

    >>> parts = [" It", "'s", " $", "4", ".", "50", ".", " ¿", "Qué", "?"]
    >>> [word.text for word in whole_words(Word(part, 0, 0) for part in parts)]
    ["It's", '$4.50.', '¿Qué?']
    """
    words: list[Word] = []
    opening = ""
    for text, start_ms, end_ms in parts:
        is_word = any(map(str.isalnum, text))
        goes_on = bool(words) and not opening and not text.startswith(" ")
        if not is_word and goes_on:
            words[-1] = words[-1]._replace(text=words[-1].text + text)
        elif not is_word:
            opening = text
        elif goes_on and _is_spaced(text[0]) and _is_spaced(words[-1].text[-1]):
            words[-1] = Word(words[-1].text + text, words[-1].start_ms, end_ms)
        else:
            # A mark that stands alone is dropped, so that no span holds a space.
            words.append(Word((opening + text).split()[-1], start_ms, end_ms))
            opening = ""
    return words
