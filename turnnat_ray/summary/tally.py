"""Figures over many recordings, with bootstrap draws, in memory that does not grow.

Recordings are dealt into at most `MAX_BLOCKS` blocks. Only each block's sums are kept, and the
bootstrap resamples blocks. Up to that many recordings, each is a block of its own.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from turnnat_ray.arrays import Bools, Doubles, Ints
from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES
from turnnat_ray.figures import Coverage, figure_name
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.measures.catalog import (
    AGENT_FIGURES,
    AGENT_SCORES,
    FIGURES,
    HEADLINE,
    RECORDING_RATES,
    RECORDING_SCORES,
    ROLELESS_FIGURES,
    SAMPLES,
    SPEAKER_FIGURES,
    SPEAKER_SCORES,
    TIMING_SCORE,
)
from turnnat_ray.scoring.measures.faults import ROLE
from turnnat_ray.scoring.measures.kinds import Quantile, Rate, Sample, Score
from turnnat_ray.scoring.measures.latency import REPLIES
from turnnat_ray.scoring.measures.offset import CLIPPED_OFFSET, LATEST_S
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.measures.word_source import TRANSCRIPT, WHISPER, WORDS_FROM
from turnnat_ray.stats import BlockSums, Histogram, ratio

MAX_BLOCKS = 500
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
RANKING_SCORE = "ranking_score"
RANKING, AGENT_RANKING = (
    Measure(
        RANKING_SCORE,
        "Ranking score",
        f"The {figure.name}, with each call that failed or broke down as {unscored:g}.",
        better="lower",
    )
    for figure, unscored in ((CLIPPED_OFFSET, LATEST_S), (COST_PER_TURN, UNSCORED_COST))
)
Pooled = Score | Rate | Quantile
_OF_RECORDINGS: list[Pooled] = [*RECORDING_SCORES, *RECORDING_RATES]
_OF_EITHER: list[Pooled] = [one for one in ROLELESS_FIGURES if one.for_both]
_OF_SPEAKERS: list[Pooled] = [*SPEAKER_SCORES, *AGENT_SCORES, *SPEAKER_FIGURES]
OF_BOTH: list[Measure] = [
    *RECORDING_SCORES,
    *_OF_EITHER,
    *RECORDING_RATES,
    *(UNSCORED_SHARE, NUM_SCORED, RANKING),
]


class Whose(NamedTuple):
    """Whom some figures are about. `scope` is the field of a `FigureSet` that holds them."""

    scope: Literal["figures", "speakers", "channels", "agent"]
    name: str = ""


BOTH, THE_AGENT = Whose("figures"), Whose("agent", AGENT)
Draws = dict[tuple[Whose, str], Doubles]
"""A group's figures by owner and measure: each one's value, and then its value in each draw."""


def measures_for(whose: Whose, is_agent: bool) -> list[Measure]:
    """Return the measures that an owner has figures of."""
    if whose == BOTH:
        return OF_BOTH
    own: list[Measure] = [one for one in _OF_SPEAKERS if is_agent or not one.of_agent]
    return [*own, AGENT_RANKING] if whose == THE_AGENT else own


def is_whole(segments: pa.Table) -> Bools:
    """Tell which rows of `segment_scores` hold a whole conversation, on a line that is trusted."""
    is_scored = segments[TIMING_SCORE.name].is_valid().to_numpy()
    return is_scored & segments["breakdown"].is_null().to_numpy()


def is_withheld(segments: pa.Table) -> Bools:
    """Tell which rows lack figures for their line, as mono does, by no fault of a speaker's."""
    is_mono = segments["withheld"].is_valid().to_numpy()
    is_doubted = segments[JUDGED_S.name].is_null().to_numpy()
    return (is_mono | is_doubted) & segments["breakdown"].is_null().to_numpy()


_Terms = dict[Hashable, NDArray[Any]]
"""What each row adds to each of some sums, by the sums' names."""


def _terms(rows: pa.Table, measures: Sequence[Pooled], whole: Bools, withheld: Bools) -> _Terms:
    """Take rows of `segment_scores` or `speaker_scores`, and give some measures' terms."""
    terms: _Terms = {"rows": np.ones(len(rows))}
    for measure in measures:
        if isinstance(measure, Quantile):
            n_lengths = pc.list_value_length(rows[measure.sample.name]).fill_null(0).to_numpy()
            has_value = (n_lengths > 0) | (whole & (not measure.sample.is_expected))
        else:
            columns = measure.counts if isinstance(measure, Rate) else (measure,)
            values = np.array([rows[one.name].to_numpy() for one in columns], np.float64)
            has_value = ~np.isnan(values.sum(axis=0))
        # A call that broke down shows too little to vouch for a figure.
        terms[measure.name, "behind"] = is_behind = has_value & (whole | withheld)
        if isinstance(measure, Score):
            terms[measure.name] = np.where(is_behind, values[0], 0)
        elif isinstance(measure, Rate):
            # Where one of its counts is withheld, the others must not water the rate down.
            terms[measure.name, "counted"] = has_value
            for count, own in zip(measure.counts, np.where(has_value, values, 0), strict=True):
                terms[measure.name, count.name] = own
    return terms


