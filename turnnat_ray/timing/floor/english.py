"""What English words show about a turn: whether it is finished, assents, objects or asks for time.

Many transcripts have no punctuation, and a recogniser puts a full stop after anything, so the words
decide first. Most words may end a sentence, and then they decide nothing.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from turnnat_ray.patterns import regex
from turnnat_ray.timing.words import TRAILS_OFF, ends_sentence, has_question_mark, words

MIN_TELLING_SHARE = 0.1
"""Talk is English if this share of it is the words below. In English, about half is."""
MIN_OWN_WORDS = 12
"""A speaker with fewer is taken to speak the call's language."""

# Frequent in English, and rare in other languages that are written in Latin letters.
_TELLING = frozenset(
    """
    the and you your that this it they them their there what when where which who why how with
    from about have has had are were been would could should can does did not just but because or
    if like know think need want get got going right well good please thank thanks yes yeah wait
    hold hello help one two three four five seven eight nine number name today our she his here
    some any out up now then very much really see let go ahead
    people more time things mean guess something too little other thing work years down way
    probably say even than year pretty back those into take home school actually doing said these
    went sure around money maybe make most never anything only him off always different many still
    day feel last done used getting being everything through thought same every house course first
    pay another family trying look before find try quite better whole new enough having else after
    few keep made away give able tell might usually while remember week since once again call
    understand next exactly coming wanted each month together until
    i'm i'll i'd i've it's that's don't can't didn't we're you're what's there's
    """.split()  # noqa: SIM905
)
# Said in many languages, so they count for none.
_BORROWED = frozenset(
    "ok okay stop sorry no oh ah eh uh um er huh hum hm hmm mm mhm wow cool".split()  # noqa: SIM905
)


def _counted(words: Sequence[str]) -> list[str]:
    return [w.replace("’", "'") for w in words if w not in _BORROWED and not w.isdigit()]


def speaks_english(own_words: Sequence[str], partners_words: Sequence[str]) -> bool:
    """Tell whether a speaker's lower-case words are English.

    >>> speaks_english(["stop"], "we open at nine".split())
    True
    >>> speaks_english(["stop"], "wir öffnen um neun".split())
    False
    """
    if len(counted := _counted(own_words)) < MIN_OWN_WORDS:
        counted += _counted(partners_words)
    return sum(word in _TELLING for word in counted) >= MIN_TELLING_SHARE * len(counted)


_LITTLE_WORDS = frozenset("a an i we he me my is am was be do to in on at of for by as so".split())  # noqa: SIM905
"""As common as those above, but found in other languages too."""
ENDING_WORDS = 3
CLAUSE_WORDS = 10
"""Where the text has no punctuation, this many stand for its last clause."""

_SENTENCE_BREAK = regex(r"(?<=[.!?])(?<!\.\.)\s+(?=\S)")
_CUT_WORD = regex(r"\w\]?\s?[-–—]+[\"”\s]*$")
_SPOKEN_NO = regex(r"\b(n?uh|huh|hum)-(uh|um)\b", re.IGNORECASE)
_LAST_NAME = regex(r"(?<=\w )(An?|The|My)(?=[.!?]?\s*$)")
"""With a capital inside a sentence, these are a letter or a name: "I want A", "my name is An"."""
_FILLERS = frozenset({"um", "umm", "uh", "uhh", "uhm", "er", "erm"})

