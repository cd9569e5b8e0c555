"""Turning text into tokens, so that transcribers' and recognisers' habits differ less."""

import re
import unicodedata
from functools import lru_cache

from turnnat_ray.corpus.formats.labels import is_speech
from turnnat_ray.timing.words import words

ENGLISH = "en"
BREAK, FRAGMENT, NUMBER, HIDDEN = "_break_", "_fragment_", "_number_", "_hidden_"
_TAG_OR_MASK = re.compile(r"\[{1,3}[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}|[*#]{2,}")
_FRAGMENT = re.compile(r"(?<!\w)\w++-++(?!\S)")
_ENGLISH_SPELLINGS = {
    variant: usual
    for usual, variants in {
        "uh": "er eh ah uhh",
        "um": "erm ehm em uhm umm",
        "mhm": "um-hum mm-hmm mm-hm mmhmm mhmm",
        "uhhuh": "uh-huh",
        "okay": "ok 'kay",
        "yeah": "yep yup yea aye",
        "all right": "alright",
        "going to": "gonna",
        "want to": "wanna",
        "kind of": "kinda",
        "because": "'cause",
        "until": "'til",
        # Recognisers write digits. "One" is mostly no number.
        NUMBER: "zero two three four five six seven eight nine ten eleven twelve thirteen fourteen "
        "fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy "
        "eighty ninety hundred thousand",
    }.items()
    for variant in variants.split()
}
_ENGLISH_VARIANT = re.compile(rf"(?<![\w'])({'|'.join(_ENGLISH_SPELLINGS)})(?![\w'])")
_DROPPED_BY_RECOGNISERS = {ENGLISH: frozenset({"uh", "um", FRAGMENT})}


@lru_cache(maxsize=1 << 16)
def tokens(text: str, language: str) -> tuple[str, ...]:
    """Return a text's words, without case or punctuation.

    >>> tokens("Erm, OK: th- that’s 40.", "en")
    ('um', 'okay', '_fragment_', "that's", '_number_')
    >>> tokens("to [REDACTED] [noise]", "en")
    ('to', '_hidden_')
    """
    text = unicodedata.normalize("NFC", text).casefold().replace("’", "'")
    text = _TAG_OR_MASK.sub(lambda found: f" {HIDDEN} " if is_speech(found[0]) else " ", text)
    text = _FRAGMENT.sub(FRAGMENT, text)
    if language == ENGLISH:
        text = _ENGLISH_VARIANT.sub(lambda found: _ENGLISH_SPELLINGS[found[0]], text)
    return tuple(NUMBER if word[0].isdigit() else word for word in words(text))


def survives_recognition(spoken: list[str], language: str) -> list[bool]:
    """Tell which tokens a recogniser would write: no fillers, fragments or repeated words.

    >>> survives_recognition(["i", "i", "uh", "see"], "en")
    [False, True, False, True]
    """
    dropped = _DROPPED_BY_RECOGNISERS.get(language, {FRAGMENT})
    return [
        token not in dropped and (token != following or token == NUMBER)
        for token, following in zip(spoken, [*spoken[1:], ""], strict=False)
    ]
