"""The report of an end-of-turn run, from its summary and tables."""

import pyarrow.compute as pc

from turnnat_ray.eot.advice import advise, budget_in_words
from turnnat_ray.eot.held_out import CUTOFF_RATE, MEAN_WAIT
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.slices import MEASURES
from turnnat_ray.eot.summary import SUMMARY_FILE, EotSummary
from turnnat_ray.eot.sweep import BASELINE
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.charts.canvas import SOFT, Chart, colour
from turnnat_ray.report.charts.plots import TradeoffPoint, tradeoff_chart
from turnnat_ray.report.eot_views import (
    budgets_table,
    marked,
    settings_table,
    slice_tables,
    threshold_label,
    thresholds_table,
    with_mark,
)
from turnnat_ray.report.formats import format_value
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.html.eot_moments import SHOWN_RECORDINGS, eot_explorer
from turnnat_ray.report.html.page import Page, Problem, Section, Tile
from turnnat_ray.report.views import Cell

_SETTING = {
    "threshold": "threshold {:g}",
    "action_delay": "delay {:g} s",
    "timeout": "timeout {:g} s",
}


def _policy(row: Row) -> str:
    parts = (form.format(row[key]) for key, form in _SETTING.items() if row[key] is not None)
    rate = format_value(CUTOFF_RATE, row["cutoff_rate"])
    wait = format_value(MEAN_WAIT, 1000 * row["mean_latency"])
    return f"{rate} cut-offs, {wait}: {', '.join(parts)}"


def _tradeoff(folder: str, summary: EotSummary) -> list[Chart]:
    advice = summary.recommendation.detectors if summary.recommendation else {}
    chosen = {name: [v for _, v in own.setting] for name, own in advice.items() if own.setting}
    fronts: dict[str, list[TradeoffPoint]] = {}
    for rows in read_batches(folder, "tradeoff"):
        for row in rows.filter(pc.field("on_front")).to_pylist():
            is_chosen = [row[key] for key in _SETTING] == chosen.get(row["detector"])
            point = TradeoffPoint(row["mean_latency"], row["cutoff_rate"], _policy(row), is_chosen)
            fronts.setdefault(row["detector"], []).append(point)
    series = [
        (marked(name, summary), colour(index), sorted(fronts[name]))
        for index, name in enumerate(name for name in fronts if name != BASELINE)
    ]
    series += [("silence alone", SOFT, sorted(fronts[BASELINE]))] if BASELINE in fronts else []
    title = "Cut-offs against the wait, on the points that chose each policy; lower left is better"
    title = with_mark(f"{title}.{' Rings mark the settings.' * bool(chosen)}", summary)
    return [tradeoff_chart(title, series)] if series else []


def _tiles(summary: EotSummary) -> list[Tile]:
    counts = f"{summary.n_eot:,} ends of turn and {summary.n_hold:,} holds."
    points = Tile("Decision points", Cell(f"{summary.n_points:,}"), counts)
    if (found := summary.recommendation) and found.choice:
        held_out = found.detectors[found.choice].held_out
        return [
            Tile("Recommended", Cell(found.choice), f"For {budget_in_words(found)}."),
            *(
                Tile(one.label, Cell.of(one, held_out[one.name]), one.explanation)
                for one in (CUTOFF_RATE, MEAN_WAIT)
            ),
            points,
        ]
    name, results = next(iter(summary.detectors.items()))
    first = results.at_threshold[0]
    level = f"of {name}, threshold {threshold_label(first.threshold)}"
    return [
        *(Tile(f"{r.label} {level}", Cell.of(r, first.rate(r)), r.explanation) for r in RATES),
        Tile(f"{AUC.label} of {name}", Cell.of(AUC, results.auc), AUC.explanation),
        points,
    ]


def _sections(folder: str, summary: EotSummary) -> list[Section]:
    tables = [thresholds_table(summary), budgets_table(summary)]
    sections = [
        Section("detectors", "Detectors", "", _tradeoff(folder, summary), tables, summary.reading)
    ]
    if (passages := advise(summary)) and summary.recommendation:
        passages = [passages[-1], *passages[:-1]]
        settings = Section(
            "settings",
            "Settings",
            tables=[settings_table(summary, summary.recommendation)],
            bullets=[sentence for passage in passages for sentence in passage.sentences],
            code=[block for passage in passages for block in passage.code.items()],
        )
        sections.insert(0, settings)
    if summary.slices:
        sections.append(Section("slices", "Slices", tables=[*slice_tables(summary, MEASURES)]))
    return sections


def eot_page(folder: str, manifest: str | None) -> Page:
    """Return the report of `eot evaluate` or `eot all`."""
    summary = EotSummary.read(storage.join(folder, SUMMARY_FILE))
    problems: list[Problem] = []
    first_ids: list[str] = []
    n_problems = 0
    for rows in read_batches(folder, "recordings", ["id", "warnings"]):
        first_ids = first_ids or rows["id"][:SHOWN_RECORDINGS].to_pylist()
        warned = rows.filter(pc.field("warnings") != "")
        n_problems += len(warned)
        listed = warned.slice(0, MAX_LISTED_PROBLEMS - len(problems)).to_pylist()
        problems += [Problem("Warning", row["id"], row["warnings"]) for row in listed]
    return Page(
        f"End-of-turn detection in {storage.stem(manifest or folder)}",
        f"{', '.join(summary.detectors)} · {summary.labels} labels · language: {summary.language}",
        _tiles(summary),
        _sections(folder, summary),
        eot_explorer(folder, summary, first_ids),
        [Section("limits", "Limits", bullets=summary.limits)],
        problems,
        n_problems,
    )
