"""The page of an end-of-turn run: its tables, its trade-off and its settings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import pyarrow.compute as pc

from turnnat_ray.eot.metrics import AUC, MIN_RECORDINGS_TO_RESAMPLE, MISSED_END_RATE, RATES
from turnnat_ray.eot.policies import BASELINE, BUDGETS, BestPolicies, Budget
from turnnat_ray.eot.recommendation import CUTOFF_RATE, MEAN_WAIT, Recommendation
from turnnat_ray.eot.settings import PLAIN_THRESHOLD
from turnnat_ray.eot.summary import SLICE_MEASURES, EotSummary, SliceFigures
from turnnat_ray.eot.tables import DERIVED_FILE
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.measure import MISSING, Measure, format_value
from turnnat_ray.report.blocks import Block, Cell, Code, Table
from turnnat_ray.report.charts import SOFT, Chart, Front, TradeoffPoint, colour, tradeoff_chart
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.page import Page, Problem, Section, Tile, name_of, path_end
from turnnat_ray.report.pages.eot_explorer import eot_explorer
from turnnat_ray.report.pages.eot_reading import (
    TWO_RATES,
    against_silence,
    as_written,
    budget_in_words,
    eot_answer,
    is_over_budget,
)

PARTIAL_MARK = "†"


def threshold_label(threshold: float | None) -> str:
    """Name a fixed threshold."""
    return "by language" if threshold is None else str(threshold)


def _partial(summary: EotSummary) -> list[str]:
    return [n for n, own in summary.detectors.items() if own.n_eot_unscored + own.n_hold_unscored]


def marked(name: str, summary: EotSummary) -> str:
    """Return a detector's name, with a mark if it lacks points."""
    return name + PARTIAL_MARK if name in _partial(summary) else name


def with_mark(text: str, summary: EotSummary) -> str:
    """Add to a caption what that mark means, if any name has it."""
    return f"{text} {PARTIAL_MARK} On fewer points." if _partial(summary) else text


def thresholds_table(summary: EotSummary) -> Table:
    """Return a row for each detector at each fixed threshold."""
    has_own = summary.thresholds[0] != PLAIN_THRESHOLD
    source = f"The first is a detector's own for {summary.language}. " if has_own else ""
    return Table(
        "At fixed thresholds",
        [Cell("Detector"), Cell("Threshold"), *map(Cell.heading, (*RATES, AUC))],
        [
            [Cell(marked(name, summary)), Cell(threshold_label(row.threshold))]
            + [Cell.of(rate, row.rate(rate)) for rate in RATES]
            + [Cell.of(AUC, results.auc)]
            for name, results in summary.detectors.items()
            for row in results.at_threshold
        ],
        caption=with_mark(f"{source}With 95% intervals. {TWO_RATES}", summary),
    )


def _within(budget: Budget, best: BestPolicies) -> Cell:
    value = budget.value(best)
    if budget.max_latency_s is None:
        return Cell(format_value(MEAN_WAIT, value and 1000 * value))
    return Cell(format_value(budget, value))


def budgets_table(summary: EotSummary) -> Table:
    """Return a row for each detector and for the baseline, with its best within each budget."""
    return Table(
        "Best policy within a budget",
        [Cell("Detector"), *map(Cell.heading, BUDGETS)],
        [
            [Cell(marked(name, summary)), *(_within(budget, best) for budget in BUDGETS)]
            for name, best in summary.sweep.items()
        ],
        caption=with_mark(
            "As in eot-bench, each policy is judged on the points that chose it, so these "
            "cut-offs and waits are best cases.",
            summary,
        ),
    )


def _seconds(time_s: float | None) -> Cell:
    return Cell(MISSING if time_s is None else f"{time_s:g} s")


def settings_table(summary: EotSummary, found: Recommendation) -> Table:
    """Return a row for each detector and for the baseline, with its policy for the run's budget."""
    rows = []
    for name, advice in found.detectors.items():
        threshold, delay_s, timeout_s = (v for _, v in advice.setting or 3 * [("", None)])
        rows.append(
            [Cell(marked(name, summary), "(over budget)" if is_over_budget(found, name) else "")]
            + [Cell(MISSING if threshold is None else f"{threshold:g}")]
            + [_seconds(delay_s), _seconds(timeout_s)]
            + [
                Cell.of(as_written(one, found, name), advice.held_out[one.name])
                for one in found.measures
            ]
        )
    caption = (
        "The turn ends after the delay if the score reaches the threshold, and else at the "
        "timeout. Figures are from recordings that a policy was not chosen on. Savings are against "
        "a silence that is fitted to match each row, not against the last row."
    )
    if not found.choice:
        caption += " These settings fit these points, and may not fit others."
    return Table(
        f"Settings for {budget_in_words(found)}",
        [
            *map(Cell, ("Detector", "Threshold", "Delay", "Timeout")),
            *map(Cell.heading, found.measures),
        ],
        rows,
        caption=with_mark(caption, summary),
    )


