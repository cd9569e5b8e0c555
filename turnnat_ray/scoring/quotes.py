"""What is quoted beside faults and findings. All of it comes from `Conversation.quotable`."""

from collections.abc import Sequence

import numpy as np

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.timing.events import Events
from turnnat_ray.timing.faults import kinds
from turnnat_ray.timing.faults.kinds import Fault
from turnnat_ray.timing.places import Places
from turnnat_ray.timing.turns import Span

QUOTE_MS = 2500
QUOTE_WORDS = 12
EARLY_WORD_MS = 150
"""A word's span may start this long before its sound, and so within the silence that it ends."""

Quote = tuple[int, str | None]
"""A channel, and what it says."""


def printable(text: str | None) -> str | None:
    r"""Return text on one line, without the codes that a terminal would act on; None for none.

    >>> printable("one\n\x1b[2Jtwo")
    'one [2Jtwo'
    """
    return " ".join((text or "").translate(_CONTROL_CODES).split()) or None


_CONTROL_CODES = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")


def quoted(quotes: Sequence[Quote], names: Sequence[str]) -> str:
    """Put quotes on one line. `names` are by channel.

    >>> quoted([(1, "my number is"), (0, None)], ["agent", "caller"])
    'caller: “my number is”'
    """
    return "  ".join(f"{names[channel]}: “{text}”" for channel, text in quotes if text)


def _around_events(events: Events) -> list[tuple[Span, Span]]:
    """Return, for each event, what leads up to it and what its own speaker then says."""
    return [
        (Span(start_ms - QUOTE_MS, start_ms, first), Span(onset_ms, onset_ms + QUOTE_MS, own))
        for first, start_ms, own, onset_ms in zip(
            *(c.tolist() for c in Places.of(events)), strict=True
        )
    ]


def quoted_stretches(analysis: Analysis) -> list[Span]:
    """Return what must be heard to quote an agent's faults or, without an agent, the findings."""
    if analysis.conversation.agent is not None:
        return [
            Span(fault.start_ms - kinds.QUOTE_MS, fault.end_ms + kinds.QUOTE_MS, channel)
            for fault in analysis.faults
            for channel in (0, 1)
        ]
    timing = analysis.timing
    chosen = np.union1d(np.flatnonzero(timing.is_finding), timing.worst_events)
    return [stretch for both in _around_events(timing.events[chosen]) for stretch in both]


def event_quotes(analysis: Analysis, chosen: Bools | Ints) -> list[tuple[Quote, Quote]]:
    """Return the words before and after each of the chosen events."""
    conversation, quotes = analysis.conversation, []
    # Excerpts around an agent's faults would give other events half a quote.
    is_covered = conversation.words or conversation.agent is None
    words = conversation.quotable if is_covered else None
    for before, after in _around_events(analysis.timing.events[chosen]):
        last = words.words_until(before.channel, before.start_ms, before.end_ms) if words else []
        first = words.words_from(after.channel, after.start_ms, after.end_ms) if words else []
        quotes.append(
            (
                (before.channel, printable(" ".join(last[-QUOTE_WORDS:]))),
                (after.channel, printable(" ".join(first[:QUOTE_WORDS]))),
            )
        )
    return quotes


def fault_quotes(analysis: Analysis, fault: Fault) -> tuple[Quote, Quote]:
    """Return the user's words around a fault, and the agent's."""
    words, agent = analysis.conversation.quotable, analysis.conversation.agent
    assert agent is not None
    fault = fault._replace(end_ms=max(fault.start_ms, fault.end_ms - EARLY_WORD_MS))
    user_said, agent_said = (
        printable(fault.quote(words, channel)) if words else None for channel in (1 - agent, agent)
    )
    return (1 - agent, user_said), (agent, agent_said)


def worst_quotes(analysis: Analysis) -> list[str]:
    """Return a line for each of `Analysis.worst_moments`, which is empty without words."""
    if analysis.conversation.agent is None:
        each = event_quotes(analysis, analysis.timing.worst_events)
    else:
        each = [fault_quotes(analysis, fault) for fault in analysis.worst_faults]
    return [quoted(quotes, analysis.conversation.speakers) for quotes in each]