_PERSON = r"(i|we|you|he|she|they)\b"
_PREPOSITION = r"(to|for|with|from|at|of|about|into)"
_NEVER_LAST = regex(
    r"\b(the|an|(?<!oh )(?<!my )my|your|our|their|and|(?<!just )because|if|unless|although|whether|"
    rf"than|very|every|{_PERSON}'(m|re|ve|ll|d)|(it|that|there|he|she|what)'s|"
    # Elsewhere "a" and "I" may be letters, and "we" the end of "shall we".
    rf"({_PREPOSITION}|in|on|and|need|want|like|have|has|had|get|got|make|book|just) a|"
    r"(it|there)'s a|"
    r"(but|because|if|when|that|so|then|think) (i|we|he|she|they)|and (we|he|she|they))$"
)
_ANNOUNCES = regex(
    r"\b(numbers?|name|address|e ?mail|code|postcode|zip|birth|birthday|date|id|password|pin|"
    r"amount|total|balance|destination|problem|question|reason|issue|thing|digits) "
    r"((on|of|for) (the|my|your) \w+ )?(is|are|was|would be|will be)$"
)
_WANTS_MORE = regex(
    rf"\b({_PREPOSITION}|(i|we) (need|want)|((i|we) would|i'd|we'd) like|(would|will) be|"
    r"at (\d+|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve) (on|in))$"
)
_HAS_SUBJECT_ONLY = regex(r"\b(my|your|our|the)( \w+){1,3}(?<! it)(?<! there) (is|are|was)$")
_CLEFT = regex(r"\b(what|all) (i|we)( \w+)? (need|want|mean|meant|like|said)( to \w+)? (is|was)$")
# What a last "is" or "for" lacks may have come before it: "what it is", "the one I asked for".
_FRONT = r"\b(what|whatever|where|wherever|who|which|how|when|why|way|as)\b"
_FRONTED = regex(_FRONT)
# Without punctuation, the "how" of "how are you my name is" seems to be in the same clause.
_NEW_CLAUSE = regex(rf"{_FRONT}( (?!think|say|said)\S+){{2,}} my( \w+){{2,3}}$")
_STRANDED = regex(
    rf"\b(that's|that is|\w+ that {_PERSON}|(the|a|an|that|this|my|your)( \w+){{1,2}} {_PERSON}|"
    rf"(one|all|\w+thing|\w+one|\w+body|\w+where|lot) (that |else )?({_PERSON}|to \w)|"
    r"(the|a|an|no) \w+ to \w|(hard|easy|difficult|nice) to \w|from \w+( \w+)? on$)"
)
_IDIOM = regex(
    r"\b((sort|kind|care|heard|think|thought|aware|rid) of|(paid|accounted|spoken|called) for|"
    r"(dealt|begin|start|over) with|(just|round|and|hear|think|know|talk|forget) about|"
    r"(made|out) of|to \w+ with|"
    r"(love|happy|glad|have|got|used|able|going|forward|supposed|not|try|mean|meant|welcome) to|"
    r"^(it|that|i|we|you|he|she|they) (will|would) be|"
    # A recogniser's spelling of "too".
    r"(^me|^you|thank you|one) to)$"
)
_SHORT_ANSWER = regex(
    r"\b(yes|yeah|yep|sure|no|not|don't|didn't|if|think|guess|hope)\b.* "
    r"((like|want|need|plan|hope) to|like|want|be)$"
)
_MAY_GO_ON = regex(r"\b(but|or|a|of)$")
_SELDOM_LAST = regex(
    rf"\b({_PREPOSITION}|in|on|by|as|a|but|or|so|that|what|when|where|which|who|how|i|"
    r"is|are|was|were|be|been|have|has|had|do|does|did|can|could|will|would|should|just|some)$"
)
_CLOSING = regex(
    r"(\w (please|thanks|thank you)|anything else|(help|assist)( you)?( with)? today|"
    r"(can|may) i (help|assist) you|do for you( today)?|you('re| are) welcome)$"
)


@lru_cache(maxsize=1024)
def _last_clause(text: str) -> str:
    """Return the last words in lower case, from a sentence's start, without fillers."""
    for sentence in reversed(sentences(_SPOKEN_NO.sub("no", text).replace("’", "'"))):
        is_cased = sentence != sentence.upper()
        spoken = words(_LAST_NAME.sub("X", sentence) if is_cased else sentence)
        if kept := [word for word in spoken if word not in _FILLERS]:
            return " ".join(kept[-CLAUSE_WORDS:])
    return ""


def _ends_in_english(clause: str) -> bool:
    """Tell whether the last word is English too. In mixed speech, "the" may be Hindi for "were"."""
    before = clause.split()[:-1][-ENDING_WORDS:]
    return len(before) < ENDING_WORDS or any(
        word in _TELLING or word in _LITTLE_WORDS or _NUMBER.fullmatch(word) for word in before
    )


def count_words(text: str) -> int:
    """Count the words of the last clause, but not its "um"s."""
    return len(_last_clause(text).split())


def is_unfinished(text: str) -> bool:
    """Tell whether words surely stop in mid-sentence. A last "so", "or" or "but" hands over.

    >>> [is_unfinished(one) for one in ("And my number is.", "that's what it is", "Monday, or")]
    [True, False, False]
    """
    clause = _last_clause(text)
    if not _ends_in_english(clause):
        return False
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
    if is_unfinished(text) or TRAILS_OFF.search(text) or text.rstrip().endswith(","):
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


