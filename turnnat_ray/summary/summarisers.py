"""Summing up a scoring run, for `metrics.json`, its summary tables and `--fail-if`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.figures import (
    Coverage,
    Figure,
    Figures,
    FigureValues,
    PlannedFigures,
    require_distinct_names,
)
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import remove_table, write_table
from turnnat_ray.scoring.measures.catalog import PAIRED_SCORES
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
from turnnat_ray.scoring.measures.word_surprise import SHIFT_SHARE
from turnnat_ray.scoring.tables import ScoredBatch
from turnnat_ray.stats import MeanEstimate
from turnnat_ray.summary.comparison import OFFSETS_TABLE, Comparison, Grouping, require_reference
from turnnat_ray.summary.groups import Groups, group_names, in_natural_order
from turnnat_ray.summary.metrics import (
    METRICS_FILE,
    PairMetrics,
    RecordingMetrics,
    RoleCounter,
    RunHeader,
    ScoreMeans,
)
from turnnat_ray.summary.pairs import REPORT_ORDER, SUMMARISED_COLUMNS, PairSummary, summarise_pairs
from turnnat_ray.summary.planned import require_distinct_owners, with_agent
from turnnat_ray.summary.trend import Trend, Trends

COMPARISON_TABLES = ("groups", "differences")
SUMMARY_TABLES = (*COMPARISON_TABLES, OFFSETS_TABLE)
_AVERAGED = list(
    dict.fromkeys(
        ["mean_nll", "tail_nll", "dialog_nll", "nat_score", *(one.name for one in PAIRED_SCORES)]
    )
)
"""The published code's scores, and then ours."""

_KEPT_SCORES = [*_AVERAGED, SHIFT_SHARE.name]
_CLIP_SCORES = pa.schema(
    {"clip": pa.int64(), "is_in_part": pa.bool_()} | dict.fromkeys(_KEPT_SCORES, pa.float64())
)
"""The few numbers of each clip that no sum can stand in for."""
MapOver = Callable[..., Iterator[Any]]
Metrics = TypeVar("Metrics", RecordingMetrics, PairMetrics)


@dataclass(frozen=True)
class ScoreSummary(Generic[Metrics]):
    """A run's metrics, the tables made of them, and how many entries got any score."""

    metrics: Metrics
    figures: Figures
    tables: dict[str, pa.Table]
    n_scored: int
    trends: Sequence[Trend] = ()

    def write(self, folder: str, repeated: Mapping[str, pa.Table] | None) -> None:
        """Write the tables and `metrics.json`, into which a single entry's rows are `repeated`."""
        for name in SUMMARY_TABLES:
            remove_table(folder, name)
        for name, table in self.tables.items():
            write_table(folder, name, table)
        if repeated is not None:
            self.metrics.segment_scores = repeated["segment_scores"].to_pylist()
            pairs = repeated["pair_scores"].to_pylist() if "pair_scores" in repeated else [None]
            self.metrics.pair_score = pairs[0]
        self.metrics.write(storage.join(folder, METRICS_FILE))


class Summariser(Generic[Metrics]):
    """Sums up batches of results. Making one refuses figures that would share a name.

    Workers add to copies of it, which are then merged.
    """

    def __init__(
        self, groupings: Sequence[Groups], group_by: str | None, labels: Sequence[str] | None
    ) -> None:
        """`labels` are the entries' values of `group_by`."""
        self.groups = groupings[0]
        """The groups whose speakers a report sets against the human norms."""
        self._groupings, self.group_by = groupings, group_by
        self.labels = pa.array(labels, pa.string()).dictionary_encode() if labels else None
        self._casts = RoleCounter()
        self._scores = [_CLIP_SCORES.empty_table()]

    def add(self, positions: Ints, batch: ScoredBatch) -> None:
        """Count the entries at some positions in the plan."""
        clips = batch.clips(positions)
        segments = batch.segments
        self._casts.add(batch.speakers)
        for groups in self._groupings:
            groups.add(clips, segments, batch.speakers)
        columns = [clips, segments["withheld"].is_valid(), *segments.select(_KEPT_SCORES).columns]
        self._scores.append(pa.table(columns, _CLIP_SCORES))

    def sums_alone(self) -> "Summariser[Metrics]":
        """Return what `merge` needs of a worker's copy, which is then of no more use."""
        for groups in self._groupings:
            groups.forget_plan()
        sums = Summariser[Metrics](self._groupings, None, None)
        sums._casts, sums._scores = self._casts, self._scores
        return sums

    def merge(self, later: "Summariser[Metrics]") -> None:
        """Add what a copy has counted of other entries."""
        for own, other in zip(self._groupings, later._groupings, strict=True):
            own.merge(other)
        self._casts.merge(later._casts)
        self._scores += later._scores

    def _clip_scores(self) -> pa.Table:
        return pa.concat_tables(self._scores).sort_by("clip")

    def summary(self, header: RunHeader, map_over: MapOver) -> ScoreSummary[Metrics]:
        """Sum up. `map_over` runs any work that is long for a large run."""
        raise NotImplementedError


