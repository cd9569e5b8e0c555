"""Reply gaps in the bins that a report draws."""

from collections.abc import Sequence

import numpy as np

from turnnat_ray.arrays import Ints
from turnnat_ray.report.highlights import GapCounts
from turnnat_ray.report.html.page import Drawing
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.norms import Norms

BIN_S = 0.2
N_BINS = 21


def _binned(lengths_ms: Ints, counts: Ints) -> list[int]:
    """Merge counts into bins of 0.2 s; the last takes everything from 4 s on."""
    bins = np.minimum(lengths_ms // round(1000 * BIN_S), N_BINS - 1)
    return np.bincount(bins, counts, N_BINS).astype(int).tolist()


def gap_counts(groups: Groups, norms: Norms) -> GapCounts:
    """Bin the reply gaps of each group's speakers, and the human ones."""
    human = norms.true_gap_counts
    return GapCounts(
        human=_binned(FRAME_MS * np.arange(len(human)), human),
        groups={
            name: {
                speaker: _binned(own.values, own.counts.sum(axis=0, dtype=np.int64))
                for speaker, own in tally.histograms(GAPS).items()
            }
            for name, tally in zip(groups.names, groups.tallies, strict=True)
        },
    )


def gap_charts(gaps: GapCounts, human_name: str) -> list[Drawing]:
    """Plot each group's speakers against the human gaps, on one scale."""

    def shares(counts: Sequence[int]) -> list[float]:
        return np.round(np.array(counts) / max(1, sum(counts)), 4).tolist()

    groups = {
        group: {name: counts for name, counts in speakers.items() if any(counts)}
        for group, speakers in gaps.groups.items()
    }
    names = list(dict.fromkeys(name for speakers in gaps.groups.values() for name in speakers))
    every = [gaps.human, *(counts for own in groups.values() for counts in own.values())]
    return [
        {
            "type": "gaps",
            "title": group if len(groups) > 1 else "Share of replies",
            "bin_s": BIN_S,
            "most": max(max(shares(counts)) for counts in every),
            "human_name": human_name,
            "human": shares(gaps.human),
            "series": [
                {
                    "name": f"{name} ({sum(counts):,})",
                    "colour": names.index(name),
                    "shares": shares(counts),
                }
                for name, counts in speakers.items()
            ],
        }
        for group, speakers in groups.items()
        if speakers
    ]
