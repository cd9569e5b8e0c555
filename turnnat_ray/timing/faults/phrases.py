"""What words say about a possible fault. The lists are English; other text decides nothing."""

import re

from turnnat_ray.timing.words import has_question_mark, words

_ASSENT = frozenset({
    "yeah", "yep", "yes", "yea", "yup", "right", "ok", "okay", "alright", "all", "sure", "mm",
    "mhm", "mmhm", "hm", "hmm", "hum", "uh", "huh", "um", "oh", "ah", "true", "exactly", "wow",
    "great", "good", "cool", "i", "see", "got", "it",
})  # fmt: skip
_LEAVES_SENTENCE_OPEN = frozenset({
    "and", "but", "or", "because", "the", "a", "an", "my", "your", "our", "of", "um", "uh", "er",
})  # fmt: skip
_PROTEST = re.compile(r"\b(stop|wait|no|hold on|hang on|sorry|excuse me|actually|hello|pardon)\b")
_ASKS_FOR_TIME = re.compile(
    r"\b((one|a) (moment|second|sec|minute)|hold on|hang on|please hold|please wait|bear with|"
    r"let me (check|look|see|find|think|pull|get|grab))\b"
)
_FAREWELL = re.compile(r"\b(bye|goodbye|good night|take care|have a (good|great|nice))\b")
_THANKS_ALONE = re.compile(
    r"((no|ok|okay|great|alright) )*(thanks|thank you|you too)( \w+ much)?( you too)?"
)
_CHECKS_IN = re.compile(r"\b(still (there|with)|are you there|hear me|hello)\b")
_SENTENCE_END = re.compile(r"[.!?。！？؟][\"'”’)\s]*$")


def _plain(text: str) -> str:
    return " ".join(words(text))


def is_assent(text: str) -> bool:
    """Tell whether there are words, and all are of the kind that a listener murmurs."""
    return bool(spoken := words(text)) and _ASSENT.issuperset(spoken)


def is_protest(text: str) -> bool:
    """Tell whether a few words ask the speaker to stop."""
    return bool(_PROTEST.search(_plain(text)))


def asks_for_time(text: str) -> bool:
    """Tell whether the last words announce a wait, as "one moment" does."""
    return bool(_ASKS_FOR_TIME.search(_plain(text))) and not has_question_mark(text[-3:])


def is_farewell(text: str) -> bool:
    """Tell whether words end a call."""
    return bool(_FAREWELL.search(plain := _plain(text)) or _THANKS_ALONE.fullmatch(plain))


def checks_in(text: str) -> bool:
    """Tell whether words ask if the partner is still there."""
    return bool(_CHECKS_IN.search(_plain(text)))


def is_unfinished(text: str) -> bool:
    """Tell whether words stop where no sentence can."""
    last = words(text)[-1:]
    return text.rstrip().endswith((",", "...", "…")) or not _LEAVES_SENTENCE_OPEN.isdisjoint(last)


def ends_sentence(text: str) -> bool:
    """Tell whether text ends with the punctuation of a whole sentence."""
    return bool(_SENTENCE_END.search(text)) and not text.rstrip().endswith("...")