def flat_figures(summary: Document) -> FigureValues:
    """Return a summary as one row: its numbers, then those of each part under the part's name."""
    flat = {name: value for name, value in summary if not isinstance(value, Document)}
    if isinstance(summary, MeanEstimate):
        del flat["n"]  # It repeats the count of the summary that holds it.
    for name, part in summary:
        if isinstance(part, Document):
            flat |= {f"{name}_{key}": value for key, value in flat_figures(part).items()}
    return flat


def _wide_table(key: str, summaries: Iterable[tuple[str, Document]]) -> pa.Table:
    table = pa.Table.from_pylist([{key: name} | flat_figures(one) for name, one in summaries])
    # A column that is missing in every row is still one of numbers.
    types = {c.name: pa.float64() if pa.types.is_null(c.type) else c.type for c in table.schema}
    return table.cast(pa.schema(types))


def _pair_rows(owner: str, summary: PairSummary, n_planned: int) -> Iterator[Figure]:
    """Yield a summary's figures, each of which rests on the pairs that have its score."""
    n_scored = {score.name: found.n for score, found in summary.by_score().items()}
    for name, value in flat_figures(summary).items():
        n_behind = next((n for score, n in n_scored.items() if name.startswith(score)), summary.n)
        yield Figure(owner, "", name, value, sides={"": Coverage(n_behind, n_planned)})


def planned_pair_figures(types: Collection[str], groups: Collection[str] = ()) -> PlannedFigures:
    """Return the figures that pairs of these types and groups will have."""
    no_pairs = dict.fromkeys(SUMMARISED_COLUMNS, np.zeros(0))
    summary = summarise_pairs(no_pairs, np.zeros(0, np.int64))
    rows = (row for owner in ("", *types, *groups) for row in _pair_rows(owner, summary, 0))
    return PlannedFigures(Figures(rows), {"types": set(types), "groups": set(groups)})


