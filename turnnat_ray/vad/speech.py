"""A recording's speech activity, and how far it can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, runs
from turnnat_ray.timing.annotation import Annotation
from turnnat_ray.timing.edges import annotated_edges_ms, heard_edges_ms
from turnnat_ray.vad.health import ChannelHealth
from turnnat_ray.vad.profile import Profile

TAKE_ANYWAY = "--trust-timing takes it as it is"


def distrust(doubts: Sequence[str]) -> str:
    """Put the reasons against a recording into one sentence."""
    return f"its timing cannot be trusted: {'; '.join(doubts)} ({TAKE_ANYWAY})"


@dataclass(frozen=True)
class Speech:
    """Who speaks when in one recording, and whether its channels can be trusted."""

    activity: Bools
    """Of each speaker's own voice; cleaned, [2, frames] at 50 Hz."""
    published_activity: Bools
    """As the published method finds it, echo and background included. Models take this."""
    raw_activity: Bools
    """The same, before cleaning."""
    duration_s: float
    profile: Profile | None = None
    """None for a recording without audio, like `levels`."""
    levels: Floats | None = None
    """Of each speaker's own voice."""
    warnings: tuple[str, ...] = ()
    clock_doubts: tuple[str, ...] = ()
    """Why its samples or spans cannot be placed in time, each with a remedy. No method can work."""
    line_doubts: tuple[str, ...] = ()
    """Why a speaker cannot be told from the rest of their line. Only our own figures mind."""
    health: tuple[ChannelHealth, ...] = ()
    speakers: tuple[str, ...] = ()
    """What its files call the channels."""
    annotation: Annotation | None = None
    """What says who speaks, for a recording without audio or with both voices in one channel."""
    is_mono: bool = False
    """Whether its audio has both voices in one signal, which is then doubled for models."""
    allows_doubling: bool = False
    is_taken_on_trust: bool = False
    doubtful: Bools | None = None
    """The frames of the activity that may be no speech, and so take no turn."""

    @property
    def doubts(self) -> tuple[str, ...]:
        """All the reasons why our own figures cannot be trusted."""
        return self.clock_doubts + self.line_doubts

    @property
    def dead_from_s(self) -> tuple[float | None, ...]:
        """Per channel, the time from which it is dead (0 if it never speaks), or None."""
        return tuple(own.dead_from_s for own in self.health) or (None, None)

    @cached_property
    def edges_ms(self) -> list[Ints]:
        """Per channel, where each run of the activity truly starts and ends."""
        if self.levels is not None:
            return list(map(heard_edges_ms, self.activity, self.levels))
        if self.annotation:
            return [annotated_edges_ms(self.activity[c], self.annotation, c) for c in (0, 1)]
        return [FRAME_MS * runs(own) for own in self.activity]

    @property
    def turn_edges_ms(self) -> list[Ints]:
        """Those of the `edges_ms` that can start or end a turn, and so a wait."""
        if self.doubtful is None:
            return self.edges_ms
        each = zip(self.edges_ms, self.activity, self.doubtful, strict=True)
        return [edges[~doubtful[runs(active)[:, 0]]] for edges, active, doubtful in each]

    @classmethod
    def of(cls, activity: Bools) -> "Speech":
        """Take [2, frames] activity at 50 Hz as it is, with both channels alive."""
        return cls(activity, activity, activity, activity.shape[1] / FRAME_HZ)
