"""Summing up a scoring run, for `metrics.json`, its summary tables and `--fail-if`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Bools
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
from turnnat_ray.io.tables import read_parquet, remove_table, write_table
from turnnat_ray.scoring.measures.catalog import PAIRED_SCORES
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL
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

COMPARISON_TABLES = ("groups", "differences")
SUMMARY_TABLES = (*COMPARISON_TABLES, OFFSETS_TABLE)
_AVERAGED = list(
    dict.fromkeys(
        ["mean_nll", "tail_nll", "dialog_nll", "nat_score", *(one.name for one in PAIRED_SCORES)]
    )
)
"""The published code's scores, and then ours."""

Metrics = TypeVar("Metrics", RecordingMetrics, PairMetrics)


@dataclass(frozen=True)
class ScoreSummary(Generic[Metrics]):
    """A run's metrics, the tables made of them, and how many entries got any score."""

    metrics: Metrics
    figures: Figures
    tables: dict[str, pa.Table]
    n_scored: int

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


class Summariser(Protocol[Metrics]):
    """Sees each batch of results once. Making one refuses figures that would share a name."""

    groups: Groups
    """The groups whose speakers a report sets against the human norms."""
    group_by: str | None
    labels: Sequence[str] | None
    """Each entry's value of `--group-by`."""

    def add(self, batch: ScoredBatch) -> None:
        """Count a batch."""

    def summary(self, folder: str, header: RunHeader) -> ScoreSummary[Metrics]:
        """Sum up, once the run's tables are in `folder`."""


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


class PairSummariser:
    """The `Summariser` of pairs."""

    def __init__(self, pairs: Sequence[Pair], group_by: str | None) -> None:
        self.group_by, self._casts = group_by, RoleCounter()
        self.groups = Groups.of_pairs(pairs)
        self.labels: Sequence[str] | None = (
            group_names([pair.edited for pair in pairs], group_by) if group_by else None
        )
        self._is_done = np.zeros(len(pairs), bool)
        require_distinct_names(self._owners(types := [pair.edit_type for pair in pairs]))
        self._n_planned = {"": len(pairs), **Counter(self.labels or ()), **Counter(types)}

    def _owners(self, types: Sequence[str]) -> Iterator[tuple[str, str]]:
        yield from ((kind, f"the type {kind!r}") for kind in sorted(set(types)))
        combined = set(zip(self.labels or (), types, strict=False))
        for label in sorted({label for label, _ in combined}):
            # A group that is just one type, whole, has that type's very figures.
            if {both for both in combined if label in both} != {(label, label)}:
                yield label, f"the group {label!r}"

    def add(self, batch: ScoredBatch) -> None:
        """Count a batch."""
        self._is_done[batch.positions] = True
        self._casts.add(batch.speakers)
        clips = (2 * batch.positions[:, None] + np.arange(2)).ravel()
        self.groups.add(clips, batch.segments, batch.speakers)

    def summary(self, folder: str, header: RunHeader) -> ScoreSummary[PairMetrics]:
        """Give the pair metrics overall, by type and by group."""
        location = storage.join(folder, "pair_scores.parquet")
        pairs = read_parquet(location, [*SUMMARISED_COLUMNS, "edit_type", "source_natural_stem"])
        sources = pc.dictionary_encode(pairs["source_natural_stem"].combine_chunks()).indices

        def summarise(chosen: Bools) -> PairSummary:
            own = {name: pairs[name].to_numpy()[chosen] for name in SUMMARISED_COLUMNS}
            return summarise_pairs(own, sources.to_numpy()[chosen])

        def summarise_by(
            column: pa.ChunkedArray, first: Sequence[str] = ()
        ) -> dict[str, PairSummary]:
            present = set(pc.unique(column).to_pylist())
            order = [name for name in first if name in present]
            order += sorted(present - set(first), key=in_natural_order)
            return {name: summarise(pc.equal(column, name).to_numpy()) for name in order}

        overall = summarise(np.ones(len(pairs), bool))
        metrics = PairMetrics(
            **dict(header),
            figures={},
            casts=self._casts.casts(),
            num_pairs=len(pairs),
            by_type=summarise_by(pairs["edit_type"], REPORT_ORDER),
            overall=overall,
            conditions=Comparison(self.groups).figures(),
        )
        tables = {"metrics": _wide_table("type", [*metrics.by_type.items(), ("overall", overall)])}
        if self.labels and len(pairs):
            metrics.group_by = self.group_by
            metrics.by_group = summarise_by(pa.chunked_array([self.labels]).filter(self._is_done))
            tables["groups"] = _wide_table("group", metrics.by_group.items())
        each = {"": overall} | (metrics.by_group or {}) | metrics.by_type
        figures = Figures(
            row
            for name, one in each.items()
            for row in _pair_rows(name, one, self._n_planned[name])
        )
        metrics.figures, n_scored = figures.values(), max(s.n for s in overall.by_score().values())
        return ScoreSummary(metrics, figures, tables, n_scored)


class RecordingSummariser:
    """The `Summariser` of recordings."""

    def __init__(
        self, recordings: Sequence[Recording], agent: str | None, grouping: Grouping
    ) -> None:
        """`agent` is `--agent`. `grouping` says how to group them, and has no figures yet."""
        self._grouping, group_by, pair_by = grouping, grouping.group_by, grouping.pair_by
        self.group_by = group_by
        self._casts = RoleCounter()
        self._all = Groups.of_recordings(recordings, None, None)
        self.groups = Groups.of_recordings(recordings, group_by, pair_by) if group_by else self._all
        self.labels: Sequence[str] | None = group_names(recordings, group_by) if group_by else None
        require_reference(self.groups, grouping.reference_group)
        (everyone,) = self._all.speakers(recordings)
        by_group = zip(self.groups.names, self.groups.speakers(recordings), strict=True)
        require_distinct_owners(with_agent(everyone, agent), dict(by_group) if group_by else {})

    def add(self, batch: ScoredBatch) -> None:
        """Count a batch."""
        self._casts.add(batch.speakers)
        self._all.add(batch.positions, batch.segments, batch.speakers)
        if self._grouping.group_by:
            self.groups.add(batch.positions, batch.segments, batch.speakers)

    def summary(self, folder: str, header: RunHeader) -> ScoreSummary[RecordingMetrics]:
        """Give the figures of all recordings, of each group, and between the groups."""
        location = storage.join(folder, "segment_scores.parquet")
        segments = read_parquet(location, [*_AVERAGED, "withheld"])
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
        n_in_part = len(segments["withheld"].drop_null())
        return ScoreSummary(
            metrics, figures, tables, max(n_in_part, *(m.n for m in means.values()))
        )
