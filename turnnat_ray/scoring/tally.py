"""Figures over many recordings, with bootstrap draws, in memory that does not grow.

Recordings are dealt into at most `MAX_BLOCKS` blocks. Only each block's sums are kept, and the
bootstrap resamples blocks. Up to that many recordings, each is a block of its own.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles, Ints
from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.histogram import Histogram
from turnnat_ray.scoring.measures.catalog import (
    HEADLINE,
    RANKED_BY,
    RECORDING_RATES,
    RECORDING_SCORES,
    ROLELESS_FIGURES,
    SAMPLES,
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
)
from turnnat_ray.scoring.measures.faults import FAULTS_PER_MIN, ROLE
from turnnat_ray.scoring.measures.kinds import Detail, Quantile, Rate, Sample, Score, Totals
from turnnat_ray.scoring.measures.latency import REPLIES
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.word_supply import WordSupply
from turnnat_ray.stats import ratio, weight_matrix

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
RANKING_SCORE, TURN_RANKING_SCORE = "ranking_score", "turn_ranking_score"
_SPEAKER_RATES = [one for one in SPEAKER_FIGURES if isinstance(one, Rate)]

Draws = dict[str, Doubles]
"""Per figure: its value, then its value in each bootstrap draw."""


class TallyDraws(NamedTuple):
    """A group's figures."""

    both: Draws
    speakers: dict[str, Draws]
    agent: Draws | None
    """Of whichever speaker is the agent in each recording."""
    channels: dict[str, Draws]
    """Of whoever is on each, where the files name the speakers."""


def _sum_names(rate: Rate) -> list[str]:
    return [f"{count.name} for {rate.name}" for count in rate.counts]


def _n_name(rate_name: str) -> str:
    return f"recordings for {rate_name}"


class _BlockSums:
    """Sums by name, each with an entry per block; for a sample, a histogram per block."""

    def __init__(
        self,
        n_blocks: int,
        scores: Sequence[Score],
        rates: Sequence[Rate],
        samples: Sequence[Sample] = (),
    ) -> None:
        self._scores, self._rates = scores, rates
        self.is_agent = False
        names = [name for rate in rates for name in (*_sum_names(rate), _n_name(rate.name))]
        names += [name for score in scores for name in (score.name, score.count_name)]
        self.sums = {name: np.zeros(n_blocks) for name in names}
        self.histograms = {s: Histogram(n_blocks) for s in samples}

    def add(self, rows: pa.Table) -> None:
        blocks, parts = rows["block"].to_numpy(), {}
        self.is_agent |= ROLE.name in rows.column_names and AGENT in rows[ROLE.name].to_pylist()
        for rate in self._rates:
            # Where one of its counts is withheld, the others must not water the rate down.
            counts = np.array([rows[count.name].to_numpy() for count in rate.counts], np.float64)
            parts[_n_name(rate.name)] = counted = ~np.isnan(counts).any(axis=0)
            parts |= dict(zip(_sum_names(rate), np.where(counted, counts, 0), strict=True))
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


def _pool(measure: Score | Rate | Quantile, totals: Totals) -> Doubles:
    if not isinstance(measure, Rate):
        return measure.pool(totals)
    sums = zip(measure.counts, _sum_names(measure), strict=True)
    pooled = measure.pool({count.name: totals[name] for count, name in sums})
    return np.where(totals[_n_name(measure.name)] > 0, pooled, np.nan)