class PairSummariser(Summariser[PairMetrics]):
    """The `Summariser` of pairs."""

    def __init__(self, pairs: Sequence[Pair], group_by: str | None) -> None:
        labels = group_names([pair.edited for pair in pairs], group_by) if group_by else None
        super().__init__([Groups.of_pairs(pairs)], group_by, labels)
        types = [pair.edit_type for pair in pairs]
        self._types = pa.array(types, pa.string())
        self._sources = pa.array([pair.source_id for pair in pairs], pa.string())
        require_distinct_names(self._owners(types, labels or ()))
        self._n_planned = {"": len(pairs), **Counter(labels or ()), **Counter(types)}

    @staticmethod
    def _owners(types: Sequence[str], labels: Sequence[str]) -> Iterator[tuple[str, str]]:
        yield from ((kind, f"the type {kind!r}") for kind in sorted(set(types)))
        combined = set(zip(labels, types, strict=False))
        for label in sorted({label for label, _ in combined}):
            # A group that is just one type, whole, has that type's very figures.
            if {both for both in combined if label in both} != {(label, label)}:
                yield label, f"the group {label!r}"

    def summary(self, header: RunHeader, map_over: MapOver) -> ScoreSummary[PairMetrics]:
        """Give the pair metrics overall, by type and by group."""
        clips = self._clip_scores()
        done = clips["clip"].to_numpy()[::2] // 2
        pairs = {
            f"{version}_{name}": clips[name].to_numpy()[side::2]
            for name in _KEPT_SCORES
            for side, version in enumerate(("original", "edited"))
        }
        sources = self._sources.take(done).dictionary_encode().indices.to_numpy()

        def summarise(chosen: Bools) -> PairSummary:
            own = {name: pairs[name][chosen] for name in SUMMARISED_COLUMNS}
            return summarise_pairs(own, sources[chosen], map_over=map_over)

        def summarise_by(column: pa.Array, first: Sequence[str] = ()) -> dict[str, PairSummary]:
            present = set(pc.unique(column).to_pylist())
            order = [name for name in first if name in present]
            order += sorted(present - set(first), key=in_natural_order)
            return {name: summarise(np.asarray(pc.equal(column, name))) for name in order}

        overall = summarise(np.ones(len(done), bool))
        metrics = PairMetrics(
            **dict(header),
            figures={},
            casts=self._casts.casts(),
            num_pairs=len(done),
            by_type=summarise_by(self._types.take(done), REPORT_ORDER),
            overall=overall,
            conditions=Comparison(self.groups).figures(),
        )
        tables = {"metrics": _wide_table("type", [*metrics.by_type.items(), ("overall", overall)])}
        if self.labels and len(done):
            metrics.group_by = self.group_by
            metrics.by_group = summarise_by(self.labels.take(done).dictionary_decode())
            tables["groups"] = _wide_table("group", metrics.by_group.items())
        each = {"": overall} | (metrics.by_group or {}) | metrics.by_type
        figures = Figures(
            row
            for name, one in each.items()
            for row in _pair_rows(name, one, self._n_planned[name])
        )
        metrics.figures, n_scored = figures.values(), max(s.n for s in overall.by_score().values())
        return ScoreSummary(metrics, figures, tables, n_scored)


class RecordingSummariser(Summariser[RecordingMetrics]):
    """The `Summariser` of recordings."""

    def __init__(
        self, recordings: Sequence[Recording], agent: str | None, grouping: Grouping
    ) -> None:
        """`agent` is `--agent`. `grouping` says how to group them, and has no figures yet."""
        self._grouping, group_by, pair_by = grouping, grouping.group_by, grouping.pair_by
        self._all, self._trends = (
            Groups.of_recordings(recordings, None, None),
            Trends(recordings, group_by),
        )
        compared = [Groups.of_recordings(recordings, group_by, pair_by)] if group_by else []
        labels = group_names(recordings, group_by) if group_by else None
        super().__init__([*compared, self._all, *self._trends.groupings], group_by, labels)
        require_reference(self.groups, grouping.reference_group)
        (everyone,) = self._all.speakers(recordings)
        by_group = zip(self.groups.names, self.groups.speakers(recordings), strict=True)
        require_distinct_owners(with_agent(everyone, agent), dict(by_group) if group_by else {})

    def summary(self, header: RunHeader, map_over: MapOver) -> ScoreSummary[RecordingMetrics]:
        """Give the figures of all recordings, of each group, and between the groups."""
        segments = self._clip_scores()
        means = {name: MeanEstimate.of(segments[name].drop_null().to_numpy()) for name in _AVERAGED}
        (headline,) = Comparison(self._all).figures()
        metrics = RecordingMetrics(
            **dict(header),
            **self._grouping.to_json(),
            figures={},
            num_segments=len(segments),
            overall=ScoreMeans.model_validate({"n": means[DIALOG_NLL.name].n, **means}),
            headline=headline,
            casts=self._casts.casts(),
        )
        if self._grouping.group_by and headline.agent and AGENT in self.groups.names:
            # Only its files have named the agent.
            require_distinct_names([(AGENT, "the agent"), (AGENT, f"the group {AGENT!r}")])
        metrics.compare(self.groups)
        figures = Figures([*headline.rows(headline, is_whole_run=True), *metrics.group_rows()])
        metrics.figures = figures.values()
        tables = {"metrics": _wide_table("type", [("overall", metrics.overall)])}
        tables |= metrics.group_tables()
        n_scored = max(segments["is_in_part"].to_numpy().sum(), *(m.n for m in means.values()))
        return ScoreSummary(metrics, figures, tables, n_scored, self._trends.finish())