def slice_tables(
    summary: EotSummary, measures: Sequence[Measure], with_intervals: bool = True
) -> Iterator[Table]:
    """Yield a table by the length of the user's turn, and one by the manifest's column."""

    def cell(measure: Measure, own: SliceFigures) -> Cell:
        whole = Cell.of(measure, own.figures.get(measure.name))
        return whole if with_intervals else Cell(whole.text)

    for column, found in groupby(summary.slices, lambda one: one.column):
        slices, caption = list(found), "At each detector's first threshold and under its settings."
        if not with_intervals:
            caption += " Small slices are noisy; slices.csv and the report have intervals."
        elif any(one.n_recordings < MIN_RECORDINGS_TO_RESAMPLE for one in slices):
            caption += " With under 10 recordings, intervals hold for those speakers only."
        yield Table(
            "By the length of the user's turn" if column is None else f"By {column}",
            [
                *map(Cell, (column or "Turn", "Detector", "Ends", "Holds")),
                *map(Cell.heading, measures),
            ],
            [
                [Cell("" if place else one.name), Cell(name)]
                + [Cell(f"{own.n_eot:,}"), Cell(f"{own.n_hold:,}")]
                + [cell(measure, own) for measure in measures]
                for one in slices
                for place, (name, own) in enumerate(one.detectors.items())
            ],
            n_text_columns=2,
            caption=caption,
        )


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
    """Return each detector's best policies from the quickest on, and then the baseline's.

    The recommended one is among them, though it may lie a little behind the front.
    """
    advice = summary.recommendation.detectors
    chosen = {name: [v for _, v in own.setting] for name, own in advice.items() if own.setting}
    fronts: dict[str, list[Row]] = defaultdict(list)
    for rows in read_batches(folder, "tradeoff"):
        for row in rows.to_pylist():
            row["is_chosen"] = [row[key] for key in _SETTING] == chosen.get(row["detector"])
            if row["on_front"] or row["is_chosen"]:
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
    rate, wait_ms = summary.recommendation.max_cutoff_rate, summary.recommendation.max_wait_ms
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
    if (found := summary.recommendation).choice:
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


def _code(found: Recommendation, name: str | None) -> list[Code]:
    blocks = found.detectors[name].code.items() if name else ()
    return [Code(f"{name} in {framework}", lines) for framework, lines in blocks]


def _settings_section(summary: EotSummary) -> list[Section]:
    found = summary.recommendation
    if not (found.detectors and summary.n_points):
        return []
    chosen_first = dict.fromkeys([found.choice, *summary.detectors])
    section = Section(
        "settings",
        "Settings",
        tables=[settings_table(summary, found)],
        bullets=[against_silence(name, summary, found) for name in summary.detectors],
        code=[block for name in chosen_first for block in _code(found, name)],
    )
    return [section]


def _closing_sections(summary: EotSummary) -> Iterator[Section]:
    tables = [thresholds_table(summary), budgets_table(summary)]
    yield Section("detectors", "Detectors in detail", tables=tables, bullets=summary.reading)
    if summary.slices:
        yield Section("slices", "Slices", tables=[*slice_tables(summary, SLICE_MEASURES)])
    yield Section("limits", "Limits", bullets=summary.limits)


def _brief(summary: EotSummary, settings: Sequence[Section]) -> Iterator[Block]:
    """Yield what the terminal shows, which ends with the code to paste."""
    for section in settings:
        yield section.tables[0].explaining([CUTOFF_RATE])
        yield from section.bullets
    if summary.n_points:
        yield from (thresholds_table(summary).explaining([AUC]), budgets_table(summary))
    # The slices by the turn's length were not asked for, and are left to the report.
    asked_for = summary.model_copy(update={"slices": [s for s in summary.slices if s.column]})
    measures = MISSED_END_RATE, CUTOFF_RATE, MEAN_WAIT
    yield from slice_tables(asked_for, measures, with_intervals=False)
    yield from ("", *summary.reading)
    if n_warned := summary.n_recordings_with_warnings:
        yield f"{n_warned:,} recording(s) have warnings; see recordings.csv."
    if summary.labels == "rule-derived":
        yield f"Correct the labels in {DERIVED_FILE} and pass it as --points."
    chosen = _code(summary.recommendation, summary.recommendation.choice)
    if any(section.code != chosen for section in settings):
        yield "The code for each detector's settings is in reading.md."
    yield from chosen


def eot_page(summary: EotSummary, folder: str, manifest: str | None) -> Page:
    """Return the page of `eot evaluate` or `eot all`, whose tables are in `folder`."""
    problems: list[Problem] = []
    for rows in read_batches(folder, "recordings", ["id", "warnings"]):
        warned = rows.filter(pc.field("warnings") != "")[: MAX_LISTED_PROBLEMS - len(problems)]
        problems += [Problem("Warning", row["id"], row["warnings"]) for row in warned.to_pylist()]
    settings = _settings_section(summary)
    return Page(
        f"End-of-turn detection in {name_of(manifest or folder)}",
        eot_answer(summary),
        list(_brief(summary, settings)),
        f"{', '.join(summary.detectors)} · {summary.labels} labels · language: {summary.language}",
        _tiles(summary),
        [*settings, *_tradeoff_section(folder, summary)],
        eot_explorer(folder, summary),
        [*_closing_sections(summary)],
        problems,
        summary.n_recordings_with_warnings,
        origin=path_end(manifest or ""),
    )
