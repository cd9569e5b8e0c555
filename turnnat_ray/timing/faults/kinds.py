"""The kinds of fault that a voice agent can make, their limits and their wording."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import PositiveFloat

from turnnat_ray.settings import Settings


class FaultLimits(Settings):
    """A voice agent's faults"""

    slow_reply_s: PositiveFloat = 2
    """A reply that takes longer is slow."""
    dead_air_s: PositiveFloat = 5
    """A silence this long is dead air or, after the user's turn, no answer."""
    talk_over_s: PositiveFloat = 1
    """How long the agent may talk on once the user has barged in."""


@dataclass(frozen=True)
class FaultKind:
    """Something that an agent can do wrong."""

    name: str
    label: str
    nouns: tuple[str, str]
    """What one such fault is called in a sentence, and what several are."""
    meaning: str
    wording: str
    """Follows the agent's name; takes `user` and `length`."""
    base_severity: float
    limit: str | None
    """The field of `FaultLimits` that it depends on."""
    needs_both_voices: bool = False


CUT_OFF = FaultKind(
    "cut_off",
    "Cut-offs",
    ("cut-off", "cut-offs"),
    "The agent came in while the user was still speaking, or in mid-sentence.",
    "cut {user} off, and both spoke for {length}",
    3,
    None,
    needs_both_voices=True,
)
TALK_OVER = FaultKind(
    "talk_over",
    "Talk-overs",
    ("talk-over", "talk-overs"),
    "The user barged in, and the agent talked on.",
    "talked on for {length} after {user} barged in",
    3,
    "talk_over_s",
    needs_both_voices=True,
)
FALSE_STOP = FaultKind(
    "false_stop",
    "False stops",
    ("false stop", "false stops"),
    "The agent broke off for a backchannel or a noise.",
    "broke off for a backchannel or a noise, and was silent for {length}",
    2,
    None,
    needs_both_voices=True,
)
NO_ANSWER = FaultKind(
    "no_answer",
    "Missing answers",
    ("missing answer", "missing answers"),
    "The user finished, heard nothing, and spoke again or hung up.",
    "gave {user} no answer in {length}",
    3,
    "dead_air_s",
)
DEAD_AIR = FaultKind(
    "dead_air",
    "Dead air",
    ("spell of dead air", "spells of dead air"),
    "The agent spoke, and went on only after a long silence.",
    "fell silent for {length} before going on",
    2,
    "dead_air_s",
)
SLOW_REPLY = FaultKind(
    "slow_reply",
    "Slow replies",
    ("slow reply", "slow replies"),
    "The agent started late after the user's turn.",
    "replied after {length}",
    1,
    "slow_reply_s",
)
IN_PAUSE_WORDING = "cut {user} off in mid-sentence, after a pause of {length}"
FAULT_KINDS = (CUT_OFF, TALK_OVER, FALSE_STOP, NO_ANSWER, DEAD_AIR, SLOW_REPLY)


class Fault(NamedTuple):
    """A stretch of time in which the agent did wrong. Its length is its measure."""

    kind: FaultKind
    start_ms: int
    end_ms: int
    is_in_pause: bool = False
    """A cut-off in which the two never spoke at once. The stretch is the user's pause."""

    @property
    def measure_s(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    @property
    def severity(self) -> float:
        """What faults are ranked by."""
        # To have waited longer before cutting in is no worse.
        return self.kind.base_severity + (0 if self.is_in_pause else math.log1p(self.measure_s))

    def describe(self, agent: str, user: str) -> str:
        """Say what the agent did, calling the two speakers by these names.

        >>> Fault(SLOW_REPLY, 83_000, 85_500).describe("agent", "caller")
        'agent replied after 2.5 s'
        >>> Fault(CUT_OFF, 83_000, 85_500, is_in_pause=True).describe("agent", "caller")
        'agent cut caller off in mid-sentence, after a pause of 2.5 s'
        """
        wording = IN_PAUSE_WORDING if self.is_in_pause else self.kind.wording
        return f"{agent} {wording.format(user=user, length=f'{self.measure_s:.1f} s')}"
