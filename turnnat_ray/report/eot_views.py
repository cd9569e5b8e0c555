"""The tables of an end-of-turn run."""

from turnnat_ray.eot.metrics import AUC, RATES
from turnnat_ray.eot.settings import PLAIN_THRESHOLD
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.sweep import BUDGETS
from turnnat_ray.report.formats import format_value
from turnnat_ray.report.views import Cell, Table


def thresholds_table(summary: EotSummary) -> Table:
    """Return a row for each detector at each fixed threshold."""
    has_own = summary.thresholds[0] != PLAIN_THRESHOLD
    source = f"The first is a detector's own for {summary.language}. " if has_own else ""
    return Table(
        "At fixed thresholds",
        [Cell("Detector"), Cell("Threshold"), *map(Cell.heading, (*RATES, AUC))],
        [
            [Cell(name), Cell(str(row.threshold))]
            + [Cell.of(rate, row.rate(rate)) for rate in RATES]
            + [Cell.of(AUC, results.auc)]
            for name, results in summary.detectors.items()
            for row in results.at_threshold
        ],
        caption=f"{source}With 95% intervals.",
    )


def budgets_table(summary: EotSummary) -> Table:
    """Return a row for each detector and for the baseline, with its best within each budget."""
    return Table(
        "Best policy within a budget",
        [Cell("Detector"), *map(Cell.heading, BUDGETS)],
        [
            [Cell(name), *(Cell(format_value(budget, budget.value(best))) for budget in BUDGETS)]
            for name, best in summary.sweep.items()
        ],
        caption="It is tuned on these points.",
    )
