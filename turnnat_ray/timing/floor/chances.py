"""The rows of the account: the kinds of chance, their outcomes, and a voice agent's faults."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from pydantic import PositiveFloat

from turnnat_ray.settings import Settings
from turnnat_ray.timing.logged.stages import UNEXPLAINED, Wait


class FaultLimits(Settings):
    """A voice agent's faults"""

    slow_reply_s: PositiveFloat = 2
    """A reply that takes longer is slow."""
    no_answer_s: PositiveFloat = 3
    """Whoever waits this long, and then speaks again or hangs up, got no answer."""
    dead_air_s: PositiveFloat = 5
    """A silence this long is dead air in the agent's own turn, and a late greeting at the start."""
    talk_over_s: PositiveFloat = 1
    """How long the agent may talk on once the user has barged in."""


class ChanceKind(StrEnum):
    """The ways in which the floor is open or contested."""

    GREETING = "greeting"
    REPLY = "reply"
    PAUSE = "pause"
    BARGE_IN = "barge_in"
    BACKCHANNEL = "backchannel"
    OWN_TURN = "own_turn"
    BOTH_START = "both_start"
    DROPPED_REPLY = "dropped_reply"


class ChanceOutcome(StrEnum):
    """How a chance went. Only the first two enter a rate."""

    FINE = "fine"
    FAULT = "fault"
    EXCUSED = "excused"
    UNCLEAR = "unclear"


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
    chances: tuple[ChanceKind, ...]
    """The chances at which it can happen, which are the denominator of its rate."""
    chance_noun: str
    spoils_turn: bool = False
    """Whether the user loses their words or an answer, and does not merely wait."""
    needs_both_voices: bool = False


CUT_OFF = FaultKind(
    "cut_off",
    "Cut-offs",
    ("cut-off", "cut-offs"),
    "The agent came in while the user was still speaking, or in mid-sentence.",
    "cut {user} off, and both spoke for {length}",
    chances=(ChanceKind.PAUSE, ChanceKind.BOTH_START),
    chance_noun="pause",
    spoils_turn=True,
    needs_both_voices=True,
)
TALK_OVER = FaultKind(
    "talk_over",
    "Talk-overs",
    ("talk-over", "talk-overs"),
    "The user barged in, and the agent talked on.",
    "talked on for {length} after {user} barged in",
    chances=(ChanceKind.BARGE_IN,),
    chance_noun="barge-in",
    spoils_turn=True,
    needs_both_voices=True,
)
FALSE_STOP = FaultKind(
    "false_stop",
    "False stops",
    ("false stop", "false stops"),
    "The agent broke off for a backchannel, a noise or its own echo.",
    "broke off for a backchannel or a noise, and was silent for {length}",
    chances=(ChanceKind.BACKCHANNEL,),
    chance_noun="backchannel",
    spoils_turn=True,
    needs_both_voices=True,
)
NO_ANSWER = FaultKind(
    "no_answer",
    "Missing answers",
    ("missing answer", "missing answers"),
    "The user finished, heard nothing, and spoke again or hung up.",
    "gave {user} no answer in {length}",
    chances=(ChanceKind.REPLY,),
    chance_noun="user turn",
    spoils_turn=True,
)
DEAD_AIR = FaultKind(
    "dead_air",
    "Dead air",
    ("spell of dead air", "spells of dead air"),
    "The agent owed the next words, and was silent for long or until the user spoke up.",
    "fell silent for {length} in its own turn",
    chances=(ChanceKind.OWN_TURN,),
    chance_noun="agent turn",
)
SLOW_REPLY = FaultKind(
    "slow_reply",
    "Slow replies",
    ("slow reply", "slow replies"),
    "The agent started late after the user's turn.",
    "replied after {length}",
    chances=(ChanceKind.REPLY,),
    chance_noun="user turn",
)
STALL = FaultKind(
    "stall",
    "Stalls",
    ("stall", "stalls"),
    "The agent's voice stopped within a sentence, for no cause on the user's side.",
    "stalled in mid-sentence for {length}",
    chances=(ChanceKind.OWN_TURN,),
    chance_noun="agent turn",
    needs_both_voices=True,
)
LATE_GREETING = FaultKind(
    "late_greeting",
    "Late greetings",
    ("late greeting", "late greetings"),
    "The call began with a long silence.",
    "left the line silent for the first {length}",
    chances=(ChanceKind.GREETING,),
    chance_noun="greeting",
)
REPEAT = FaultKind(
    "repeat",
    "Repeats",
    ("repeat", "repeats"),
    "The agent said its reply again, without being asked.",
    "said the same again, for {length}",
    chances=(ChanceKind.OWN_TURN,),
    chance_noun="agent turn",
)
FAULT_KINDS = (
    CUT_OFF, TALK_OVER, FALSE_STOP, NO_ANSWER, DEAD_AIR, SLOW_REPLY, STALL, LATE_GREETING, REPEAT,
)  # fmt: skip
KIND_NAMED = {kind.name: kind for kind in FAULT_KINDS}
IN_PAUSE_WORDING = "cut {user} off in mid-sentence, after a pause of {length}"


class ChanceVerdict(NamedTuple):
    """An outcome with its reason, which quotes nothing that was said."""

    outcome: ChanceOutcome
    reason: str
    fault: FaultKind | None = None