LAST_WORDS = 12
"""Where the text has no punctuation, this many stand for its last sentence."""
RESTART_WORDS = 3
# A murmur is spelt as long as it is drawn out.
_MURMUR = (
    r"(oh no|m+h*m*|h+u?m+|u+h+m*|u+m+|hu+h+|a+h+a*|o+h+|oo+h*|er|ye+a*h*|ya+[hy]?|ye+s+|y[eu]p|"
    r"ri+ght|o+k+(a+y+|ey)?|o k|['’]?m*kay|a+l+ri+ght|all ri+ght|su+re|wo+w|i see|i understand|"
    r"got it|gotcha|understood|exactly|absolutely|definitely|of course|(that )?makes sense|"
    r"((that['’]s|sounds|very) )?(true|right|great|good|nice|cool|fine|perfect|okay)|"
    r"(thanks|thank you)( (so|very) much)?|no (problem|worries|kidding))"
)
_ASSENT = regex(rf"(?:(?>{_MURMUR} ))+")
_LEAD_IN = rf"(?:(?>({_MURMUR}|no|hey|but|please|just|sorry|actually|i said|(can|could) you) ))*"
_NUMBER = regex(r"\d+|zero|one|two|three|four|five|six|seven|eight|nine|ten")
_A_WHILE = r"(moment|second|sec|minute)"
# Only at the start: "I can't wait" and "the bus stop" ask for nothing.
_HALT = rf"{_LEAD_IN}((sto+p|wa+it|hold on|hang on|hold it|one {_A_WHILE})( a {_A_WHILE})?) "
_CALLS_A_HALT, _BARE_HALT = regex(_HALT), regex(rf"(?>{_HALT})+(please |it |talking )?")
_OBJECTION = regex(rf"{_LEAD_IN}(no+|nope|(i['’]m )?sorry|excuse me|actually|hello|pardon) ")
_INVITATION = (
    r"(go ahead|go on|carry on|take your time|no rush|i['’]m (listening|here)|"
    r"when(ever)? you(['’]re| are) ready)"
)
_INVITES = regex(rf"(?>{_LEAD_IN}{_INVITATION} )+{_LEAD_IN}")
_ACKNOWLEDGES = regex(rf"({_MURMUR}|(i['’]m )?sorry|(my )?apologies|no|please|{_INVITATION}) ")
_ASKS_FOR_TIME = regex(
    rf"\b((just|give me|wait) (a|one) {_A_WHILE}|one moment|hold on|hang on|please (hold|wait)|"
    rf"bear with|let me (check|look|see|find|think|pull|get|grab))\b|^(a|one) {_A_WHILE}( please)?$"
)
_FAREWELL = regex(
    r"\b(bye|goodbye|good night|take care(?! of)|"
    r"have a (good|great|nice|lovely|wonderful) (day|one|night|evening|afternoon|weekend|rest))\b"
)
_THANKS_ALONE = regex(
    r"((no|ok|okay|great|alright) )*(thanks|thank you|you too)( \w+ much)?( you too)?"
)
_REQUEST = regex(r"\b(please (say|tell|give|enter|state|spell)|(can|could|may) (you|i have))\b")
_PROMPTS_AGAIN = regex(
    r"\b(still (there|with)|are you there|hear me|(didn['’]t|did not) (catch|hear))\b|"
    r"\b(any|some)(one|body) there\b|^((um|uh|er) )*((hello|hi|hey) ?)+$"
)


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return " ".join(words(text))


@lru_cache(maxsize=1024)
def _last_sentence(text: str) -> str:
    """Pass over a closing "Thanks.", which changes nothing of what was asked."""
    telling = [one for one in sentences(text) if not is_assent(one)] or [text]
    return " ".join(telling[-1].split()[-LAST_WORDS:])


@lru_cache(maxsize=1024)
def is_assent(text: str) -> bool:
    """Tell whether there are words, and all are of the kind that a listener murmurs."""
    return bool(_ASSENT.fullmatch(f"{_plain(text)} "))


def is_hesitation(text: str) -> bool:
    """Tell whether words only take note, as "okay" and "hmm" do, and say neither yes nor no."""
    return bool(re.fullmatch(r"((u+[hm]+|h+m+|er|oh|ok|okay|i see|got it) ?)+", _plain(text)))


def says_something(text: str) -> bool:
    """Tell whether English words are more than assent. Any lone word may be a misheard murmur."""
    plain = _plain(text).replace("’", "")
    is_enough = " " in plain or _NUMBER.fullmatch(plain)
    return bool(is_enough) and plain.isascii() and not is_assent(text)


def calls_a_halt(text: str) -> bool:
    """Tell whether words ask the speaker to stop, as "stop" and "okay, wait" do."""
    return any(_CALLS_A_HALT.match(f"{_plain(one)} ") for one in sentences(text))


def is_bare_halt(text: str) -> bool:
    """Tell whether words call a halt, and say nothing else."""
    return bool(_BARE_HALT.fullmatch(f"{_plain(text)} "))


def is_protest(text: str) -> bool:
    """Tell whether a few words call a halt, or object as "no" does."""
    objects = not is_assent(text) and _OBJECTION.match(f"{_plain(text)} ")
    return bool(objects) or calls_a_halt(text)


