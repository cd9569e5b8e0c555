"""Whether English words stop in mid-sentence.

Many transcripts have no punctuation, and a recogniser puts a full stop after anything, so the words
decide first. Most words may end a sentence, and then they decide nothing.
"""

import re

from turnnat_ray.timing.words import has_question_mark, words

CLAUSE_WORDS = 10
"""Where the text has no punctuation, this many stand for its last clause."""

_SENTENCE_END = re.compile(r"[.!?][\"'”’)\s]*$")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\.\.)\s+(?=\S)")
_TRAILS_OFF = re.compile(r"(\.\.\.|…)[\"”\s]*$")
_CUT_WORD = re.compile(r"\w\]?\s?[-–—]+[\"”\s]*$")
_SPOKEN_NO = re.compile(r"\b(n?uh|huh|hum)-(uh|um)\b", re.IGNORECASE)
_LAST_NAME = re.compile(r"(?<=\w )(An?|The|My)(?=[.!?]?\s*$)")
"""With a capital inside a sentence, these are a letter or a name: "I want A", "my name is An"."""
_FILLERS = frozenset({"um", "umm", "uh", "uhh", "uhm", "er", "erm"})

_PERSON = r"(i|we|you|he|she|they)\b"
_PREPOSITION = r"(to|for|with|from|at|of|about|into)"
_NEVER_LAST = re.compile(
    r"\b(the|an|(?<!oh )(?<!my )my|your|our|their|and|(?<!just )because|if|unless|although|whether|"
    rf"than|very|every|{_PERSON}'(m|re|ve|ll|d)|(it|that|there|he|she|what)'s|"
    # Elsewhere "a" and "I" may be letters, and "we" the end of "shall we".
    rf"({_PREPOSITION}|in|on|and|need|want|like|have|has|had|get|got|make|book|just) a|"
    r"(it|there)'s a|"
    r"(but|because|if|when|that|so|then|think) (i|we|he|she|they)|and (we|he|she|they))$"
)
_ANNOUNCES = re.compile(
    r"\b(numbers?|name|address|e ?mail|code|postcode|zip|birth|birthday|date|id|password|pin|"
    r"amount|total|balance|destination|problem|question|reason|issue|thing|digits) "
    r"((on|of|for) (the|my|your) \w+ )?(is|are|was|would be|will be)$"
)
_WANTS_MORE = re.compile(
    rf"\b({_PREPOSITION}|(i|we) (need|want)|((i|we) would|i'd|we'd) like|(would|will) be|"
    r"at (\d+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve) (on|in))$"
)
_HAS_SUBJECT_ONLY = re.compile(r"\b(my|your|our|the)( \w+){1,3}(?<! it)(?<! there) (is|are|was)$")
_CLEFT = re.compile(
    r"\b(what|all) (i|we)( \w+)? (need|want|mean|meant|like|said)( to \w+)? (is|was)$"
)
# What a last "is" or "for" lacks may have come before it: "what it is", "the one I asked for".
_FRONT = r"\b(what|whatever|where|wherever|who|which|how|when|why|way|as)\b"
_FRONTED = re.compile(_FRONT)
# Without punctuation, the "how" of "how are you my name is" seems to be in the same clause.
_NEW_CLAUSE = re.compile(rf"{_FRONT}( (?!think|say|said)\S+){{2,}} my( \w+){{2,3}}$")
_STRANDED = re.compile(
    rf"\b(that's|that is|\w+ that {_PERSON}|(the|a|an|that|this|my|your)( \w+){{1,2}} {_PERSON}|"
    rf"(one|all|\w+thing|\w+one|\w+body|\w+where|lot) (that |else )?({_PERSON}|to \w)|"
    r"(the|a|an|no) \w+ to \w|(hard|easy|difficult|nice) to \w|from \w+( \w+)? on$)"
)
_IDIOM = re.compile(
    r"\b((sort|kind|care|heard|think|thought|aware|rid) of|(paid|accounted|spoken|called) for|"
    r"(dealt|begin|start|over) with|(just|round|and|hear|think|know|talk|forget) about|"
    r"(made|out) of|to \w+ with|"
    r"(love|happy|glad|have|got|used|able|going|forward|supposed|not|try|mean|meant|welcome) to|"
    r"^(it|that|i|we|you|he|she|they) (will|would) be|"
    # A recogniser's spelling of "too".
    r"(^me|^you|thank you|one) to)$"
)
_SHORT_ANSWER = re.compile(
    r"\b(yes|yeah|yep|sure|no|not|don't|didn't|if|think|guess|hope)\b.* "
    r"((like|want|need|plan|hope) to|like|want|be)$"
)
_MAY_GO_ON = re.compile(r"\b(but|or|a|of)$")
_SELDOM_LAST = re.compile(
    rf"\b({_PREPOSITION}|in|on|by|as|a|but|or|so|that|what|when|where|which|who|how|i|"
    r"is|are|was|were|be|been|have|has|had|do|does|did|can|could|will|would|should|just|some)$"
)
_CLOSING = re.compile(
    r"(\w (please|thanks|thank you)|anything else|(help|assist)( you)?( with)? today|"
    r"(can|may) i (help|assist) you|do for you( today)?|you('re| are) welcome)$"
)


