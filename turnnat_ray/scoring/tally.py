"""Figures over many recordings, with bootstrap draws, in memory that does not grow.

Recordings are dealt into at most `MAX_BLOCKS` blocks. Only each block's sums are kept, and the
bootstrap resamples blocks. Up to that many recordings, each is a block of its own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.histogram import Histogram
from turnnat_ray.scoring.measures.catalog import (
    RANKED_BY,
    RECORDING_RATES,
    RECORDING_SCORES,
    ROLELESS_FIGURES,
    SAMPLES,
    SPEAKER_COUNTS,
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
)
from turnnat_ray.scoring.measures.faults import AGENT_S, FAULTS_PER_MIN, ROLE
from turnnat_ray.scoring.measures.kinds import Detail, Quantile, Rate, Sample, Score, Totals
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.stats import block_weights

MAX_BLOCKS = 500
UNSCORED_SURPRISE = 15.0
UNSCORED_FAULTS_PER_MIN = 15.0
"""What a recording without a whole conversation counts as in a ranking: worse than any other."""
UNSCORED_SHARE = Measure(
    "unscored_share",
    "Unscored",
    "Recordings that failed, or held no whole conversation to score.",
    unit="%",
    digits=0,
    better="lower",
)
RANKING_SCORE = "ranking_score"
_RECORDING_COUNTS = list({count: None for rate in RECORDING_RATES for count in rate.counts})

Draws = dict[str, Doubles]
"""Per figure: its value, then its value in each bootstrap draw."""


class TallyDraws(NamedTuple):
    """A group's figures."""

    both: Draws
    speakers: dict[str, Draws]
    agent: Draws | None
    """Of whichever speaker is the agent in each recording."""


class _BlockSums:
    """Sums by name, each with an entry per block; for a sample, a histogram per block."""

    def __init__(
        self,
        n_blocks: int,
        scores: Sequence[Score],
        counts: Sequence[Detail],
        samples: Sequence[Sample] = (),
    ) -> None:
        self._scores, self._counts = scores, counts
        self.is_agent = False
        names = [count.name for count in counts]
        names += [name for score in scores for name in (score.name, score.count_name)]
        self.sums = {name: np.zeros(n_blocks) for name in names}
        self.histograms = {s: Histogram(n_blocks) for s in samples}

    def add(self, rows: pa.Table) -> None:
        blocks, parts = rows["block"].to_numpy(), {}
        for count in self._counts:
            parts[count.name] = np.nan_to_num(rows[count.name].to_numpy())
        for score in self._scores:
            values = rows[score.name].to_numpy()
            counted = rows["is_whole"].to_numpy() & ~np.isnan(values)
            parts |= {score.name: np.where(counted, values, 0), score.count_name: counted}
        for name, values in parts.items():
            self.sums[name] += np.bincount(blocks, values, len(self.sums[name]))
        for sample, histogram in self.histograms.items():
            lists = rows[sample.name].combine_chunks()
            owners = blocks[pc.list_parent_indices(lists).to_numpy()]
            histogram.add(owners, pc.list_flatten(lists).to_numpy())


def _resampled(weights: Doubles, parts: Sequence[_BlockSums]) -> Totals:
    """Return the totals of all `parts` together, under each row of block weights."""
    totals = {name: weights @ sum(one.sums[name] for one in parts) for name in parts[0].sums}
    for sample in parts[0].histograms:
        joined = Histogram.joined([one.histograms[sample] for one in parts])
        totals |= sample.totals(joined.values, weights @ joined.counts)
    return totals


def _pooled(measures: Iterable[Score | Rate | Quantile], totals: Totals) -> Draws:
    # No draw can exceed a maximum, so a bootstrap says nothing true of one.
    return {
        one.name: one.pool(totals)[: 1 if isinstance(one, Quantile) and one.is_maximum else None]
        for one in measures
    }


def _speaker_draws(weights: Doubles, own: _BlockSums) -> Draws:
    figures = SPEAKER_FIGURES if own.is_agent else ROLELESS_FIGURES
    return _pooled([*SPEAKER_SCORES, *figures], _resampled(weights, [own]))


class Tally:
    """The running sums of one group of recordings."""

    def __init__(self, planned_blocks: Ints) -> None:
        """`planned_blocks` has the block of every recording, even one that will fail."""
        self._planned = np.bincount(planned_blocks).astype(np.float64)
        self.n_blocks, self.n_recordings = len(self._planned), len(planned_blocks)
        self._recordings = _BlockSums(self.n_blocks, RECORDING_SCORES, _RECORDING_COUNTS)
        self._speakers: dict[str, _BlockSums] = defaultdict(self._new_speaker)
        self._agent = self._new_speaker()

    def _new_speaker(self) -> _BlockSums:
        return _BlockSums(self.n_blocks, SPEAKER_SCORES, SPEAKER_COUNTS, SAMPLES)

    def add(self, segments: pa.Table, speakers: pa.Table) -> None:
        """Take rows of the result tables, with `block` and `is_whole` columns added."""
        self._recordings.add(segments)
        for name in pc.unique(speakers["speaker"]).to_pylist():
            self._speakers[name].add(speakers.filter(pc.field("speaker") == name))
        if len(agents := speakers.filter(pc.field(ROLE.name) == AGENT)):
            self._agent.add(agents)
            names = pc.unique(agents["speaker"]).to_pylist()
            for sums in (self._agent, *(self._speakers[name] for name in names)):
                sums.is_agent = True

    @property
    def n_telling_blocks(self) -> int:
        """How many blocks a verdict rests on: where there is an agent, those that have it."""
        return int(np.count_nonzero(self._agent.sums[AGENT_S.name])) or self.n_blocks

    def histograms(self, sample: Sample) -> dict[str, Histogram]:
        """Return each speaker's lengths."""
        return {name: own.histograms[sample] for name, own in self._speakers.items()}

    def draws(self, seed: int) -> TallyDraws:
        """Return the group's figures and each speaker's. Equal seeds pair two groups' draws."""
        weights = np.array(list(block_weights(self.n_blocks, seed=seed)), np.float64)
        totals = _resampled(weights, [self._recordings])
        both = _resampled(weights, list(self._speakers.values()) or [self._new_speaker()])
        planned = weights @ self._planned
        unscored = planned - totals[RANKED_BY.count_name]
        group = {
            **_pooled(RECORDING_SCORES, totals),
            **_pooled((figure for figure in ROLELESS_FIGURES if figure.for_both), both),
            **_pooled(RECORDING_RATES, totals),
            UNSCORED_SHARE.name: unscored / planned,
            RANKING_SCORE: (totals[RANKED_BY.name] + UNSCORED_SURPRISE * unscored) / planned,
        }
        speakers = {name: _speaker_draws(weights, own) for name, own in self._speakers.items()}
        if not self._agent.is_agent:
            return TallyDraws(group, speakers, None)
        agent, share = _speaker_draws(weights, self._agent), group[UNSCORED_SHARE.name]
        faults = np.nan_to_num(agent[FAULTS_PER_MIN.name])
        agent[RANKING_SCORE] = (1 - share) * faults + share * UNSCORED_FAULTS_PER_MIN
        if self.n_telling_blocks < 2:  # Every draw that holds the one block gives the same value.
            agent = {name: values[:1] for name, values in agent.items()}
        return TallyDraws(group, speakers, agent)