def acknowledges(text: str) -> bool:
    """Tell whether words open as a response does: "sure", "sorry", "go ahead"."""
    return bool(_ACKNOWLEDGES.match(f"{_plain(text)} "))


def invites_more(text: str) -> bool:
    """Tell whether words only ask the other to go on."""
    return bool(_INVITES.fullmatch(f"{_plain(text)} ")) or prompts_again(text)


def restarts(text: str, again: str) -> bool:
    """Tell whether `again` says the last words of `text` anew, from its start, and carries on."""
    said, repeated = words(text), words(sentences(again)[0])
    return any(
        said[-n:] == repeated[:n] and (n >= RESTART_WORDS or n == len(words(sentences(text)[-1])))
        for n in range(1, min(len(said), len(repeated) - 1) + 1)
    )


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


_QUESTION = regex(
    rf"{_LEAD_IN}(and |so )?((what|when|where|which|who|why|how)\b|"
    r"(is|are|was|do|does|did|can|could|would|will|may|shall|have) (i|you|we|it|that|this|there)\b)"
)


def is_question(text: str) -> bool:
    """Tell whether the last words ask something, even if the text has no punctuation."""
    is_bare = not ends_sentence(text) and _QUESTION.match(_plain(sentences(text)[-1]))
    return wants_an_answer(text) or bool(is_bare)


_NOTICE = regex(r"\b((calls? (is|are)|be|being) (recorded|monitored)|recorded for quality)\b")


def is_notice(text: str) -> bool:
    """Tell whether words say that the call is recorded."""
    return bool(_NOTICE.search(_plain(text)))


_PHONE_NUMBER = r"\b(phone|telephone|mobile|cell|callback|contact) number"
_DIGIT = r"\d|\b(?:zero|oh|one|two|three|four|five|six|seven|eight|nine|double|triple)\b"
# Fewer digits are an unfinished answer to a request for a telephone number.
MIN_PHONE_DIGITS = 7


def asks_for_phone_number(text: str) -> bool:
    """Tell whether the last words ask for a whole telephone number."""
    last = _plain(_last_sentence(text))
    return bool(re.search(_PHONE_NUMBER, last)) and "digits" not in last


def is_half_a_phone_number(text: str) -> bool:
    """Tell whether words end in digits, of which there are too few for a telephone number.

    >>> [is_half_a_phone_number(one) for one in ("It's 715.", "715-139-0787", "Oh, use this one")]
    [True, False, False]
    """
    plain = _plain(text)
    if re.search(r"(teen|ty|hundred|eleven|twelve|ending|ends|extension|last)\b", plain):
        return False
    ends_in_digits = re.search(rf"(?:{_DIGIT}) ?(?:{_DIGIT})$", plain)
    return bool(ends_in_digits) and len(re.findall(_DIGIT, plain)) < MIN_PHONE_DIGITS


_REQUESTS = {
    "a date of birth": r"\bbirth",
    "a telephone number": _PHONE_NUMBER,
    "a spelling": r"\bspell",
    "an email address": r"\be ?mail",
    "an address": r"\b(address|zip|postcode|post code)\b",
    "a name": r"\bname\b",
    "a number": r"\b(number|digits|id|code)\b",
    "a day or a time": r"\b(day|date|time|when)\b",
    "anything else": r"\banything else\b",
    "a confirmation": r"\b(correct|confirm|is that right|speaking with)\b",
}


@lru_cache(maxsize=1024)
def what_is_asked_for(text: str) -> str | None:
    """Name what the last words ask for, if it is one of the things that agents often ask."""
    last = _plain(_last_sentence(text))
    asked = (name for name, pattern in _REQUESTS.items() if re.search(pattern, last))
    return next(asked, None) if is_question(text) or "please" in last else None


_A_PERSON = (
    r"representative|agent|colleague|team|person|human|operator|specialist|department|staff|"
    r"some(one|body)|support|desk|manager|supervisor"
)
_TRANSFER = regex(
    r"((^|[.!,]\s+|\b(i['’]m|i am) )(now |just )?(transferring|connecting|putting)|"
    r"\b(let me|i['’]ll|i will|while i) (transfer|connect|put)) (you|your call)( through| over)?"
    # The sentence must end there, or it may go on with "to the premium plan" or "after this".
    rf"( (to|with) (\w+ ){{0,3}}({_A_PERSON})s?)?( now| right away)?(\s*[.!]|\s*$|,? please\b)",
    re.IGNORECASE,
)


def find_transfer(text: str) -> int | None:
    """Return the place in a text where it last says that the call is being transferred."""
    return max((found.end() for found in _TRANSFER.finditer(text)), default=None)
