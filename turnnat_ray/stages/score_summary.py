"""A scoring run's metrics, for `metrics.json`, its tables and `--fail-if`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.arrays import Bools
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.report.gaps import gap_histogram
from turnnat_ray.scoring.metrics import REPORT_ORDER, stats, summarise_pairs, summarise_score
from turnnat_ray.stages import score_groups
from turnnat_ray.stages.score_groups import Groups, Scope, flat_figures
from turnnat_ray.stages.score_highlights import Highlights
from turnnat_ray.stages.score_tables import Batch
from turnnat_ray.tables import read_parquet
from turnnat_ray.timing.events import Category
from turnnat_ray.timing.norms import Norms

MEASURES = ("mean_nll", "tail_nll", "dialog_nll")
COMPARISON_TABLES = ("groups", "differences")


class Summary(NamedTuple):
    metrics: dict[str, Any]
    tables: dict[str, pa.Table]
    figures: dict[str, float | None]
    """By the names that `--fail-if` takes."""
    highlights: dict[str, Any]
    n_scored: int


class Reducer(Protocol):
    """Sees each batch of results once, as the tables are written."""

    def add(self, batch: Batch) -> None: ...

    def summary(self, folder: str, norms: Norms) -> Summary: ...


def _flat(summary: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in summary.items() if not isinstance(value, dict)}
    for name, value in summary.items():
        if isinstance(value, dict):
            # Statistics repeat the count of the summary that holds them.
            inner = _flat(value).items()
            flat |= {f"{name}_{k}": v for k, v in inner if k != "n" or "mean" not in value}
    return flat


def _gaps(scopes: Sequence[Scope], norms: Norms) -> dict[str, Any]:
    human = norms.counts[[Category.REPLY, Category.SHORT_REPLY]].sum(axis=0)
    return {
        "human": gap_histogram(human),
        "groups": {
            scope.name: {name: gap_histogram(own) for name, own in scope.tally.gap_counts().items()}
            for scope in scopes
        },
    }


class PairReducer:
    def __init__(self, pairs: Sequence[Pair], group_by: str | None) -> None:
        edited = [pair.edited for pair in pairs]
        self._group_by = group_by
        self._labels = score_groups.group_names(edited, group_by) if group_by else []
        self._done = np.zeros(len(pairs), bool)
        self._conditions = Groups.of_pairs(pairs)
        self._highlights = Highlights(pairs, None)

    def add(self, batch: Batch) -> None:
        self._done[batch.positions] = True
        clips = (2 * batch.positions[:, None] + np.arange(2)).ravel()
        self._conditions.add(clips, batch.segments, batch.speakers)
        self._highlights.add(batch.positions, batch.items, batch.segments)

    def summary(self, folder: str, norms: Norms) -> Summary:
        measures = (*MEASURES, "timing_surprise")
        names = [f"{side}_{measure}" for side in ("original", "edited") for measure in measures]
        location = storage.join(folder, "pair_scores.parquet")
        pairs = read_parquet(location, [*names, "edit_type", "source_natural_stem"])
        sources = pc.dictionary_encode(pairs["source_natural_stem"].combine_chunks()).indices

        def summarise(chosen: Bools) -> dict[str, Any]:
            own = {name: pairs[name].to_numpy()[chosen] for name in names}
            own_sources = sources.to_numpy()[chosen]
            surprises = own["original_timing_surprise"], own["edited_timing_surprise"]
            timing = summarise_score(*surprises, own_sources)
            return summarise_pairs(own, own_sources) | {"timing_surprise": timing}

        def summarise_by(column: pa.ChunkedArray, first: Sequence[str] = ()) -> dict[str, Any]:
            present = set(pc.unique(column).to_pylist())
            order = [name for name in first if name in present] + sorted(present - set(first))
            return {name: summarise(pc.equal(column, name).to_numpy()) for name in order}

        by_type = summarise_by(pairs["edit_type"], REPORT_ORDER)
        overall = summarise(np.ones(len(pairs), bool))
        metrics = {"num_pairs": len(pairs), "by_type": by_type, "overall": overall}
        rows = [{"type": k} | _flat(one) for k, one in (*by_type.items(), ("overall", overall))]
        tables, by_group = {"metrics": pa.Table.from_pylist(rows)}, {}
        if self._group_by and len(pairs):
            by_group = summarise_by(pa.chunked_array([self._labels]).filter(self._done))
            metrics |= {"group_by": self._group_by, "by_group": by_group}
            tables["groups"] = pa.Table.from_pylist(
                [{"group": name} | _flat(one) for name, one in by_group.items()]
            )
        figures = _flat(overall)
        for name, one in (by_group | by_type).items():
            figures |= {f"{name}.{key}".replace(" ", "_"): v for key, v in _flat(one).items()}
        scopes = self._conditions.scopes()
        metrics["conditions"] = [score_groups.describe(scope) for scope in scopes]
        highlights = self._highlights.document(_gaps(scopes, norms))
        n_scored = max(overall["n"], overall["timing_surprise"]["n"])
        return Summary(metrics, tables, figures, highlights, n_scored)


class RecordingReducer:
    def __init__(
        self, recordings: Sequence[Recording], group_by: str | None, pair_by: str | None
    ) -> None:
        self._group_by, self._pair_by = group_by, pair_by
        self._all = Groups.of_recordings(recordings, None, None)
        self._groups = Groups.of_recordings(recordings, group_by, pair_by) if group_by else None
        labels = score_groups.group_names(recordings, group_by) if group_by else None
        self._highlights = Highlights(recordings, labels)

    def add(self, batch: Batch) -> None:
        for groups in filter(None, (self._all, self._groups)):
            groups.add(batch.positions, batch.segments, batch.speakers)
        self._highlights.add(batch.positions, batch.items, batch.segments)

    def summary(self, folder: str, norms: Norms) -> Summary:
        names = [*MEASURES, "nat_score", "timing_surprise"]
        segments = read_parquet(storage.join(folder, "segment_scores.parquet"), names)
        scores = {name: stats(segments[name].drop_null().to_numpy()) for name in names}
        overall = {"n": scores["dialog_nll"]["n"]} | scores
        scopes = self._all.scopes()
        headline = score_groups.describe(scopes[0])
        metrics = {"num_segments": len(segments), "overall": overall, "headline": headline}
        tables = {"metrics": pa.Table.from_pylist([{"type": "overall"} | _flat(overall)])}
        figures = flat_figures(headline)
        if self._groups:
            scopes = self._groups.scopes()
            groups, differences = score_groups.ranked(scopes), score_groups.differences(scopes)
            metrics |= {"group_by": self._group_by, "pair_by": self._pair_by}
            metrics |= {"groups": groups, "differences": differences}
            tables["groups"] = score_groups.long_table(groups, ("name", "rank", "n"))
            tables["differences"] = score_groups.long_table(differences, ("group", "minus"))
            for group in groups:
                figures |= flat_figures(group, group["name"])
            for one in differences:
                figures |= flat_figures(one, f"{one['group']}-{one['minus']}", with_bounds=True)
        highlights = self._highlights.document(_gaps(scopes, norms))
        n_scored = max(one["n"] for one in scores.values())
        return Summary(metrics, tables, figures, highlights, n_scored)
