"""What a reader finds in a file, and the checked transcript that is made of it."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from turnnat_ray.errors import InputError
from turnnat_ray.io.text import parse_number
from turnnat_ray.patterns import regex


class Span(NamedTuple):
    """A word or, where the file has no word times, a longer stretch of speech."""

    start_s: float
    end_s: float
    text: str = ""
    speaker: str = ""
    """The speaker's name in the file; blank if it gives none."""
    channel: int | None = None
    """Counted from 0, whatever the format counts from."""
    recording: str = ""


TRANSFER_TARGET = "transfer_target"
"""The name of whoever an agent hands the call to, as Retell writes it."""


@dataclass(frozen=True)
class Transcript:
    """A file's speech, of any number of speakers and recordings."""

    spans: Sequence[Span]
    format_name: str
    duration_s: float | None = None
    warnings: tuple[str, ...] = ()
    is_captions: bool = False
    """Whether its times say when text is shown, which may outlast the speech."""
    untimed_s: tuple[tuple[float, float], ...] = ()
    """The stretches that hold words whose times are not known."""
    has_ends: bool = True
    """False if the file gives only starts, so that each span merely lasts until the next."""


class UnknownFormatError(InputError):
    """A file that is no annotation or transcript in any format that is read."""


Json = dict[str, Any]

_CLOCK = regex(r"(?:(\d+):)?(\d+):((?(1)[0-5]?|[0-5])\d(?:[.,]\d+)?)")
_WHOLE_NUMBER = regex(r"(\d+)\.0")


@dataclass(slots=True)
class RawSpan:
    """A word or a stretch. A time is None if absent, and as written if it is no number."""

    start: Any
    end: Any
    text: str = ""
    speaker: str = ""
    channel: int | None = None
    recording: str = ""
    words: Sequence["RawSpan"] = ()
    number: int = 0
    """Its line or row; 0 stands for its position."""

    @property
    def is_timed(self) -> bool:
        return isinstance(self.start, float) and isinstance(self.end, float)


@dataclass(slots=True)
class Draft:
    """A file's entries, and what its format says of them."""

    entries: list[RawSpan]
    place: str = "span"
    """What an error calls an entry."""
    duration: Any = None
    warnings: Sequence[str] = ()
    is_captions: bool = False
    are_words: bool = False
    is_recognised: bool = False
    """A recogniser wrote it: a bare `music` was spoken, and times may be a little off."""
    is_unit_certain: bool = False
    """Whether its times are seconds, however odd they look."""
    slack_s: float = 0
    """How far a stretch may end before its start, or start before 0."""


def clock_s(text: str) -> float | None:
    """Return the seconds of a time such as `01:04` or `0:1:4.5`, and None of other text."""
    if not (match := _CLOCK.fullmatch(text.strip())):
        return None
    return 3600 * int(match[1] or 0) + 60 * int(match[2]) + parse_number(match[3])


def seconds(value: Any, per_second: float = 1) -> Any:
    """Return a time as a float. Anything else comes back as it is, for an error to quote."""
    if isinstance(value, str) and (on_clock_s := clock_s(value)) is not None:
        return on_clock_s
    try:
        return float(value.removesuffix("s") if isinstance(value, str) else value) / per_second
    except (TypeError, ValueError, OverflowError):
        return value


def end_of(start: Any, length: Any) -> Any:
    """Return `start + length`. If either is no number, return `length`, for an error to quote."""
    both_are_numbers = isinstance(start, float) and isinstance(length, float)
    return round(start + length, 9) if both_are_numbers else length


def name_of(value: Any) -> str:
    """Return a name as text, without the `.0` that spreadsheets give a number."""
    if not isinstance(value, str | int | float) or value != value:
        return ""
    name = str(value).strip()
    return name[:-2] if name.endswith(".0") and _WHOLE_NUMBER.fullmatch(name) else name


def text_of(value: Any) -> str:
    """Return a JSON value as an entry's text."""
    return "" if value is None else str(value).strip()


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
_BARE_EVENT = regex(_EVENT, re.IGNORECASE)
_EVENT_IN_TAG = regex(rf"(?<![^\W_])(?<!')(?:{_EVENT}|{_TAGGED_EVENT})(?![^\W_])")
_PAUSE_IN_TAG = regex(r"\.+|\d*\.\d+|p:?")
# Switchboard writes a word that is said while laughing as [laughter-word].
_SPEECH_IN_TAG = regex(r"^laughter-\w|spoken|speak|talk|inaudible|unintelligible")
_TAG = regex(r"\[{1,3}([^\[\]]*)\]+|<([^<>]*)>|\({1,3}([^()]*)\)+|\{([^{}]*)\}|\*([^*]+)\*|&=(\S+)")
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


_NAMED = regex(
    r"\[\[(?P<whisperx>[^\]]+)\]\]|\[(?P<bracketed>[^\]]+)\]:"
    r"|(?:>>|-)?\s*(?P<plain>[^:：?!]{1,60})(?::(?!\S)|：)"
)
MAX_NAME_WORDS = 6
MAX_LABELS = 8
# How far back to look for a long turn that shorter ones interrupt.
NEARBY_TURNS = 8


def take_names_from_text(entries: Sequence[RawSpan]) -> bool:
    """Split `Name: text`, if most entries are written so; a lone colon is punctuation."""
    spoken = [entry for entry in entries if not entry.speaker and is_speech(entry.text)]
    named = [
        (entry, match)
        for entry in spoken
        if (match := _NAMED.match(entry.text)) and len(match[0].split()) <= MAX_NAME_WORDS
    ]
    if 2 * len(named) <= len(spoken):
        return False
    for entry, match in named:
        entry.speaker = match[match.lastindex or 0].strip()
        entry.text = entry.text[match.end() :].strip()
    return True


def take_labels_as_names(entries: Sequence[RawSpan]) -> bool:
    """Make the labels speakers, if they are a few short ones that recur."""
    if take_names_from_text(entries):
        return True
    spoken = [e for e in entries if e.text and is_speech(e.text) and not is_no_speaker(e.text)]
    labels = {entry.text for entry in spoken}
    if not 2 <= len(labels) <= min(MAX_LABELS, max(2, len(spoken) // 2)) or any(
        len(label.split()) > 3 or label[-1] in "?!" for label in labels
    ):
        return False
    for entry in spoken:
        entry.speaker, entry.text = entry.text, ""
    return True


def inherit_voices(words: Sequence[RawSpan], turns: Sequence[RawSpan]) -> None:
    """Give each word the speaker and channel of the turn that it overlaps most."""
    turns = sorted((turn for turn in turns if turn.is_timed), key=lambda turn: turn.start)
    starts = [turn.start for turn in turns]
    for word in (word for word in words if word.is_timed):
        last = bisect_right(starts, word.end)
        nearby = turns[max(0, last - NEARBY_TURNS) : last]
        shared = [min(word.end, turn.end) - max(word.start, turn.start) for turn in nearby]
        if shared and max(shared) >= 0:
            turn = nearby[shared.index(max(shared))]
            word.speaker, word.channel = turn.speaker, turn.channel
