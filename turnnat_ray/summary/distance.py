"""How far a group's timing is from that of a reference group, in either direction."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.measures.dialogue import DIALOGUE_MEASURES, DIALOGUE_S, OFFSETS
from turnnat_ray.scoring.measures.kinds import Sample
from turnnat_ray.stats import Estimate, ratio
from turnnat_ray.summary.tally import BOTH, Tally

DISTANCE = Measure(
    "reference_distance",
    "Distance",
    "From the reference group's timing: 0 for the same distributions, 1 for nothing in common.",
    digits=3,
    better="lower",
)
_SAMPLES = {kind: (part.number.label, part.lengths) for kind, part in DIALOGUE_MEASURES.items()}
DISTANCE_PARTS = {
    Measure(f"{kind}_distance", label, "The distance in these alone.", better="lower"): sample
    for kind, (label, sample) in (_SAMPLES | {"fto": ("FTO", OFFSETS)}).items()
}


class _Curves(NamedTuple):
    """For each draw and each of some lengths, how much there is of stretches at least that long."""

    lengths_ms: Doubles
    amounts: Doubles
    """[draws, curves, lengths + 1]: by number and by time, a second; of offsets, the share."""

    @classmethod
    def of(cls, sample: Sample, lengths_ms: Doubles, counts: Doubles, time_s: Doubles) -> "_Curves":
        each = np.stack([counts] if sample is OFFSETS else [counts, counts * lengths_ms], axis=1)
        longer = np.cumsum(np.pad(each, ((0, 0), (0, 0), (0, 1)))[..., ::-1], axis=2)[..., ::-1]
        amounts = ratio(longer, longer[..., :1] if sample is OFFSETS else time_s)
        return cls(lengths_ms, np.where(time_s > 0, np.nan_to_num(amounts), np.nan))

    def at(self, lengths_ms: Doubles) -> Doubles:
        return self.amounts[..., np.searchsorted(self.lengths_ms, lengths_ms)]


def _curves(tally: Tally, weights: Doubles) -> Iterator[_Curves]:
    """Yield a group's curves for each of the `DISTANCE_PARTS`."""
    dialogue_s = tally.sums[BOTH][DIALOGUE_MEASURES["ipu"].number.name, DIALOGUE_S.name]
    time_s, speakers = (weights @ dialogue_s)[:, None, None], tally.of_both_speakers()
    for sample in DISTANCE_PARTS.values():
        lengths = speakers.histogram(sample.name)
        yield _Curves.of(
            sample, lengths.values.astype(np.float64), weights @ lengths.counts, time_s
        )


class Distance(NamedTuple):
    """A value, and then its value in each bootstrap draw."""

    draws: Doubles
    chance: Doubles
    """For each draw, how far resampling alone has moved the two groups apart."""

    @property
    def noise(self) -> float:
        """How much of the value may be owed to the groups' small size."""
        return float(np.nan_to_num(self.chance).mean())

    @property
    def estimate(self) -> Estimate:
        """Two samples of the same talk differ too, so the draws alone would never reach 0."""
        estimate, chance = Estimate.of(self.draws), self.chance[1:]
        if estimate.value is None or estimate.interval is None:
            return estimate
        least = max(0.0, estimate.value - float(np.nanquantile(chance, 0.95)))
        return estimate.covering((least, estimate.value))


def _between(own: _Curves, reference: _Curves) -> Distance:
    lengths_ms = np.r_[np.union1d(own.lengths_ms, reference.lengths_ms), np.inf]
    n_draws = min(len(own.amounts), len(reference.amounts))
    one, other = (curve.at(lengths_ms)[:n_draws] for curve in (own, reference))
    larger = np.maximum(one[..., :1], other[..., :1])
    apart = (one - other) / np.where(larger == 0, 1, larger)
    return Distance(*(np.abs(one).max(axis=(1, 2)) for one in (apart, apart - apart[0])))


class Reference:
    """The distributions that other groups are measured against."""

    def __init__(self, tally: Tally, weights: Doubles) -> None:
        self._curves = list(_curves(tally, weights))
        self._broken_share = tally.broken_share(weights)

    def distances(self, tally: Tally, weights: Doubles) -> Mapping[str, Distance]:
        """Return a group's distance and its parts, by figure."""
        each = zip(DISTANCE_PARTS, _curves(tally, weights), self._curves, strict=True)
        parts = {measure.name: _between(own, reference) for measure, own, reference in each}
        # A plain mean would let the noise of four parts hide a fault in the fifth.
        mean, chance = np.sqrt(np.mean(np.square(list(parts.values())), axis=0))
        # Recordings that fail or break down are as far off as can be, unless people's do too.
        more = tally.broken_share(weights)[: len(mean)] - self._broken_share[: len(mean)]
        lost = np.maximum(0, more)
        whole = Distance(mean + (1 - mean) * lost, chance + np.maximum(0, more - more[0]))
        return {DISTANCE.name: whole} | parts
