"""Moments that are worth a listen: faults and findings, with what is said around them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from turnnat_ray.measure import clock
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.timing.events import KINDS, EventBoundaries, Events
from turnnat_ray.timing.floor.chances import FAULT_KINDS, KIND_NAMED, Fault
from turnnat_ray.timing.floor.marks import FaultPlace
from turnnat_ray.timing.segments import Segment, Segments

T = TypeVar("T")
SpanS = tuple[float, float]
"""A start and an end, in seconds."""
LEAD_IN_S, LEAD_OUT_S = 3, 2
"""What is heard before a moment, and after it."""
FAULT_CONTEXT_MS, EVENT_CONTEXT_MS = 1500, 2500
"""How far the words that are quoted reach from a fault, and from an event."""
QUOTE_WORDS = 12
EARLY_WORD_MS = 150
"""A word's span may start this long before its sound, and so within the silence that it ends."""


class MomentKind(NamedTuple):
    """What moments are counted and filtered by."""

    name: str
    label: str
    meaning: str
    is_fault: bool = False


BY_WORDS = MomentKind("words", "Odd entries", "Someone came in after words that seldom end a turn.")
SCORED_KINDS = (
    *(MomentKind(one.name, one.label, one.meaning, is_fault=True) for one in FAULT_KINDS),
    MomentKind("gap", "Long gaps", "A reply came far later than people's do."),
    MomentKind(
        "pause", "Long pauses", "A speaker went on after a silence far longer than people's."
    ),
    MomentKind("overlap", "Long overlaps", "Both spoke at once for far longer than people do."),
    MomentKind("backchannel", "Hasty backchannels", "One “mm-hm” followed another unusually soon."),
    BY_WORDS,
)
FAULT_NAMES = frozenset(KIND_NAMED)
TIMING_FINDINGS = frozenset(KINDS)


class Moment(NamedTuple):
    """A fault, a finding, or a detector's mistake."""

    id: str
    """The id of its recording or pair."""
    group: str
    kind: str
    speaker: str
    channel: int
    start_s: float
    end_s: float
    severity: float
    action: str
    """What happened, such as "agent replied after 2.5 s". It quotes nothing that was said."""
    quote: str = ""
    side: int = 0
    """1 in a pair's edited clip, and otherwise 0."""

    @property
    def text(self) -> str:
        """When it happened, and what."""
        return f"{clock(self.start_s)} {self.action}"

    @property
    def place(self) -> FaultPlace:
        return FaultPlace(self.kind, round(1000 * self.start_s), round(1000 * self.end_s))

    @property
    def fault_id(self) -> str:
        """What `faults.csv` and marks call it, if it is a fault."""
        return self.place.id_in(self.id)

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


def by_severity(moments: Iterable[Moment]) -> list[Moment]:
    """Put faults before findings, and the worst of each first. Equal ones keep their order."""
    return sorted(moments, key=lambda one: (_scale_of(one.kind), -one.severity))


def across_kinds(moments: Iterable[Moment]) -> list[Moment]:
    """Put the worst first, but let kinds take turns, and within a kind groups and speakers."""
    worst = by_severity(sorted(moments))
    return in_turns(in_turns(worst, attrgetter("kind", "group", "channel")), attrgetter("kind"))


def faults_or_all(moments: Sequence[Moment]) -> Sequence[Moment]:
    """Return an agent's faults, if there are any among them."""
    return [one for one in moments if one.kind in FAULT_NAMES] or moments


_CONTROL_CODES = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


def printable(text: str | None) -> str | None:
    r"""Return text on one line, without the codes that a terminal would act on; None for none.

    >>> printable("one\n\x1b[2Jtwo")
    'one [2Jtwo'
    """
    return " ".join((text or "").translate(_CONTROL_CODES).split()) or None


def _on_one_line(quotes: Iterable[tuple[int, str | None]], names: Sequence[str]) -> str:
    return "  ".join(f"{names[channel]}: “{text}”" for channel, text in quotes if text)


def _around_event(events: Events, index: int) -> tuple[Segment, Segment]:
    """Return the speech that leads up to an event, and what its own speaker then says."""
    earlier, start_ms, later, onset_ms = (
        int(one[0]) for one in EventBoundaries.of(events[np.array([index])])
    )
    return (
        Segment(start_ms - EVENT_CONTEXT_MS, start_ms, earlier),
        Segment(onset_ms, onset_ms + EVENT_CONTEXT_MS, later),
    )


