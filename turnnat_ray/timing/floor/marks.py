"""A fault's id, and a listener's marks that say whether faults are right or wrong."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from turnnat_ray.timing.floor.chances import (
    KIND_NAMED,
    NO_ANSWER,
    SLOW_REPLY,
    Chance,
    FaultLimits,
    fine,
)

MARKED_WRONG = fine("its fault was marked wrong")
MAX_SHIFT_MS = 250
"""How far each end of a fault may move between runs. A fault that has grown is another one."""
_FAULT_ID = re.compile(r"(.+)@(\d{1,6}(?:\.\d+)?)-(\d{1,6}(?:\.\d+)?):(\w+)", re.DOTALL)


class FaultPlace(NamedTuple):
    """Which of a recording's faults is meant."""

    kind: str
    start_ms: int
    end_ms: int

    def id_in(self, recording_id: str) -> str:
        """Return the fault's id.

        >>> FaultPlace("slow_reply", 83_400, 86_120).id_in("call_17")
        'call_17@83.40-86.12:slow_reply'
        """
        return f"{recording_id}@{self.start_ms / 1000:.2f}-{self.end_ms / 1000:.2f}:{self.kind}"


def parse_fault_id(text: str) -> tuple[str, FaultPlace] | None:
    """Return the recording's id and the place in it, or None for text that is no fault's id."""
    if not (match := _FAULT_ID.fullmatch(text)) or match[4] not in KIND_NAMED:
        return None
    return match[1], FaultPlace(match[4], *(round(1000 * float(s)) for s in match.group(2, 3)))


def matches(marked: Sequence[FaultPlace], found: Sequence[FaultPlace]) -> dict[int, int]:
    """Give each marked place at most one found place, the nearest first. Both go by position."""
    shifts = sorted(
        (max(abs(one.start_ms - other.start_ms), abs(one.end_ms - other.end_ms)), mark, fault)
        for mark, one in enumerate(marked)
        for fault, other in enumerate(found)
        if one.kind == other.kind
    )
    paired: dict[int, int] = {}
    for shift_ms, mark, fault in shifts:
        if shift_ms <= MAX_SHIFT_MS and mark not in paired and fault not in paired.values():
            paired[mark] = fault
    return paired


class FaultMark(NamedTuple):
    """What a listener says of a fault."""

    place: FaultPlace
    is_right: bool


def marked_chances(
    marks: Sequence[FaultMark], chances: Iterable[Chance]
) -> dict[FaultMark, Chance]:
    """Return the chance of each mark whose fault is still found."""
    faults = [(one, one.fault.name) for one in chances if one.fault]
    found = [FaultPlace(kind, one.start_ms, one.end_ms) for one, kind in faults]
    paired = matches([one.place for one in marks], found)
    return {marks[mark]: faults[fault][0] for mark, fault in paired.items()}


def dismiss_wrong_faults(
    marked: Mapping[FaultMark, Chance], chances: Sequence[Chance], limits: FaultLimits
) -> None:
    """Make each chance fine whose fault is marked wrong, and take its wait out of the latencies.

    Its chance and its turn still count, so that no rate rises for it.
    """
    for wrong in (chance for mark, chance in marked.items() if not mark.is_right):
        kind, wrong.verdict, wrong.wait_ms = wrong.fault, MARKED_WRONG, 0
        if kind is SLOW_REPLY:
            # At no cost at all, it would beat a reply that was quick enough to need no mark.
            wrong.wait_ms = int(1000 * limits.slow_reply_s)
            wrong.reply = wrong.reply and wrong.reply._replace(is_timed=False)
        elif kind is NO_ANSWER:
            _restart_wait(wrong, chances)


def _restart_wait(wrong: Chance, chances: Sequence[Chance]) -> None:
    """A reply is timed from the user's first try that went unanswered, and this one was none."""
    later = [one for one in chances if one.start_ms > wrong.start_ms]
    tries = (one.start_ms for one in later if one.fault is NO_ANSWER or one.reply)
    for chance in later:
        if chance.reply and chance.reply.prompt_end_ms == wrong.start_ms:
            chance.reply = chance.reply._replace(prompt_end_ms=next(tries))
