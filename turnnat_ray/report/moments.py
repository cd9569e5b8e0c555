"""A moment that is worth a listen, its kinds, and the order in which many are listed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from turnnat_ray.timing.faults.kinds import FAULT_KINDS

T = TypeVar("T")
SpanS = tuple[float, float]
"""A start and an end, in seconds."""
LEAD_IN_S, LEAD_OUT_S = 3, 2
"""What is heard before a moment, and after it."""


class Kind(NamedTuple):
    """What moments are counted and filtered by."""

    name: str
    label: str
    meaning: str
    is_fault: bool = False


BY_WORDS = Kind("words", "Odd entries", "Someone came in after words that seldom end a turn.")
SCORED_KINDS = (
    *(Kind(one.name, one.label, one.meaning, is_fault=True) for one in FAULT_KINDS),
    Kind("gap", "Long gaps", "A reply came far later than people's do."),
    Kind("pause", "Long pauses", "A speaker went on after a silence far longer than people's."),
    Kind("overlap", "Long overlaps", "Both spoke at once for far longer than people do."),
    Kind("backchannel", "Hasty backchannels", "One “mm-hm” followed another unusually soon."),
    BY_WORDS,
)
FAULT_NAMES = frozenset(one.name for one in FAULT_KINDS)


class Moment(NamedTuple):
    """A fault, a finding, or a detector's mistake."""

    id: str
    """Of its recording or pair."""
    group: str
    kind: str
    speaker: str
    channel: int
    start_s: float
    end_s: float
    severity: float
    text: str
    quote: str = ""
    side: int = 0
    """1 in a pair's edited clip."""

    @property
    def heard_s(self) -> SpanS:
        return heard_around((self.start_s, self.end_s))


def heard_around(span_s: SpanS) -> SpanS:
    """Return what must be played to make sense of a stretch."""
    return max(0, span_s[0] - LEAD_IN_S), span_s[1] + LEAD_OUT_S


def in_turns(items: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    """Take the first item of each key, then the second of each, and so on.

    >>> "".join(in_turns("aaaBbc", str.lower))
    'aBcaba'
    """
    seen: Counter[Hashable] = Counter()

    def turn(item: T) -> int:
        seen[own := key(item)] += 1
        return seen[own]

    return sorted(items, key=turn)


def _scale_of(kind: str) -> tuple[bool, bool]:
    """Faults, findings and the words' findings have severities that cannot be compared."""
    return kind not in FAULT_NAMES, kind == BY_WORDS.name


def across_kinds(moments: Iterable[Moment]) -> list[Moment]:
    """Put the worst first, but let kinds take turns, and within a kind groups and speakers."""
    worst = sorted(moments, key=lambda one: (_scale_of(one.kind), -one.severity, one))
    return in_turns(in_turns(worst, attrgetter("kind", "group", "channel")), attrgetter("kind"))


def faults_or_all(moments: Sequence[Moment]) -> Sequence[Moment]:
    """Return an agent's faults, if there are any among them."""
    return [one for one in moments if one.kind in FAULT_NAMES] or moments