class Summands:
    """What some clips add to a tally, worked out once for every way in which they are grouped."""

    def __init__(self, segments: pa.Table, speakers: pa.Table) -> None:
        """Take rows of `segment_scores`, and two for each of `speaker_scores` with the samples."""
        whole, withheld = is_whole(segments), is_withheld(segments)
        self.of_speakers = _terms(speakers, _OF_SPEAKERS, whole.repeat(2), withheld.repeat(2))
        self.is_agent = np.asarray(pc.equal(speakers[ROLE.name], AGENT).fill_null(False))
        self.of_speakers["agent rows"] = self.is_agent
        self.of_clips = _terms(segments, _OF_RECORDINGS, whole, withheld)
        self.of_clips |= word_supply(segments, whole)
        self.of_clips["withheld"] = withheld
        self.of_clips["mono"] = withheld & segments["withheld"].is_valid().to_numpy()
        for key in ((one.name, "behind") for one in ROLELESS_FIGURES):
            self.of_clips[key] = self.of_speakers[key][::2] | self.of_speakers[key][1::2]
        self.channels: Ints = speakers["channel"].to_numpy()
        self.names = speakers["speaker"].combine_chunks().dictionary_encode()
        self.has_own_names = bool(
            pc.any(pc.equal(speakers["speaker"], speakers["own_name"])).as_py()
        )
        lists = {one.name: speakers[one.name].combine_chunks() for one in SAMPLES}
        self.samples: dict[str, tuple[Ints, Ints]] = {
            name: (pc.list_parent_indices(own).to_numpy(), pc.list_flatten(own).to_numpy())
            for name, own in lists.items()
        }
        """For each kind of length, the speakers' rows and the lengths."""


def _add_terms(sums: BlockSums, terms: _Terms, blocks: Ints, chosen: Bools) -> None:
    rows = np.flatnonzero(chosen)
    own = blocks[rows]
    for name, values in terms.items():
        sums.add(name, own, values[rows])


def _pooled(sums: BlockSums, measures: Sequence[Pooled], weights: Doubles) -> dict[str, Doubles]:
    """Return each measure's value under each row of block weights, by its name."""

    @cache
    def lengths_of(sample: Sample, n_rows: int | None) -> dict[str, Doubles]:
        lengths = sums.histogram(sample.name)
        return sample.totals(lengths.values, weights[:n_rows] @ lengths.counts)

    def pooled(measure: Pooled) -> Doubles:
        name = measure.name
        if isinstance(measure, Score):
            return ratio(weights @ sums[name], weights @ sums[name, "behind"])
        if isinstance(measure, Rate):
            totals = {count.name: weights @ sums[name, count.name] for count in measure.counts}
            return np.where(weights @ sums[name, "counted"] > 0, measure.pool(totals), np.nan)
        # No draw can exceed a maximum, so a bootstrap says nothing true of one.
        return measure.pool(lengths_of(measure.sample, 1 if measure.is_maximum else None))

    return {measure.name: pooled(measure) for measure in measures}


