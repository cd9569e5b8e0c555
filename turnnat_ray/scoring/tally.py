"""Figures over many recordings, with bootstrap draws, in memory that does not grow.

Recordings are dealt into at most `MAX_BLOCKS` blocks. Only each block's sums are kept, and the
bootstrap resamples blocks. Up to that many recordings, each is a block of its own.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.limits import Coverage, figure_name
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.histogram import Histogram
from turnnat_ray.scoring.measures.catalog import (
    AGENT_SCORES,
    HEADLINE,
    RANKED_BY,
    RECORDING_RATES,
    RECORDING_SCORES,
    ROLELESS_FIGURES,
    SAMPLES,
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
)
from turnnat_ray.scoring.measures.faults import ROLE
from turnnat_ray.scoring.measures.kinds import Detail, Quantile, Rate, Sample, Score, Totals
from turnnat_ray.scoring.measures.latency import REPLIES
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.roles import AGENT
from turnnat_ray.scoring.word_supply import WordSupply
from turnnat_ray.stats import ratio, weight_matrix

MAX_BLOCKS = 500
UNSCORED_SURPRISE = 15.0
UNSCORED_COST = 1.0
"""What a recording without a whole conversation counts as in a ranking: as bad as any other."""
NUM_SCORED = Measure(
    "num_scored", "Scored", "Recordings that held a whole conversation.", digits=0, is_count=True
)
UNSCORED_SHARE = Measure(
    "unscored_share",
    "Unscored",
    "Recordings that failed, or held no whole conversation to score.",
    unit="%",
    digits=0,
    better="lower",
)
RANKING_SCORE, TURN_RANKING_SCORE = "ranking_score", "turn_ranking_score"
RANKING, TURN_RANKING, AGENT_RANKING = (
    Measure(
        name,
        "Ranking score",
        f"The mean {score.name}, with each call that failed or broke down as {unscored:g}.",
        better="lower",
    )
    for name, score, unscored in (
        (RANKING_SCORE, RANKED_BY, UNSCORED_SURPRISE),
        (TURN_RANKING_SCORE, HEADLINE, UNSCORED_SURPRISE),
        (RANKING_SCORE, COST_PER_TURN, UNSCORED_COST),
    )
)
_OF_SPEAKERS: list[Score | Rate | Quantile] = [*SPEAKER_SCORES, *AGENT_SCORES, *SPEAKER_FIGURES]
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
    broken_share: Doubles
    """The recordings that failed or broke down, of those whose line let them be judged."""


def _sum_names(rate: Rate) -> list[str]:
    return [f"{count.name} for {rate.name}" for count in rate.counts]


def _n_name(rate_name: str) -> str:
    return f"recordings for {rate_name}"


def is_whole(segments: pa.Table) -> Bools:
    """Tell which rows of `segment_scores` hold a whole conversation, on a line that is trusted."""
    is_scored = segments[RANKED_BY.name].is_valid().to_numpy()
    return is_scored & segments["breakdown"].is_null().to_numpy()


def is_withheld(segments: pa.Table) -> Bools:
    """Tell which rows lack figures for their line, as mono does, by no fault of a speaker's."""
    is_mono = segments["withheld"].is_valid().to_numpy()
    is_doubted = segments[JUDGED_S.name].is_null().to_numpy()
    return (is_mono | is_doubted) & segments["breakdown"].is_null().to_numpy()


def _has_value(rows: pa.Table, figure: Score | Rate | Quantile) -> Bools:
    if isinstance(figure, Quantile):
        n_lengths = pc.list_value_length(rows[figure.sample.name]).fill_null(0).to_numpy()
        return (n_lengths > 0) | (rows["is_whole"].to_numpy() & (not figure.sample.is_expected))
    columns = figure.counts if isinstance(figure, Rate) else (figure,)
    found: Bools = np.all([rows[one.name].is_valid().to_numpy() for one in columns], axis=0)
    return found


def _is_behind(rows: pa.Table, figure: Score | Rate | Quantile) -> Bools:
    """Tell which rows vouch for a figure. A call that broke down shows too little to do so."""
    return _has_value(rows, figure) & (rows["is_whole"].to_numpy() | rows["is_withheld"].to_numpy())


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
        self.is_agent, self.n_rows = False, 0
        self.n_behind: Counter[str] = Counter()
        quantiles = [q for q in SPEAKER_FIGURES if isinstance(q, Quantile) and q.sample in samples]
        self._figures: list[Score | Rate | Quantile] = [*scores, *rates, *quantiles]
        names = [name for rate in rates for name in (*_sum_names(rate), _n_name(rate.name))]
        names += [name for score in scores for name in (score.name, score.count_name)]
        self.sums = {name: np.zeros(n_blocks) for name in names}
        self.histograms = {s: Histogram(n_blocks) for s in samples}

    def add(self, rows: pa.Table) -> None:
        blocks, parts = rows["block"].to_numpy(), {}
        self.is_agent |= ROLE.name in rows.column_names and AGENT in rows[ROLE.name].to_pylist()
        self.n_rows += len(rows)
        self.n_behind.update({one.name: int(_is_behind(rows, one).sum()) for one in self._figures})
        for rate in self._rates:
            # Where one of its counts is withheld, the others must not water the rate down.
            counts = np.array([rows[count.name].to_numpy() for count in rate.counts], np.float64)
            parts[_n_name(rate.name)] = counted = ~np.isnan(counts).any(axis=0)
            parts |= dict(zip(_sum_names(rate), np.where(counted, counts, 0), strict=True))
        for score in self._scores:
            values = rows[score.name].to_numpy()
            counted = _is_behind(rows, score)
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
    figures = (one for one in _OF_SPEAKERS if own.is_agent or not one.of_agent)
    return _pooled(figures, _resampled(weights, [own]))


