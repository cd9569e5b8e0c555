"""Reply gaps in the bins that a report draws."""

import numpy as np

from turnnat_ray.report.charts.canvas import Chart, colour
from turnnat_ray.report.charts.plots import Bins, Line, histogram_chart, shares
from turnnat_ray.report.highlights import GapCounts
from turnnat_ray.scoring.groups import Groups
from turnnat_ray.scoring.histogram import binned
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.timing.activity import FRAME_MS
from turnnat_ray.timing.norms import Norms

BIN_S = 0.2
N_BINS = 21
_EDGES_MS = round(1000 * BIN_S) * np.arange(N_BINS + 1)
"""The last bin takes everything from 4 s on."""


def gap_counts(groups: Groups, norms: Norms) -> GapCounts:
    """Bin the reply gaps of each group's speakers, and the human ones."""
    human = norms.true_gap_counts
    return GapCounts(
        human=binned(FRAME_MS * np.arange(len(human)), human, _EDGES_MS),
        groups={
            name: {
                speaker: own.binned(_EDGES_MS) for speaker, own in tally.histograms(GAPS).items()
            }
            for name, tally in zip(groups.names, groups.tallies, strict=True)
        },
    )


def gap_charts(gaps: GapCounts, human_name: str) -> list[Chart]:
    """Plot each group's speakers against the human gaps, on one scale."""
    names = list(dict.fromkeys(name for speakers in gaps.groups.values() for name in speakers))
    lines = {
        group: [Line(n, colour(names.index(n)), own) for n, own in speakers.items() if any(own)]
        for group, speakers in gaps.groups.items()
    }
    every = [gaps.human, *(line.counts for own in lines.values() for line in own)]
    bins = Bins(
        [BIN_S * place for place in range(N_BINS + 1)],
        {0: "0", 1: "1", 2: "2", 3: "3", 4: "4+"},
        "seconds of silence before a reply",
        max(max(shares(counts)) for counts in every),
    )
    return [
        histogram_chart(
            group if len(lines) > 1 else "Share of replies", bins, own, (human_name, gaps.human)
        )
        for group, own in lines.items()
        if own
    ]