class Tally:
    """The running sums of one group of recordings. Tallies of separate shards can be merged."""

    def __init__(self, planned_blocks: Ints, n_absent: int = 0) -> None:
        """`planned_blocks` has the block of every recording, even one that will fail.

        `n_absent` counts the recordings of other groups that have no partner in this one.
        """
        self._planned, self._n_absent = np.bincount(planned_blocks).astype(np.float64), n_absent
        self.n_blocks, self.n_recordings = len(self._planned), len(planned_blocks)
        self.sums: dict[Whose, BlockSums] = defaultdict(partial(BlockSums, self.n_blocks))

    def add(
        self, clips: Summands, blocks: Ints, is_own: Bools, rows_by_name: Mapping[str, Bools]
    ) -> None:
        """Add the clips that are this group's. `rows_by_name` tells their speakers apart."""
        _add_terms(self.sums[BOTH], clips.of_clips, blocks, is_own)
        blocks, is_own = blocks.repeat(2), is_own.repeat(2)
        # Speakers are listed in the order in which the group first has them.
        names = sorted(rows_by_name, key=lambda name: np.argmax(rows_by_name[name] & is_own))
        owners = {Whose("speakers", name): rows_by_name[name] for name in names}
        owners |= {Whose("channels", n): clips.channels == c for c, n in enumerate(CHANNEL_NAMES)}
        for whose, is_theirs in (owners | {THE_AGENT: clips.is_agent}).items():
            if (chosen := is_theirs & is_own).any():
                _add_terms(sums := self.sums[whose], clips.of_speakers, blocks, chosen)
                for name, (rows, lengths) in clips.samples.items():
                    own = np.flatnonzero(chosen[rows])
                    sums.histogram(name).add(blocks[rows[own]], lengths[own])

    def merge(self, other: "Tally", spelling: Callable[[str], str]) -> None:
        """Add another tally of the same group. `spelling` gives its speakers' names ours."""
        for whose, sums in other.sums.items():
            is_named = whose.scope == "speakers"
            self.sums[whose._replace(name=spelling(whose.name)) if is_named else whose].merge(sums)

    def _of_scope(self, scope: str) -> dict[str, BlockSums]:
        return {whose.name: sums for whose, sums in self.sums.items() if whose.scope == scope}

    def forget_names(self) -> None:
        """Give the speakers' figures by channel, from the first recording on."""
        for name in self._of_scope("speakers"):
            del self.sums[Whose("speakers", name)]
        for name, sums in self._of_scope("channels").items():
            self.sums[Whose("speakers", name)].merge(sums)

    @property
    def n_telling_blocks(self) -> int:
        """How many blocks a verdict rests on: where there is an agent, those that have it."""
        agent = self.sums.get(THE_AGENT, BlockSums(0))
        return int(np.count_nonzero(agent[REPLIES.name, "counted"])) or self.n_blocks

    def histograms(self, sample: Sample) -> dict[str, Histogram]:
        """Return each speaker's lengths of one kind."""
        return {n: own.histogram(sample.name) for n, own in self._of_scope("speakers").items()}

    def of_both_speakers(self) -> BlockSums:
        """Return the sums of all speakers together."""
        return BlockSums.merged(self.n_blocks, self._of_scope("speakers").values())

    def _speakers(self, with_channels: bool) -> Iterator[tuple[Whose, BlockSums, list[Pooled]]]:
        for scope in ("speakers", "channels", "agent") if with_channels else ("speakers", "agent"):
            for whose, sums in self.sums.items():
                if whose.scope == scope:
                    measures = measures_for(whose, is_agent=bool(sums.total("agent rows")))
                    yield whose, sums, [one for one in measures if isinstance(one, Pooled)]

    def coverage(self, with_channels: bool = False) -> dict[str, Coverage]:
        """Return the recordings behind each figure, by its name without the group's."""
        both, n_planned = self.sums[BOTH], self.n_recordings + self._n_absent
        n_lost = n_planned - round(both.total("rows"))
        n_rankable = self.n_recordings - round(both.total("withheld"))
        pooled = (one.name for one in (*_OF_RECORDINGS, *ROLELESS_FIGURES))
        n_behind = {name: round(both.total((name, "behind"))) for name in pooled}
        n_behind[RANKING_SCORE] = n_rankable
        n_behind |= dict.fromkeys((UNSCORED_SHARE.name, NUM_SCORED.name), self.n_recordings)
        found = {name: Coverage(n, n_planned) for name, n in n_behind.items()}
        for whose, sums, measures in self._speakers(with_channels):
            for one in measures:
                found[figure_name(whose.name, one.name)] = Coverage(
                    round(sums.total((one.name, "behind"))), round(sums.total("rows")) + n_lost
                )
        return found

    def broken_share(self, weights: Doubles) -> Doubles:
        """Return the share that failed or broke down, of the recordings on a trusted line."""
        # A mono or doubted line is not its system's fault, so it enters no rank.
        rankable = weights @ (self._planned - self.sums[BOTH]["withheld"])
        return ratio(rankable - weights @ self.sums[BOTH][TIMING_SCORE.name, "behind"], rankable)

    def _ranking(self, values: Doubles, worst: float, weights: Doubles) -> Doubles:
        """Count the recordings that failed or broke down as the worst, and a missing value too."""
        share = self.broken_share(weights)
        return (1 - share) * np.nan_to_num(values, nan=worst) + share * worst

    def draws(self, weights: Doubles, with_channels: bool = False) -> Draws:
        """Return all the group's figures under each row of a `weight_matrix`."""
        both, either = self.sums[BOTH], self.of_both_speakers()
        found = _pooled(both, _OF_RECORDINGS, weights) | _pooled(either, _OF_EITHER, weights)
        planned, n_scored = weights @ self._planned, weights @ both[TIMING_SCORE.name, "behind"]
        found |= {
            UNSCORED_SHARE.name: (planned - weights @ both["mono"] - n_scored) / planned,
            NUM_SCORED.name: n_scored,
            RANKING_SCORE: self._ranking(found[CLIPPED_OFFSET.name], LATEST_S, weights),
        }
        draws = {(BOTH, one.name): found[one.name] for one in OF_BOTH}

        # With one block that has the agent, every draw that holds it gives the same value.
        agents_weights = weights[: None if self.n_telling_blocks > 1 else 1]
        for whose, sums, measures in self._speakers(with_channels):
            own = agents_weights if whose == THE_AGENT else weights
            draws |= {(whose, name): one for name, one in _pooled(sums, measures, own).items()}
        if THE_AGENT in self.sums:
            cost = draws[THE_AGENT, COST_PER_TURN.name]
            draws[THE_AGENT, RANKING_SCORE] = self._ranking(cost, UNSCORED_COST, agents_weights)
        return draws


