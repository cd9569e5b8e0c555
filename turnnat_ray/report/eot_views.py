"""The tables of an end-of-turn run."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from turnnat_ray.eot.advice import as_written, budget_in_words, is_over_budget
from turnnat_ray.eot.held_out import MEAN_WAIT
from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.narrative import TWO_RATES
from turnnat_ray.eot.recommendation import Recommendation
from turnnat_ray.eot.resampling import MIN_RECORDINGS_TO_RESAMPLE
from turnnat_ray.eot.settings import PLAIN_THRESHOLD
from turnnat_ray.eot.slices import SliceFigures
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.sweep import BUDGETS, BestPolicies, Budget
from turnnat_ray.measure import Measure
from turnnat_ray.report.formats import MISSING, format_value
from turnnat_ray.report.views import Cell, Table

PARTIAL_MARK = "†"


def threshold_label(threshold: float | None) -> str:
    """Name a fixed threshold."""
    return "by language" if threshold is None else str(threshold)


def _partial(summary: EotSummary) -> list[str]:
    return [n for n, own in summary.detectors.items() if own.n_eot_unscored + own.n_hold_unscored]


def marked(name: str, summary: EotSummary) -> str:
    """Return a detector's name, with a mark if it lacks points."""
    return name + PARTIAL_MARK * (name in _partial(summary))


def with_mark(text: str, summary: EotSummary) -> str:
    """Add to a caption what that mark means, if any name has it."""
    return text + f" {PARTIAL_MARK} On fewer points." * bool(_partial(summary))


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
            [Cell(marked(name, summary), "(over budget)" * is_over_budget(found, name))]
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
