"""Joining Whisper's tokens into whole words."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

# Thai, Lao, Burmese, Khmer, kana and Han have no spaces, so each token stands for a word.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef]")
_ENDS_IN_DIGIT = re.compile(r"\d\W?$")


class Word(NamedTuple):
    """A word with its punctuation, or one token of it, and Whisper's loose times."""

    text: str
    start_ms: int
    end_ms: int


def whole_words(tokens: Iterable[Word], piece_at: Callable[[int], int] = lambda _: 0) -> list[Word]:
    """Join tokens, but part a number that is read out over several pieces of speech.

    A mark adds nothing to its word's time, as Whisper aligns it with the silence that follows.

    >>> tokens = [" It", "'s", " $", "4", ".", "50", ".", " ¿", "Qu", "é", "?"]
    >>> [word.text for word in whole_words(Word(token, 0, 0) for token in tokens)]
    ["It's", '$4.50.', '¿Qué?']
    """
    words: list[Word] = []
    opening = ""
    for text, start_ms, end_ms in tokens:
        last = words[-1] if words and not opening and not text.startswith(" ") else None
        if not any(map(str.isalnum, text)):
            if last:
                words[-1] = last._replace(text=last.text + text.strip())
            else:
                # A mark that stands alone is dropped, so that no word holds a space.
                opening = text if text.startswith(" ") else opening + text
            continue
        if last and text[0].isdigit() and _ENDS_IN_DIGIT.search(last.text):
            goes_on = piece_at(last.end_ms) == piece_at(end_ms)
        else:
            goes_on = last is not None and not _UNSPACED.search(last.text[-1] + text[0])
        if last and goes_on:
            words[-1] = Word(last.text + text, last.start_ms, end_ms)
        else:
            words.append(Word((opening + text).split()[-1], start_ms, end_ms))
            opening = ""
    return words