MIN_SCORED_SHARE = 0.98
"""The recordings that lack a score may be the worst ones."""
MAX_WHISPER_DIFFERENCE = 0.05
"""The same audio scores otherwise with Whisper's words than with a transcript's."""
REMEDY = "--transcribe always gives all the same words"
_SOURCES = {TRANSCRIPT: "transcripts", WHISPER: "Whisper's words"}
_NO_WORDS = "no words"
_WORD_SCORES = [one.name for one in FIGURES if one.needs_words]
_FAULT_FIGURES = [one.name for one in AGENT_FIGURES if "words" in one.rests_on]


def word_supply(segments: pa.Table, whole: Bools) -> _Terms:
    """Tell where the words of some rows of `segment_scores` come from, and which they score."""
    sources = np.array(
        [_SOURCES.get(one, _NO_WORDS) for one in segments[WORDS_FROM.name].to_pylist()]
    )
    is_scored = whole & segments[HEADLINE.name].is_valid().to_numpy()
    return {
        **{("words", source): sources == source for source in set(sources.tolist())},
        "whole": whole,
        "scored by words": is_scored,
        "scored by Whisper": is_scored & (sources == _SOURCES[WHISPER]),
    }


class WordSupply(NamedTuple):
    """Where a group's words come from, and how many of its whole conversations they score."""

    n_whole: int
    n_scored: int
    whisper_share: float
    """Among the recordings that their words score."""
    usual_source: str | None

    @classmethod
    def of(cls, sums: BlockSums) -> "WordSupply":
        """Read the sums of `word_supply`."""
        n_whole, n_scored = round(sums.total("whole")), round(sums.total("scored by words"))
        counts = {
            one: sums.total(("words", one)) for one in sorted([*_SOURCES.values(), _NO_WORDS])
        }
        usual = max(counts, key=counts.__getitem__) if any(counts.values()) else None
        return cls(n_whole, n_scored, sums.total("scored by Whisper") / max(1, n_scored), usual)

    @property
    def is_full(self) -> bool:
        return self.n_scored >= MIN_SCORED_SHARE * self.n_whole


def _why_scores_differ(supplies: Mapping[str, WordSupply]) -> str | None:
    (name, one), (other_name, other) = supplies.items()
    if not (one.n_scored or other.n_scored) or not (one.n_whole and other.n_whole):
        return None
    for whose, own in supplies.items():
        if not own.is_full:
            counted = f"{own.n_scored:,} of {own.n_whole:,} scored recordings"
            return f"only {counted} in {whose} have a {HEADLINE.name}"
    if abs(one.whisper_share - other.whisper_share) > MAX_WHISPER_DIFFERENCE:
        shares = f"{one.whisper_share:.0%} of {name} and {other.whisper_share:.0%} of {other_name}"
        return f"Whisper heard {shares} ({REMEDY})"
    return None


def _why_faults_differ(supplies: Mapping[str, WordSupply]) -> str | None:
    (name, one), (other_name, other) = ((n, own.usual_source) for n, own in supplies.items())
    if one == other:
        return None
    return f"most of {name} has {one}, and most of {other_name} {other} ({REMEDY})"


def unlike_words(supplies: Mapping[str, WordSupply], of_agents: bool) -> dict[str, str]:
    """Take two groups by name, and return why each figure cannot be subtracted."""
    reasons = dict.fromkeys(_WORD_SCORES, _why_scores_differ(supplies))
    reasons |= dict.fromkeys(_FAULT_FIGURES, _why_faults_differ(supplies) if of_agents else None)
    return {name: reason for name, reason in reasons.items() if reason}
