"""The report of an end-of-turn run, from its summary and tables."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.corpus.recording import AudioReference
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.points import EOT, HOLD
from turnnat_ray.eot.summary import SUMMARY_FILE, EotSummary
from turnnat_ray.eot.sweep import BASELINE
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.eot_views import budgets_table, thresholds_table
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.html.excerpts import ExcerptRequest
from turnnat_ray.report.html.page import (
    Clip,
    Drawing,
    Explorer,
    ExplorerRow,
    Page,
    Problem,
    Section,
    Tile,
)
from turnnat_ray.report.views import Cell
from turnnat_ray.timing.findings import clock

SHOWN_RECORDINGS = 20
SHOWN_MISTAKES = 20
"""Of each kind, per recording."""
MAX_TIMELINE_S = 1200
MAX_POINTS = 1000


def _worst_recordings(folder: str) -> list[str]:
    """Return the ids of the recordings whose holds score highest, worst first."""
    worst = pa.schema({"id": pa.string(), "p_eot": pa.float64()}).empty_table()
    for points in read_batches(folder, "points", ["id", "label", "p_eot"]):
        scores = pc.if_else(pc.equal(points["label"], HOLD), points["p_eot"], -1.0)
        both = pa.concat_tables([worst, pa.table([points["id"], scores], worst.column_names)])
        highest = (
            both.group_by("id").aggregate([("p_eot", "max")]).rename_columns(worst.column_names)
        )
        worst = highest.sort_by([("p_eot", "descending"), ("id", "ascending")])[:SHOWN_RECORDINGS]
    return worst["id"].to_pylist()


def _rows_of(folder: str, name: str, ids: Sequence[str]) -> Iterator[Row]:
    for rows in read_batches(folder, name):
        yield from rows.filter(pc.is_in(rows["id"], pa.array(ids, pa.string()))).to_pylist()


def _curves(folder: str, recording: Row, start_s: float, end_s: float) -> list[Drawing]:
    if not recording["timeline"]:
        return []
    timeline = storage.read_json(
        storage.join(folder, recording["timeline"]), storage.MAX_WHOLE_FILE_MB
    )
    shown = [n for n, time_s in enumerate(timeline["time_s"]) if start_s <= time_s <= end_s]
    return [
        {
            "name": name,
            "times": [round(timeline["time_s"][n], 2) for n in shown],
            "values": [round(100 * scores[n]) for n in shown],
            "step": 0.01,
        }
        for name, scores in timeline["p_eot"].items()
    ]


def _moment(point: Row, detector: str) -> Drawing:
    time_s, score = point["time_s"], point["p_eot"]
    text = (
        f"cut-off: the user went on, but {detector} scored {score:.2f}"
        if point["label"] == HOLD
        else f"missed end: the user had finished, but {detector} scored {score:.2f}"
    )
    end_s = point["silence_end_s"] if point["label"] == HOLD else None
    return {"start": time_s, "end": max(time_s, end_s or 0), "text": f"{clock(time_s)} {text}"}


def _entry(folder: str, recording: Row, points: list[Row], summary: EotSummary) -> ExplorerRow:
    threshold, detector = summary.thresholds[0], next(iter(summary.detectors))
    points = sorted(points, key=lambda point: -point["p_eot"])
    holds = [point for point in points if point["label"] == HOLD]
    cut_offs = [point for point in holds if point["p_eot"] >= threshold]
    misses = [one for one in points[::-1] if one["label"] == EOT and one["p_eot"] < threshold]

    duration_s = recording["duration_s"] or max((one["time_s"] for one in points), default=0) + 3
    centre_s = holds[0]["time_s"] if holds else 0
    start_s = max(0, min(centre_s - MAX_TIMELINE_S / 2, duration_s - MAX_TIMELINE_S))
    end_s = min(duration_s, start_s + MAX_TIMELINE_S)

    def shown(chosen: Sequence[Row], limit: int) -> list[Row]:
        return [point for point in chosen if start_s <= point["time_s"] <= end_s][:limit]

    mistakes = shown(cut_offs, SHOWN_MISTAKES) + shown(misses, SHOWN_MISTAKES)
    moments = [_moment(point, detector) for point in mistakes]
    drawing = {
        "title": recording["id"],
        "note": f"Dashed lines are the thresholds; mistakes are {detector}'s at {threshold}",
        "start": start_s,
        "end": end_s,
        "lanes": [],
        "curve_label": "p(end)",
        "curve_most": 1,
        "curves": _curves(folder, recording, start_s, end_s),
        "thresholds": summary.thresholds,
        "points": [
            (round(p["time_s"], 2), round(p["p_eot"], 3), p["label"])
            for p in shown(points, MAX_POINTS)
        ],
        "band": None,
        "moments_name": "mistake",
        "moments": moments,
        "no_moments": "No cut-offs and no missed ends.",
    }
    spans = [(moment["start"], moment["end"]) for moment in moments]
    audio = AudioReference.model_validate_json(recording["audio_source"])
    request = ExcerptRequest(audio, (start_s, end_s), spans)
    counts = (len(holds), len(cut_offs), len(points) - len(holds), len(misses))
    worst = (f"{holds[0]['p_eot']:.2f}", holds[0]["p_eot"]) if holds else ("-", None)
    cells = [(recording["id"], recording["id"]), worst, *((str(n), n) for n in counts)]
    return ExplorerRow(cells, [Clip(drawing, request)])


def _explorer(folder: str, summary: EotSummary, other_ids: Sequence[str]) -> Explorer:
    ids = list(dict.fromkeys([*_worst_recordings(folder), *other_ids]))[:SHOWN_RECORDINGS]
    recordings = {row["id"]: row for row in _rows_of(folder, "recordings", ids)}
    points: dict[str, list[Row]] = {name: [] for name in ids}
    for point in _rows_of(folder, "points", ids):
        points[point["id"]].append(point)
    return Explorer(
        "Worst cut-offs",
        "The holds that the detector was surest were ends of turn, then the ends that it missed.",
        ["Recording", "Highest score of a hold", "Holds", "Cut off", "Ends", "Missed"],
        [_entry(folder, recordings[name], points[name], summary) for name in ids],
    )


def _policy(row: Row) -> str:
    parts = (
        f"{key.replace('_', ' ')} {row[key]:g}"
        for key in ("threshold", "action_delay", "timeout")
        if row[key] is not None
    )
    return f"{row['cutoff_rate']:.0%} cut off, {row['mean_latency']:.2f} s: {', '.join(parts)}"


def _tradeoff(folder: str) -> list[Drawing]:
    fronts: dict[str, list[tuple[float, float, str]]] = {}
    for rows in read_batches(folder, "tradeoff"):
        for row in rows.filter(pc.field("on_front")).to_pylist():
            point = (row["mean_latency"], row["cutoff_rate"], _policy(row))
            fronts.setdefault(row["detector"], []).append(point)
    series = [
        {
            "name": "silence alone" if name == BASELINE else name,
            "is_baseline": name == BASELINE,
            "points": sorted(fronts[name]),
        }
        for name in sorted(fronts, key=lambda name: name == BASELINE)
    ]
    title = "Holds cut off against waiting time; lower left is better"
    return [{"type": "tradeoff", "title": title, "series": series}] if series else []


def eot_page(folder: str, manifest: str | None) -> Page:
    """Return the report of `eot evaluate` or `eot all`."""
    summary = EotSummary.read(storage.join(folder, SUMMARY_FILE))
    name, results = next(iter(summary.detectors.items()))
    first = results.at_threshold[0]
    tiles = [
        Tile(
            f"{rate.label} at {first.threshold}", Cell.of(rate, first.rate(rate)), rate.explanation
        )
        for rate in RATES
    ]
    counts = f"{summary.n_eot:,} ends of turn and {summary.n_hold:,} holds."
    tiles += [
        Tile(AUC.label, Cell.of(AUC, results.auc), AUC.explanation),
        Tile("Decision points", Cell(f"{summary.n_points:,}"), counts),
    ]
    problems: list[Problem] = []
    first_ids: list[str] = []
    n_problems = 0
    for rows in read_batches(folder, "recordings", ["id", "warnings"]):
        first_ids = first_ids or rows["id"][:SHOWN_RECORDINGS].to_pylist()
        warned = rows.filter(pc.field("warnings") != "")
        n_problems += len(warned)
        listed = warned.slice(0, MAX_LISTED_PROBLEMS - len(problems)).to_pylist()
        problems += [Problem("Warning", row["id"], row["warnings"]) for row in listed]
    tables = [thresholds_table(summary), budgets_table(summary)]
    return Page(
        f"End-of-turn detection in {storage.stem(manifest or folder)}",
        f"Detector: {name} · {summary.labels} labels · language: {summary.language}",
        tiles,
        [Section("detectors", "Detectors", "", _tradeoff(folder), tables, summary.reading)],
        _explorer(folder, summary, first_ids),
        [Section("limits", "Limits", bullets=summary.limits)],
        problems,
        n_problems,
    )
