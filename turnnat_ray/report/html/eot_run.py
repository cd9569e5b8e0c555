"""The report of an end-of-turn run, from its summary and tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

import pyarrow.compute as pc

from turnnat_ray.eot.advice import advise, budget_in_words
from turnnat_ray.eot.held_out import CUTOFF_RATE, MEAN_WAIT
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.slices import MEASURES
from turnnat_ray.eot.summary import SUMMARY_FILE, EotSummary
from turnnat_ray.eot.sweep import BASELINE
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.answers.eot import eot_answer
from turnnat_ray.report.charts.canvas import SOFT, Chart, colour
from turnnat_ray.report.charts.plots import Front, TradeoffPoint, tradeoff_chart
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
from turnnat_ray.report.html.eot_moments import eot_explorer
from turnnat_ray.report.html.page import Page, Problem, Section, Tile, name_of
from turnnat_ray.report.views import Cell, Table

SHOWN_POLICIES = 12
_SETTING = {
    "threshold": "threshold {:g}",
    "action_delay": "delay {:g} s",
    "timeout": "timeout {:g} s",
}


def _setting(row: Row) -> str:
    return ", ".join(form.format(row[k]) for k, form in _SETTING.items() if row[k] is not None)


def _costs(row: Row) -> tuple[str, str]:
    rate, wait_ms = row["cutoff_rate"], 1000 * row["mean_latency"]
    return format_value(CUTOFF_RATE, rate), format_value(MEAN_WAIT, wait_ms)


def _fronts(folder: str, summary: EotSummary) -> dict[str, list[Row]]:
    """Return each detector's best policies from the quickest on, and then the baseline's."""
    advice = summary.recommendation.detectors if summary.recommendation else {}
    chosen = {name: [v for _, v in own.setting] for name, own in advice.items() if own.setting}
    fronts: dict[str, list[Row]] = defaultdict(list)
    for rows in read_batches(folder, "tradeoff"):
        for row in rows.filter(pc.field("on_front")).to_pylist():
            row["is_chosen"] = [row[key] for key in _SETTING] == chosen.get(row["detector"])
            fronts[row["detector"]].append(row)
    return {
        name: sorted(fronts[name], key=itemgetter("mean_latency", "cutoff_rate"))
        for name in sorted(fronts, key=BASELINE.__eq__)
    }


def _name(detector: str, summary: EotSummary) -> str:
    return "silence alone" if detector == BASELINE else marked(detector, summary)


def _tradeoff(fronts: Mapping[str, Sequence[Row]], summary: EotSummary) -> Chart:
    def point(row: Row) -> TradeoffPoint:
        text = "{} cut-offs, {}: {}".format(*_costs(row), _setting(row))
        return TradeoffPoint(row["mean_latency"], row["cutoff_rate"], text, row["is_chosen"])

    drawn = [
        Front(
            _name(name, summary),
            SOFT if name == BASELINE else colour(index),
            [point(row) for row in own],
            next((_setting(row) for row in own if row["is_chosen"]), ""),
        )
        for index, (name, own) in enumerate(fronts.items())
    ]
    rate, wait_ms = None, None
    if found := summary.recommendation:
        rate, wait_ms = found.max_cutoff_rate, found.max_wait_ms
    return tradeoff_chart("Cut-offs against the wait", drawn, rate, wait_ms and wait_ms / 1000)


def _policies_table(fronts: Mapping[str, Sequence[Row]], summary: EotSummary) -> Table:
    rows = [
        [Cell(_name(name, summary)), Cell(_setting(row), strong=row["is_chosen"])]
        + [Cell(text) for text in _costs(row)]
        for name, own in fronts.items()
        for place, row in enumerate(own)
        if row["is_chosen"] or place % math.ceil(len(own) / SHOWN_POLICIES) == 0
    ]
    header = [Cell("Detector"), Cell("Settings"), Cell(CUTOFF_RATE.label), Cell(MEAN_WAIT.label)]
    return Table("Settings along the curve", header, rows, 2, "All are in tradeoff.csv.")


def _tradeoff_section(folder: str, summary: EotSummary) -> Iterator[Section]:
    if not (fronts := _fronts(folder, summary)):
        return
    intro = (
        "Each dot is a choice of settings, and lower left is better. A ring marks the one for the "
        "budget. These figures are from the recordings that chose it, so they flatter it a little."
    )
    chart, table = _tradeoff(fronts, summary), _policies_table(fronts, summary)
    yield Section("tradeoff", "Trade-off", with_mark(intro, summary), [chart], folded=[table])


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


def _settings_section(summary: EotSummary) -> Iterator[Section]:
    if (passages := advise(summary)) and summary.recommendation:
        *others, last = passages
        yield Section(
            "settings",
            "Settings",
            tables=[settings_table(summary, summary.recommendation)],
            bullets=[sentence for passage in others for sentence in passage.sentences],
            code=[block for passage in (last, *others) for block in passage.code.items()],
        )


def _closing_sections(summary: EotSummary) -> Iterator[Section]:
    tables = [thresholds_table(summary), budgets_table(summary)]
    yield Section("detectors", "Detectors in detail", tables=tables, bullets=summary.reading)
    if summary.slices:
        yield Section("slices", "Slices", tables=[*slice_tables(summary, MEASURES)])
    yield Section("limits", "Limits", bullets=summary.limits)


def eot_page(folder: str, manifest: str | None) -> Page:
    """Return the report of `eot evaluate` or `eot all`."""
    summary = EotSummary.read(storage.join(folder, SUMMARY_FILE))
    problems: list[Problem] = []
    n_problems = 0
    for rows in read_batches(folder, "recordings", ["id", "warnings"]):
        warned = rows.filter(pc.field("warnings") != "")
        n_problems += len(warned)
        listed = warned.slice(0, MAX_LISTED_PROBLEMS - len(problems)).to_pylist()
        problems += [Problem("Warning", row["id"], row["warnings"]) for row in listed]
    return Page(
        f"End-of-turn detection in {name_of(manifest or folder)}",
        f"{', '.join(summary.detectors)} · {summary.labels} labels · language: {summary.language}",
        eot_answer(summary),
        _tiles(summary),
        [*_settings_section(summary), *_tradeoff_section(folder, summary)],
        eot_explorer(folder, summary),
        [*_closing_sections(summary)],
        problems,
        n_problems,
    )
