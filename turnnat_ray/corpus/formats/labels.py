"""Labels that mark something other than speech."""

import re
from collections.abc import Sequence
from functools import lru_cache

_EVENT = (
    r"(?:silen(?:ce|t)|pause[sd]?|noises?|music|laugh(?:s|ter|ing)?|chuckl(?:es?|ing)"
    r"|giggl(?:es?|ing)|cough(?:s|ing)?|breath(?:s|es?|ing)?|sigh(?:s|ing)?|sneez(?:es?|ing)"
    r"|sniff(?:s|les?|ing)?|(?:in|ex)hal(?:es?|ing)|applause|static|beep(?:s|ing)?|dtmf|spacing"
    r"|(?:lip)?smack|(?:no|non)[ _-]?speech)"
)
# Only a tag makes these non-speech: bare, they are too likely a word or a name.
_TAGGED_EVENT = (
    r"(?:sil|sp|sl|eps|s|blank|ns|nsn|br|cg|ls|lg|sta|int|throat|clicks?|clicking|ring(?:s|ing)?"
    r"|tones?|typing|keyboard|door|gasps?|yawns?|clapping|rustling|footsteps|bark(?:s|ing)"
    r"|hold|sounds?|vocalsound|nonvocalsound|event)"
)
_BARE_EVENT = re.compile(_EVENT, re.IGNORECASE)
_EVENT_IN_TAG = re.compile(rf"(?<![^\W_])(?<!')(?:{_EVENT}|{_TAGGED_EVENT})(?![^\W_])")
_PAUSE_IN_TAG = re.compile(r"\.+|\d*\.\d+|p:?")
# Switchboard writes a word that is said while laughing as [laughter-word].
_SPEECH_IN_TAG = re.compile(r"^laughter-\w|spoken|speak|talk|inaudible|unintelligible")
_TAG = re.compile(
    r"\[{1,3}([^\[\]]*)\]+|<([^<>]*)>|\({1,3}([^()]*)\)+|\{([^{}]*)\}|\*([^*]+)\*|&=(\S+)"
)
_TAG_STARTS = frozenset("[<({*&♪♫")
_MARKS = frozenset({"#", "sil", "!sil", "sp", "nsn", "ignore_time_segment_in_scoring"})
_SPEECH_MARKS = frozenset({"", "speech", "sounding"})
MAX_TAG_WORDS = 4
MIN_WORD_SHARE = 0.8


def _is_event_tag(content: str) -> bool:
    if _SPEECH_IN_TAG.search(content) or len(content.split()) > MAX_TAG_WORDS:
        return False
    return bool(_EVENT_IN_TAG.search(content) or _PAUSE_IN_TAG.fullmatch(content))


@lru_cache(maxsize=65_536)
def is_speech(text: str) -> bool:
    """Tell whether a span with this text is speech. Blank text and unknown tags are.

    >>> [is_speech(text) for text in ("[noise]", "<eps>", "[inaudible]", "music", "")]
    [False, False, True, True, True]
    """
    text = text.strip().lower()
    if text[:1] not in _TAG_STARTS:
        return text not in _MARKS
    if re.search(r"\w", _TAG.sub("", text)):
        return True
    tags = ["".join(groups).strip() for groups in _TAG.findall(text)]
    return not all(map(_is_event_tag, tags)) if tags else text[0] not in "♪♫"


@lru_cache(maxsize=65_536)
def names_event(text: str) -> bool:
    """Tell whether a text is a bare word such as `music`, which may be a label or be spoken."""
    return bool(_BARE_EVENT.fullmatch(text))


def is_no_speaker(name: str) -> bool:
    """Tell whether a label in a speaker's place marks a sound. `SP` may be someone's initials."""
    return names_event(name) or name == "sil" or (name[:1] in _TAG_STARTS and not is_speech(name))


def is_word_list(texts: Sequence[str]) -> bool:
    """Tell whether the texts are single spoken words, and not utterances or labels."""
    n_words = sum(
        " " not in text and text.lower() not in _SPEECH_MARKS and not names_event(text)
        for text in texts
    )
    return n_words >= MIN_WORD_SHARE * len(texts)