def _pooled(measures: Iterable[Score | Rate | Quantile], totals: Totals) -> Draws:
    # No draw can exceed a maximum, so a bootstrap says nothing true of one.
    return {
        one.name: _pool(one, totals)[: 1 if isinstance(one, Quantile) and one.is_maximum else None]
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
        self._recordings = _BlockSums(self.n_blocks, RECORDING_SCORES, RECORDING_RATES)
        self.word_supply = WordSupply()
        self._mono = np.zeros(self.n_blocks)
        self._speakers: dict[str, _BlockSums] = defaultdict(self._new_speaker)
        self._channels: dict[str, _BlockSums] = defaultdict(self._new_speaker)
        self._agent = self._new_speaker()

    def _new_speaker(self) -> _BlockSums:
        return _BlockSums(self.n_blocks, SPEAKER_SCORES, _SPEAKER_RATES, SAMPLES)

    def add(self, segments: pa.Table, speakers: pa.Table) -> None:
        """Take rows of the result tables, with `block`, `is_whole` and `is_mono` added."""
        self._recordings.add(segments)
        self.word_supply.add(segments)
        blocks, is_mono = segments["block"].to_numpy(), segments["is_mono"].to_numpy()
        self._mono += np.bincount(blocks, is_mono, self.n_blocks)
        channels = pa.chunked_array(
            [pa.array(CHANNEL_NAMES).take(speakers["channel"].combine_chunks())]
        )
        for sums, names in ((self._speakers, speakers["speaker"]), (self._channels, channels)):
            for name in pc.unique(names).to_pylist():
                sums[name].add(speakers.filter(pc.equal(names, name)))
        self._agent.add(speakers.filter(pc.field(ROLE.name) == AGENT))

    def forget_names(self) -> None:
        """Give the figures by channel, from the first recording on."""
        self._speakers.clear()
        self._speakers |= copy.deepcopy(dict(self._channels))

    @property
    def n_telling_blocks(self) -> int:
        """How many blocks a verdict rests on: where there is an agent, those that have it."""
        return int(np.count_nonzero(self._agent.sums[_n_name(REPLIES.name)])) or self.n_blocks

    def histograms(self, sample: Sample) -> dict[str, Histogram]:
        """Return each speaker's lengths."""
        return {name: own.histograms[sample] for name, own in self._speakers.items()}

    def lengths(self, sample: Sample) -> Histogram:
        """Return those of both speakers together."""
        return Histogram.joined([Histogram(self.n_blocks), *self.histograms(sample).values()])

    def block_sums(self, rate: Rate, count: Detail) -> Doubles:
        """Return each block's sum of one count of a recording's rate."""
        return self._recordings.sums[_sum_names(rate)[rate.counts.index(count)]]

    def draws(self, seed: int, with_channels: bool = False) -> TallyDraws:
        """Return the group's figures and each speaker's. Equal seeds pair two groups' draws."""
        weights = weight_matrix(self.n_blocks, seed=seed)
        totals = _resampled(weights, [self._recordings])
        both = _resampled(weights, list(self._speakers.values()) or [self._new_speaker()])
        planned = weights @ self._planned
        # A mono recording gives what it can, so it is no failure; nor can it enter a rank.
        rankable = planned - weights @ self._mono
        unscored = rankable - totals[RANKED_BY.count_name]
        ranking, by_words = (
            ratio(total + UNSCORED_SURPRISE * unscored, rankable)
            for total in (totals[RANKED_BY.name], HEADLINE.pool(totals) * (rankable - unscored))
        )
        group = {
            **_pooled(RECORDING_SCORES, totals),
            **_pooled((figure for figure in ROLELESS_FIGURES if figure.for_both), both),
            **_pooled(RECORDING_RATES, totals),
            UNSCORED_SHARE.name: unscored / planned,
            RANKING_SCORE: ranking,
            TURN_RANKING_SCORE: np.where(self.word_supply.is_full, by_words, np.nan),
        }
        speakers, channels = (
            {name: _speaker_draws(weights, own) for name, own in sums.items()}
            for sums in (self._speakers, self._channels if with_channels else {})
        )
        if not self._agent.is_agent:
            return TallyDraws(group, speakers, None, channels)
        agent, share = _speaker_draws(weights, self._agent), ratio(unscored, rankable)
        faults = np.nan_to_num(agent[FAULTS_PER_MIN.name])
        agent[RANKING_SCORE] = (1 - share) * faults + share * UNSCORED_FAULTS_PER_MIN
        if self.n_telling_blocks < 2:  # Every draw that holds the one block gives the same value.
            agent = {name: values[:1] for name, values in agent.items()}
        return TallyDraws(group, speakers, agent, channels)
