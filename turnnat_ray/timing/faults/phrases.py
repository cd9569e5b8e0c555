"""What words say about a possible fault. The lists are English; other text decides nothing."""

import re

from turnnat_ray.timing.words import has_question_mark, words

LAST_WORDS = 12
"""Where the text has no punctuation, this many stand for its last sentence."""
_ASSENT = re.compile(
    r"((yeah?|yep|yes|yup|right|ok|okay|alright|all right|sure|mm|mhm|mmhm|hmm?|hum|uh|huh|um|oh|"
    r"ah|true|exactly|wow|great|good|cool|fine|perfect|i see|got it|sounds good|thanks|thank you|"
    r"no problem|no worries) )+"
)
_LEAVES_SENTENCE_OPEN = frozenset({
    "and", "but", "or", "because", "the", "a", "an", "my", "your", "our", "of", "um", "uh", "er",
})  # fmt: skip
_PROTEST = re.compile(r"\b(stop|wait|no|hold on|hang on|sorry|excuse me|actually|hello|pardon)\b")
_A_WHILE = r"(moment|second|sec|minute)"
_ASKS_FOR_TIME = re.compile(
    rf"\b((just|give me|wait) (a|one) {_A_WHILE}|one moment|hold on|hang on|please (hold|wait)|"
    rf"bear with|let me (check|look|see|find|think|pull|get|grab))\b|^(a|one) {_A_WHILE}( please)?$"
)
_FAREWELL = re.compile(
    r"\b(bye|goodbye|good night|take care(?! of)|"
    r"have a (good|great|nice|lovely|wonderful) (day|one|night|evening|afternoon|weekend|rest))\b"
)
_THANKS_ALONE = re.compile(
    r"((no|ok|okay|great|alright) )*(thanks|thank you|you too)( \w+ much)?( you too)?"
)
_REQUEST = re.compile(
    r"\b(please (say|tell|give|enter|state|spell)|(can|could|may) (you|i have))\b"
)
_PROMPTS_AGAIN = re.compile(
    r"\b(still (there|with)|are you there|hear me|(didn['’]t|did not) (catch|hear))\b|^hello$"
)
_SENTENCE_END = re.compile(r"[.!?。！？؟][\"'”’)\s]*$")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?=\S)")


def _plain(text: str) -> str:
    return " ".join(words(text))


def _last_sentence(text: str) -> str:
    """Pass over a closing "Thanks.", which changes nothing of what was asked."""
    sentences = [one for one in _SENTENCE_BREAK.split(text) if not is_assent(one)] or [text]
    return " ".join(sentences[-1].split()[-LAST_WORDS:])


def is_assent(text: str) -> bool:
    """Tell whether there are words, and all are of the kind that a listener murmurs."""
    return bool(_ASSENT.fullmatch(f"{_plain(text)} "))


def says_something(text: str) -> bool:
    """Tell whether there are English words, and they are more than assent."""
    return (
        (plain := _plain(text).replace("’", "")).isascii() and bool(plain) and not is_assent(text)
    )


def is_protest(text: str) -> bool:
    """Tell whether a few words ask the speaker to stop."""
    return not is_assent(text) and bool(_PROTEST.search(_plain(text)))


def asks_for_time(text: str) -> bool:
    """Tell whether the last words announce a wait, as "one moment" does."""
    return bool(_ASKS_FOR_TIME.search(_plain(_last_sentence(text)))) and not wants_an_answer(text)


def wants_an_answer(text: str) -> bool:
    """Tell whether the last words are a question or a request."""
    last = _last_sentence(text)
    return has_question_mark(last) or bool(_REQUEST.search(_plain(last)))


def is_farewell(text: str) -> bool:
    """Tell whether the last words end a call."""
    says_so = _FAREWELL.search(_plain(_last_sentence(text))) and not wants_an_answer(text)
    return bool(says_so or _THANKS_ALONE.fullmatch(_plain(text)))


def prompts_again(text: str) -> bool:
    """Tell whether words ask for an answer that has not come."""
    return bool(_PROMPTS_AGAIN.search(_plain(text)))


def is_unfinished(text: str) -> bool:
    """Tell whether words stop where no sentence can."""
    is_open = not ends_sentence(text) and not _LEAVES_SENTENCE_OPEN.isdisjoint(words(text)[-1:])
    return is_open or text.rstrip().endswith((",", "...", "…"))


def ends_sentence(text: str) -> bool:
    """Tell whether text ends with the punctuation of a whole sentence."""
    return bool(_SENTENCE_END.search(text)) and not text.rstrip().endswith("...")