def _last_clause(text: str) -> str:
    """Return the last words in lower case, from a sentence's start, without fillers."""
    for sentence in reversed(sentences(_SPOKEN_NO.sub("no", text).replace("’", "'"))):
        is_cased = sentence != sentence.upper()
        spoken = words(_LAST_NAME.sub("X", sentence) if is_cased else sentence)
        if kept := [word for word in spoken if word not in _FILLERS]:
            return " ".join(kept[-CLAUSE_WORDS:])
    return ""


def ends_sentence(text: str) -> bool:
    """Tell whether text ends with the punctuation of a whole sentence."""
    return bool(_SENTENCE_END.search(text)) and not _TRAILS_OFF.search(text)


def count_words(text: str) -> int:
    """Count the words of the last clause, but not its "um"s."""
    return len(_last_clause(text).split())


def is_unfinished(text: str) -> bool:
    """Tell whether words surely stop in mid-sentence. A last "so", "or" or "but" hands over.

    >>> [is_unfinished(one) for one in ("And my number is.", "that's what it is", "Monday, or")]
    [True, False, False]
    """
    clause = _last_clause(text)
    if _NEVER_LAST.search(clause) or _CLEFT.search(clause):
        return True
    if _CUT_WORD.search(text):
        return not re.search(r"\b(so|or|but)$", clause)
    # "And your name is?" leaves the rest to the other.
    if has_question_mark(text.rstrip()[-2:]):
        return False
    if _FRONTED.search(clause):
        return bool(_NEW_CLAUSE.search(clause) and _ANNOUNCES.search(clause))
    if _ANNOUNCES.search(clause) or (_HAS_SUBJECT_ONLY.search(clause) and not ends_sentence(text)):
        return True
    is_whole = _STRANDED.search(clause) or _IDIOM.search(clause) or _SHORT_ANSWER.search(clause)
    return bool(_WANTS_MORE.search(clause)) and not is_whole


def may_go_on(text: str) -> bool:
    """Tell whether words are unfinished, or at least hint that more is to come."""
    if is_unfinished(text) or _TRAILS_OFF.search(text) or text.rstrip().endswith(","):
        return True
    hesitates = not _FILLERS.isdisjoint(words(_SPOKEN_NO.sub("no", text))[-1:])
    return hesitates or (not ends_sentence(text) and bool(_MAY_GO_ON.search(_last_clause(text))))


def seldom_ends_so(text: str) -> bool:
    """Tell whether the last word is one that far more often stands inside a sentence."""
    return bool(_SELDOM_LAST.search(_last_clause(text)))


def is_finished(text: str) -> bool:
    """Tell whether words end as only a whole sentence does. A full stop does not show that."""
    is_closed = has_question_mark(text.rstrip()[-2:]) or _CLOSING.search(_last_clause(text))
    return bool(is_closed) and not is_unfinished(text)


def sentences(text: str) -> list[str]:
    """Split text at its punctuation, if it has any."""
    return _SENTENCE_BREAK.split(text)