def quoted_segments(analysis: Analysis) -> list[Segment]:
    """Return what must be heard to quote an agent's faults or, without an agent, the findings."""
    if analysis.conversation.agent is not None:
        return [
            Segment(fault.start_ms - FAULT_CONTEXT_MS, fault.end_ms + FAULT_CONTEXT_MS, channel)
            for fault in analysis.faults
            for channel in (0, 1)
        ]
    chosen = np.flatnonzero(analysis.timing.is_finding).tolist()
    return [one for index in chosen for one in _around_event(analysis.timing.events, index)]


def event_quotes(analysis: Analysis, index: int) -> tuple[str | None, str | None]:
    """Return the words before one event, and the words after it."""
    call = analysis.conversation
    # Excerpts around an agent's faults would give other events half a quote.
    if not (words := call.quotable) or not (call.words or call.agent is None):
        return None, None
    before, after = _around_event(analysis.timing.events, index)
    last = words.words_until(before.channel, before.start_ms, before.end_ms)[-QUOTE_WORDS:]
    first = words.words_from(after.channel, after.start_ms, after.end_ms)[:QUOTE_WORDS]
    return printable(" ".join(last)), printable(" ".join(first))


def fault_quote(words: Segments | None, fault: Fault, channel: int) -> str | None:
    """Return what a speaker says from just before a fault to just after it, if anything."""
    if not words:
        return None
    start_ms = fault.start_ms - FAULT_CONTEXT_MS
    end_ms = max(fault.start_ms, fault.end_ms - EARLY_WORD_MS)
    before = words.words_until(channel, start_ms, end_ms, QUOTE_WORDS)
    after = words.text_in(channel, start_ms, end_ms + FAULT_CONTEXT_MS).split()[len(before) :]
    parts = " ".join(before[-2 * QUOTE_WORDS :]), " ".join(after[:QUOTE_WORDS])
    return printable(" … ".join(filter(None, parts)))


def describe_entry(name: str, last_words: str | None = None) -> str:
    """Say that a speaker came in after words that seldom end a turn, and perhaps after which."""
    if last_words:
        return f"{name} came in after “{last_words}”, where people rarely do"
    return f"{name} came in after words that seldom end a turn"


def worst_moment(analysis: Analysis) -> str | None:
    """Describe an agent's worst fault or, without an agent, the most unusual event."""
    call, timing = analysis.conversation, analysis.timing
    if call.agent is not None:
        fault = max(analysis.faults, key=attrgetter("severity"), default=None)
        return fault and f"{clock(fault.start_ms / 1000)} {fault.describe(*call.agent_and_user)}"
    if (index := timing.most_unusual) is None:
        return None
    action = timing.describe(index, call.speakers, analysis.rules.norms)
    return f"{clock(timing.events.start_ms[index] / 1000)} {action}"


def moments_of(recording_id: str, analysis: Analysis) -> Iterator[Moment]:
    """Yield a call's faults and findings. An agent's own findings are told as its faults."""
    call, timing, events = analysis.conversation, analysis.timing, analysis.timing.events

    def of_event(index: int, kind: str, severity: float, action: str) -> Moment:
        sides = _around_event(events, index)
        said = zip((one.channel for one in sides), event_quotes(analysis, index), strict=True)
        quote = _on_one_line(said, call.speakers)
        channel = sides[1].channel
        span_s = int(events.start_ms[index]) / 1000, int(events.end_ms[index]) / 1000
        who = recording_id, "", kind, call.speakers[channel], channel
        return Moment(*who, *span_s, float(np.round(severity, 4)), action, quote)

    for fault in analysis.faults:
        agent = call.agent or 0
        said = [(c, fault_quote(call.quotable, fault, c)) for c in (1 - agent, agent)]
        who = recording_id, "", fault.kind.name, call.speakers[agent], agent
        span_s = (fault.start_ms / 1000, fault.end_ms / 1000)
        action = fault.describe(*call.agent_and_user)
        yield Moment(
            *who, *span_s, round(fault.severity, 4), action, _on_one_line(said, call.speakers)
        )
    for index in np.flatnonzero(timing.is_finding & (events.channel != call.agent)).tolist():
        action = timing.describe(index, call.speakers, analysis.rules.norms)
        yield of_event(index, KINDS[events.category[index]], timing.severity[index], action)
    for index in analysis.words.findings:
        action = describe_entry(call.speakers[events.channel[index]])
        yield of_event(index, BY_WORDS.name, analysis.words.surprise.entry[index], action)
