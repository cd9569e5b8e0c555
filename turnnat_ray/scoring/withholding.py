"""Which figures a recording cannot give, and why."""

from enum import Flag, auto
from typing import NamedTuple

from turnnat_ray.vad.speech import Speech, distrust


class Basis(Flag):
    """What must be known for a figure to be right."""

    NOTHING = 0
    EDGES = auto()
    """When each speaker starts and stops, where they speak alone."""
    OVERLAP = auto()
    """Who makes a sound while the other speaks."""
    MODEL = auto()
    """Two channels as the published method takes them."""
    TIMING = EDGES | OVERLAP


MONO = (
    "it is mono, so figures that need both voices at once are missing (overlaps, backchannels, "
    "the faults of both speaking, and the scores); record each speaker on a channel for those"
)
DOUBLED = (
    "it is mono and was doubled, which gives no figure but DialogNLL; "
    "give a transcript or RTTM with speaker labels"
)


class Withheld(NamedTuple):
    """What a recording lacks."""

    basis: Basis
    reason: str | None

    @classmethod
    def of(cls, speech: Speech) -> "Withheld":
        lacks_channels = speech.is_mono and not speech.allows_doubling
        of_model = Basis.MODEL if speech.clock_doubts or lacks_channels else Basis.NOTHING
        if speech.doubts:
            return cls(Basis.TIMING | of_model, distrust(speech.doubts))
        if speech.is_mono and speech.annotation:
            return cls(Basis.OVERLAP | of_model, MONO)
        if speech.is_mono and not speech.is_taken_on_trust:
            return cls(Basis.TIMING, DOUBLED)
        return cls(Basis.NOTHING, None)

    def affects(self, basis: Basis) -> bool:
        """Tell whether a figure with this basis is missing."""
        return self.reason is not None and bool(self.basis & basis)