def fine(reason: str) -> ChanceVerdict:
    """Return the verdict on a chance that went well."""
    return ChanceVerdict(ChanceOutcome.FINE, reason)


def at_fault(kind: FaultKind, reason: str) -> ChanceVerdict:
    """Return the verdict on a chance at which the agent did wrong."""
    return ChanceVerdict(ChanceOutcome.FAULT, reason, kind)


def excused(reason: str) -> ChanceVerdict:
    """Return the verdict on a chance that was not the agent's to take."""
    return ChanceVerdict(ChanceOutcome.EXCUSED, reason)


def unclear(reason: str) -> ChanceVerdict:
    """Return the verdict on a chance that the evidence leaves open. Say what would settle it."""
    return ChanceVerdict(ChanceOutcome.UNCLEAR, reason)


PERSON_REPLIED = fine("a person replied, and people are not judged")
PERSON_DID_NOT_REPLY = fine("a person gave no reply, and people are not judged")


class Reply(NamedTuple):
    """A turn that follows one of the partner's."""

    channel: int
    prompt_end_ms: int
    """Where the partner's turn ends or, if they had to try again, their first try."""
    start_ms: int
    end_ms: int
    is_timed: bool = True
    """False if a listener has said that its latency is no wait for the agent."""

    @property
    def latency_ms(self) -> int:
        """Negative if it starts before the prompt has ended."""
        return self.start_ms - self.prompt_end_ms


@dataclass(slots=True)
class Chance:
    """A moment at which the floor is open or contested. A fault's length is its measure."""

    kind: ChanceKind
    owner: int
    """The channel of the speaker whose move it is."""
    start_ms: int
    end_ms: int
    verdict: ChanceVerdict
    is_silence: bool = False
    wait_ms: int = 0
    """For how long the user waits here for the agent's words."""
    reply: Reply | None = None
    """The turn that begins here, if the floor changes hands."""
    follows: str = ""
    """What comes before it, such as "a request for a name"."""
    cause: Wait | None = None
    """What the agent's log says was going on, if the chance is a fault of waiting."""

    @property
    def fault(self) -> FaultKind | None:
        return self.verdict.fault

    @property
    def is_judged(self) -> bool:
        return self.verdict.outcome in (ChanceOutcome.FINE, ChanceOutcome.FAULT)

    @property
    def is_unanswered(self) -> bool:
        """Whether its owner let a turn of the partner's pass."""
        return self.fault is NO_ANSWER or self.verdict is PERSON_DID_NOT_REPLY


HALF_COST_WAIT_MS = 3500
"""People rate a gap of 3 to 4 s halfway up a scale of awkwardness (Templeton et al., 2023)."""
SAYING_AGAIN_MS = 3500
"""What a user loses beside the fault itself, when their turn is spoilt."""


def wait_cost(wait_ms: float) -> float:
    """Return what a wait costs, from 0 for none towards 1.

    >>> [round(wait_cost(wait_ms), 2) for wait_ms in (500, 2000, 3500, 9000)]
    [0.02, 0.25, 0.5, 0.87]
    """
    return wait_ms**2 / (wait_ms**2 + HALF_COST_WAIT_MS**2)


class Fault(NamedTuple):
    """A chance at which the agent did wrong."""

    kind: FaultKind
    start_ms: int
    end_ms: int
    is_in_pause: bool = False
    """A cut-off in which the two never spoke at once. The stretch is the user's pause."""
    cause: Wait | None = None

    @classmethod
    def of(cls, chance: Chance) -> "Fault":
        """Take a chance whose outcome is a fault."""
        assert chance.fault
        is_in_pause = chance.fault is CUT_OFF and chance.is_silence
        return cls(chance.fault, chance.start_ms, chance.end_ms, is_in_pause, chance.cause)

    @property
    def measure_s(self) -> float:
        return (self.end_ms - self.start_ms) / 1000

    @property
    def severity(self) -> float:
        """What it costs the user, from 0 to 10: as much as a wait of its length, or of more.

        >>> [round(Fault(*one).severity, 1) for one in ((CUT_OFF, 0, 400), (SLOW_REPLY, 0, 9000))]
        [5.5, 8.7]
        """
        # To have waited longer before cutting in is no worse.
        length_ms = 0 if self.is_in_pause else self.end_ms - self.start_ms
        return 10 * wait_cost(length_ms + SAYING_AGAIN_MS * self.kind.spoils_turn)

    def describe(self, agent: str, user: str) -> str:
        """Say what the agent did, calling the two speakers by these names.

        >>> Fault(SLOW_REPLY, 83_000, 85_500).describe("agent", "caller")
        'agent replied after 2.5 s'
        >>> Fault(CUT_OFF, 83_000, 85_500, is_in_pause=True).describe("agent", "caller")
        'agent cut caller off in mid-sentence, after a pause of 2.5 s'
        """
        wording = IN_PAUSE_WORDING if self.is_in_pause else self.kind.wording
        action = f"{agent} {wording.format(user=user, length=f'{self.measure_s:.1f} s')}"
        if self.cause and (self.kind is SLOW_REPLY or self.cause.longest is not UNEXPLAINED):
            return f"{action}, {self.cause.describe()}"
        return action
