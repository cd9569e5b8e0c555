"""The kinds of things that can be declared, and how each pools over recordings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.call import Basis
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.analysis import Analysis
from turnnat_ray.stats import counted_quantile, ratio

OfRecording = Callable[[Analysis], Any]
OfSpeaker = Callable[[Analysis, int], Any]
"""Takes the speaker's channel too."""
Totals = Mapping[str, Doubles]
"""Sums and histograms by name. A leading axis, such as bootstrap draws, is kept in pooling."""

View = Literal[
    "headline", "recordings", "groups", "differences", "speaker differences",
    "agent headline", "agent groups", "dialogue",
]  # fmt: skip
"""The tables that show only some measures. The speakers' shows all but the dialogue's."""


def per_minute(count: Doubles, duration_s: Doubles) -> Doubles:
    """Return a count per minute; NaN for no time at all."""
    return ratio(count, duration_s / 60)


@dataclass(frozen=True)
class Detail:
    """A column of `segment_scores`, of `speaker_scores` or of both, that is no figure itself."""

    name: str
    type: pa.DataType
    of_recording: OfRecording | None = None
    of_speaker: OfSpeaker | None = None
    in_pairs: bool = False
    """Whether `pair_scores` repeats it for both clips."""
    basis: Basis = Basis.TIMING
    """It is None for a recording that lacks any of this."""


@dataclass(frozen=True)
class Sample:
    """A speaker's lengths of some kind, in milliseconds, of which quantiles are taken."""

    name: str
    of_speaker: Callable[[Analysis, int], Ints]
    basis: Basis = Basis.TIMING
    is_expected: bool = False
    """Whether every conversation should have some, so that one without any is missing."""
    type: ClassVar[pa.DataType] = pa.list_(pa.int32())

    def totals(self, values_ms: Ints, counts: Doubles | Ints) -> dict[str, Doubles]:
        """Return its part of the `Totals`, from distinct rising values and their counts."""
        return {self.name: counts.astype(np.float64), f"{self.name} values": values_ms / 1}


@dataclass(frozen=True, kw_only=True)
class CallMeasure(Measure):
    """A measure of scoring runs."""

    shown_in: tuple[View, ...] = ()
    rests_on: tuple[str, ...] = ()
    """The keys of `StoredRun.rules` that two runs must share for it to be subtracted."""
    needs_words: bool = False
    """If so, tables leave it out of runs that have no value of it."""
    of_agent: bool = False
    """Whether only a voice agent has it."""


@dataclass(frozen=True, kw_only=True)
class Score(CallMeasure):
    """A number for a recording, for each speaker, or both; None where it cannot be had.

    It pools as the mean over whole conversations.
    """

    of_recording: OfRecording | None = None
    of_speaker: OfSpeaker | None = None
    in_pairs: bool = True
    """Whether a recording's score gets pair metrics, and a mean in `metrics.csv`."""
    shown_in: tuple[View, ...] = ("headline", "recordings", "groups", "differences")
    rests_on: tuple[str, ...] = ("model", "norms")
    basis: Basis = Basis.TIMING
    type: ClassVar[pa.DataType] = pa.float64()


@dataclass(frozen=True, kw_only=True)
class Rate(CallMeasure):
    """A formula over counts, which are summed first. It is a speaker's if all its counts are."""

    counts: tuple[Detail, ...]
    formula: Callable[..., Doubles] = ratio
    """Takes the counts' sums, in order."""
    for_both: bool = True
    """Whether it means anything for both speakers together."""

    @property
    def is_per_speaker(self) -> bool:
        """Whether each speaker has a value."""
        return all(count.of_speaker for count in self.counts)

    def pool(self, totals: Totals) -> Doubles:
        """Return the rate."""
        return self.formula(*(totals[count.name] for count in self.counts))


@dataclass(frozen=True, kw_only=True)
class Count(Rate):
    """The sum of one count, under that count's own name."""

    formula: Callable[..., Doubles] = np.asarray
    digits: int = 0
    is_count: bool = True


@dataclass(frozen=True, kw_only=True)
class Quantile(CallMeasure):
    """A quantile, in seconds, of all the lengths of a speaker's sample."""

    sample: Sample
    share: float
    for_both: ClassVar[bool] = True

    @property
    def is_maximum(self) -> bool:
        """Whether it is the largest length, which grows with the corpus."""
        return self.share == 1

    def pool(self, totals: Totals) -> Doubles:
        """Return the quantile."""
        name = self.sample.name
        in_ms = counted_quantile(totals[f"{name} values"], totals[name], self.share)
        return (in_ms / 1000).round(6)