class Tally:
    """The running sums of one group of recordings."""

    def __init__(self, planned_blocks: Ints, n_absent: int = 0) -> None:
        """`planned_blocks` has the block of every recording, even one that will fail.

        `n_absent` counts the recordings of other groups that have no partner in this one.
        """
        self._n_absent = n_absent
        self._n_behind_both: Counter[str] = Counter()
        self._planned = np.bincount(planned_blocks).astype(np.float64)
        self.n_blocks, self.n_recordings = len(self._planned), len(planned_blocks)
        self._recordings = _BlockSums(self.n_blocks, RECORDING_SCORES, RECORDING_RATES)
        self.word_supply = WordSupply()
        self._withheld, self._mono = np.zeros((2, self.n_blocks))
        self._speakers: dict[str, _BlockSums] = defaultdict(self._new_speaker)
        self._channels: dict[str, _BlockSums] = defaultdict(self._new_speaker)
        self._agent = self._new_speaker()

    def _new_speaker(self) -> _BlockSums:
        return _BlockSums(self.n_blocks, [*SPEAKER_SCORES, *AGENT_SCORES], _SPEAKER_RATES, SAMPLES)

    def add(self, segments: pa.Table, speakers: pa.Table) -> None:
        """Take rows of the result tables, with `block`, `is_whole` and `is_withheld` added."""
        self._recordings.add(segments)
        self.word_supply.add(segments)
        blocks = segments["block"].to_numpy()
        self._withheld += np.bincount(blocks, segments["is_withheld"].to_numpy(), self.n_blocks)
        is_mono = segments["is_withheld"].to_numpy() & segments["withheld"].is_valid().to_numpy()
        self._mono += np.bincount(blocks, is_mono, self.n_blocks)
        for figure in ROLELESS_FIGURES:
            of_either = _is_behind(speakers, figure).reshape(-1, 2).any(axis=1)
            self._n_behind_both[figure.name] += int(of_either.sum())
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

    def coverage(self, with_channels: bool = False) -> dict[str, Coverage]:
        """Return the recordings behind each figure, by its name without the group's."""
        n_planned = self.n_recordings + self._n_absent
        n_lost = n_planned - self._recordings.n_rows
        n_rankable = self.n_recordings - round(self._withheld.sum())
        of_both = {**self._recordings.n_behind, **self._n_behind_both}
        of_both |= dict.fromkeys((RANKING_SCORE, TURN_RANKING_SCORE), n_rankable)
        of_both |= dict.fromkeys((UNSCORED_SHARE.name, NUM_SCORED.name), self.n_recordings)
        found = {name: Coverage(n, n_planned) for name, n in of_both.items()}
        speakers = self._speakers | (self._channels if with_channels else {})
        speakers |= {AGENT: self._agent} if self._agent.n_rows else {}
        for speaker, own in speakers.items():
            for name in (one.name for one in _OF_SPEAKERS if own.is_agent or not one.of_agent):
                coverage = Coverage(own.n_behind[name], own.n_rows + n_lost)
                found[figure_name(speaker, name)] = coverage
        return found

    def draws(self, seed: int, with_channels: bool = False) -> TallyDraws:
        """Return the group's figures and each speaker's. Equal seeds pair two groups' draws."""
        weights = weight_matrix(self.n_blocks, seed=seed)
        totals = _resampled(weights, [self._recordings])
        both = _resampled(weights, list(self._speakers.values()) or [self._new_speaker()])
        planned = weights @ self._planned
        # A mono or doubted line is not its system's fault, so it enters no rank.
        rankable = planned - weights @ self._withheld
        unscored = rankable - (n_scored := totals[RANKED_BY.count_name])
        ranking, by_words = (
            ratio(total + UNSCORED_SURPRISE * unscored, rankable)
            for total in (totals[RANKED_BY.name], HEADLINE.pool(totals) * (rankable - unscored))
        )
        group = {
            **_pooled(RECORDING_SCORES, totals),
            **_pooled((figure for figure in ROLELESS_FIGURES if figure.for_both), both),
            **_pooled(RECORDING_RATES, totals),
            UNSCORED_SHARE.name: (planned - weights @ self._mono - n_scored) / planned,
            NUM_SCORED.name: n_scored,
            RANKING_SCORE: ranking,
            TURN_RANKING_SCORE: np.where(self.word_supply.is_full, by_words, np.nan),
        }
        speakers, channels = (
            {name: _speaker_draws(weights, own) for name, own in sums.items()}
            for sums in (self._speakers, self._channels if with_channels else {})
        )
        share = ratio(unscored, rankable)
        if not self._agent.is_agent:
            return TallyDraws(group, speakers, None, channels, share)
        agent = _speaker_draws(weights, self._agent)
        cost = np.nan_to_num(agent[COST_PER_TURN.name], nan=UNSCORED_COST)
        agent[RANKING_SCORE] = (1 - share) * cost + share * UNSCORED_COST
        if self.n_telling_blocks < 2:  # Every draw that holds the one block gives the same value.
            agent = {name: values[:1] for name, values in agent.items()}
        return TallyDraws(group, speakers, agent, channels, share)
