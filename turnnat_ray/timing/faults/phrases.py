"""What words say about a possible fault. The lists are English."""

import re
from functools import lru_cache

from turnnat_ray.timing.faults.endings import sentences
from turnnat_ray.timing.words import has_question_mark, words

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
_ASSENT = re.compile(rf"(?:(?>{_MURMUR} ))+")
_LEAD_IN = rf"(?:(?>({_MURMUR}|no|hey|but|please|just|sorry|actually|i said|(can|could) you) ))*"
_NUMBER = re.compile(r"\d+|zero|one|two|three|four|five|six|seven|eight|nine|ten")
_A_WHILE = r"(moment|second|sec|minute)"
# Only at the start: "I can't wait" and "the bus stop" ask for nothing.
_HALT = rf"{_LEAD_IN}((sto+p|wa+it|hold on|hang on|hold it|one {_A_WHILE})( a {_A_WHILE})?) "
_CALLS_A_HALT, _BARE_HALT = re.compile(_HALT), re.compile(rf"(?>{_HALT})+(please |it |talking )?")
_OBJECTION = re.compile(rf"{_LEAD_IN}(no+|nope|(i['’]m )?sorry|excuse me|actually|hello|pardon) ")
_INVITATION = (
    r"(go ahead|go on|carry on|take your time|no rush|i['’]m (listening|here)|"
    r"when(ever)? you(['’]re| are) ready)"
)
_INVITES = re.compile(rf"(?>{_LEAD_IN}{_INVITATION} )+{_LEAD_IN}")
_ACKNOWLEDGES = re.compile(rf"({_MURMUR}|(i['’]m )?sorry|(my )?apologies|no|please|{_INVITATION}) ")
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


@lru_cache(maxsize=1024)
def _plain(text: str) -> str:
    return " ".join(words(text))


def _last_sentence(text: str) -> str:
    """Pass over a closing "Thanks.", which changes nothing of what was asked."""
    telling = [one for one in sentences(text) if not is_assent(one)] or [text]
    return " ".join(telling[-1].split()[-LAST_WORDS:])


@lru_cache(maxsize=1024)
def is_assent(text: str) -> bool:
    """Tell whether there are words, and all are of the kind that a listener murmurs."""
    return bool(_ASSENT.fullmatch(f"{_plain(text)} "))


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
