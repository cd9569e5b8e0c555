"""Splitting a transcript's text into words, and telling what kind of utterance it is."""

from collections.abc import Sequence
from itertools import accumulate

from turnnat_ray.patterns import regex

# Scripts without spaces: a Han or kana character, or a few Thai, Lao, Burmese or Khmer letters,
# stand for one word. Combining marks are not `\w`, yet belong to their word.
_WORD = regex(
    r"[\u3040-\u30ff\u3400-\u9fff]"
    r"|[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]{1,4}"
    r"|(?:[^\W\u3040-\u9fff]|['’\u0300-\u036f\u0900-\u0dff])+"
)
_NON_SPEECH_TAG = regex(r"\[{1,3}[^\[\]]*\]|<[^<>]*>")
_QUESTION_MARKS = frozenset("?？¿؟")
_QUESTION_WORDS = frozenset({"what", "why", "how", "when", "where", "who"})
_OPENERS = frozenset({"yeah", "yep", "yes", "right", "ok", "okay", "mm", "hm", "uh", "oh"})
_BACKCHANNEL_PHRASES = _OPENERS | {
    "mhm", "hmm", "um", "yea", "sure", "true", "exactly", "wow",
    "uh huh", "um hum", "mm hmm", "oh wow", "hell yeah", "yeah yeah", "yeah right",
}  # fmt: skip
MAX_BACKCHANNEL_WORDS = 4


def words(text: str) -> list[str]:
    """Split text of any script into lower-case words, without tags such as `[noise]`."""
    return _WORD.findall(_NON_SPEECH_TAG.sub(" ", text).casefold())


def has_question_mark(text: str) -> bool:
    """Tell whether a text has a question mark, of any of several scripts."""
    return not _QUESTION_MARKS.isdisjoint(text)


def is_backchannel_phrase(text: str) -> bool:
    """Tell whether a text is nothing but a listed backchannel, and no question."""
    return " ".join(words(text)) in _BACKCHANNEL_PHRASES and not has_question_mark(text)


def could_be_backchannel(text: str) -> bool:
    """Tell whether a short utterance's text, if any, fits a backchannel."""
    spoken = words(text)
    if has_question_mark(text) or _QUESTION_WORDS.intersection(spoken):
        return False
    if not spoken or is_backchannel_phrase(text):
        return True
    # The lists are English, so other scripts are judged by length alone.
    opens_like_one = spoken[0] in _OPENERS or not spoken[0].isascii()
    return opens_like_one and len(spoken) <= MAX_BACKCHANNEL_WORDS


_SENTENCE_END = regex(r"[.!?][\"'”’)\s]*$")
TRAILS_OFF = regex(r"(\.\.\.|…)[\"”\s]*$")


def ends_sentence(text: str) -> bool:
    """Tell whether text ends with the punctuation of a whole sentence."""
    return bool(_SENTENCE_END.search(text)) and not TRAILS_OFF.search(text)


SNAP_LETTERS = 12
"""A cut within a text moves to the end of a sentence if one is this near."""


def word_boundary(tokens: Sequence[str], share: float, choices: range) -> int:
    """Return how many of a segment's words are spoken in the first `share` of its time.

    Each letter is taken to last equally long. The result is one of the `choices`.

    >>> word_boundary("Yes. And then we left".split(), 0.4, range(6))
    1
    """
    letters = [0, *accumulate(len(token) + 1 for token in tokens)]
    distances = {n: abs(letters[n] - share * letters[-1]) for n in choices}
    sentence_ends = [n for n in choices if 0 < n < len(tokens) and ends_sentence(tokens[n - 1])]
    near = [n for n in sentence_ends if distances[n] <= SNAP_LETTERS]
    return min(near or choices, key=distances.__getitem__)
