"""Metrics over a scoring run's tables, for `metrics.json`, `metrics.csv` and the terminal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.scoring.metrics import REPORT_ORDER, stats, summarise_pairs
from turnnat_ray.stages.outcome import Display, figure, with_interval
from turnnat_ray.tables import read_parquet

MEASURES = ("mean_nll", "tail_nll", "dialog_nll")
SHOWN_RECORDINGS = 5


class Summary(NamedTuple):
    metrics: dict[str, Any]
    table: pa.Table
    """The rows of `metrics.csv`."""
    n_scored: int
    display: list[Display | str]


def _flat(summary: Mapping[str, Any]) -> dict[str, Any]:
    flat = {name: value for name, value in summary.items() if not isinstance(value, dict)}
    for name, value in summary.items():
        if isinstance(value, dict):
            flat |= {f"{name}_{stat}": number for stat, number in value.items() if stat != "n"}
    return flat


def _estimate(summary: Mapping[str, Any], name: str) -> str:
    return with_interval(summary[name], summary[f"{name}_ci95_low"], summary[f"{name}_ci95_high"])


def pair_summary(folder: str, model: ModelInfo) -> Summary:
    names = [f"{side}_{measure}" for side in ("original", "edited") for measure in MEASURES]
    pairs = read_parquet(
        storage.join(folder, "pair_scores.parquet"), [*names, "edit_type", "source_natural_stem"]
    )

    def summarise(table: pa.Table) -> dict[str, Any]:
        sources = pc.dictionary_encode(table["source_natural_stem"].combine_chunks()).indices
        return summarise_pairs({name: table[name].to_numpy() for name in names}, sources.to_numpy())

    present = set(pc.unique(pairs["edit_type"]).to_pylist())
    kinds = [kind for kind in REPORT_ORDER if kind in present] + sorted(present - set(REPORT_ORDER))
    by_type = {kind: summarise(pairs.filter(pc.field("edit_type") == kind)) for kind in kinds}
    overall = summarise(pairs)
    rows: list[dict[str, Any]] = [
        {"type": kind} | _flat(one) for kind, one in (*by_type.items(), ("overall", overall))
    ]
    display: list[Display | str] = [
        Display(
            f"Does {model.name} score the perturbed clip worse? (95% intervals)",
            ["type", "pairs", "accuracy", "C-index", "DeltaNLL"],
            [
                [row["type"], f"{row['n']:,}", _estimate(row, "pairwise_accuracy"),
                 _estimate(row, "c_index"), figure(row["delta_nll_mean"])]
                for row in rows
            ],
        )
    ]  # fmt: skip
    if n_unscored := len(pairs) - overall["n"]:
        display.append(
            f"{n_unscored:,} pair(s) have no score; see unscored_reason in segment_scores.csv"
        )
    metrics = {"num_pairs": len(pairs), "by_type": by_type, "overall": overall}
    return Summary(metrics, pa.Table.from_pylist(rows), overall["n"], display)


def recording_summary(folder: str, model: ModelInfo) -> Summary:
    names = (*MEASURES, "nat_score")
    segments = read_parquet(
        storage.join(folder, "segment_scores.parquet"),
        ["segment_id", "duration_s", "unscored_reason", "warnings", *names],
    )
    scored = segments.filter(pc.field("dialog_nll").is_valid())
    overall = {"n": len(scored)} | {name: stats(np.asarray(scored[name])) for name in names}
    worst = scored.sort_by([("dialog_nll", "descending")])[:SHOWN_RECORDINGS].to_pylist()
    display: list[Display | str] = []
    if worst:
        title = f"{len(worst)} worst of {len(scored):,}" if len(worst) < len(scored) else "Scores"
        display.append(
            Display(
                f"{title} by {model.name}; lower is more natural",
                ["recording", "seconds", "MeanNLL", "TailNLL", "DialogNLL"],
                [
                    [r["segment_id"], figure(r["duration_s"], 0), *(figure(r[m]) for m in MEASURES)]
                    for r in worst
                ],
            )
        )
    for column, label in (("unscored_reason", "Not scored"), ("warnings", "Warning")):
        noted = segments.filter(pc.field(column) != "")
        display += [
            f"{label}: {r['segment_id']}: {r[column]}" for r in noted[:SHOWN_RECORDINGS].to_pylist()
        ]
        if len(noted) > SHOWN_RECORDINGS:
            display.append(f"...and {len(noted) - SHOWN_RECORDINGS:,} more in segment_scores.csv")
    metrics = {"num_segments": len(segments), "overall": overall}
    return Summary(
        metrics, pa.Table.from_pylist([{"type": "overall"} | _flat(overall)]), len(scored), display
    )
