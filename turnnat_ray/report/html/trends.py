"""The part of a page that follows a run's figures over dates or versions."""

from collections.abc import Iterator, Mapping

from turnnat_ray.measure import Measure
from turnnat_ray.report.charts.plots import trend_chart
from turnnat_ray.report.formats import format_count, format_value
from turnnat_ray.report.html.page import Section
from turnnat_ray.report.score_views import side_by_side
from turnnat_ray.report.views import Cell, Table
from turnnat_ray.scoring.compare import are_agents
from turnnat_ray.scoring.figure_sets import FigureSet
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.kinds import Figure
from turnnat_ray.scoring.ranks import MIN_BLOCKS_TO_DECIDE
from turnnat_ray.scoring.trend import Trend
from turnnat_ray.stats import NO_ESTIMATE, Estimate

N_CHARTS = 3


def _estimate(trend: Trend, one: FigureSet, measure: Measure) -> Estimate:
    figures: Mapping[str, Estimate] = (one.agent or {}) if are_agents(trend.points) else one.figures
    return figures.get(measure.name, NO_ESTIMATE)


def _measures(trend: Trend) -> list[Figure]:
    return side_by_side(
        shown_in("agent groups" if are_agents(trend.points) else "groups"), trend.points
    )


def trend_answer(trend: Trend) -> Iterator[str]:
    """Say how the first figure went from the first point to the last, and how surely."""
    if not (change := trend.change):
        return
    measure, (first, *_, last) = _measures(trend)[0], trend.points
    if (difference := _estimate(trend, change, measure)).value is None:
        return
    if not change.enough_recordings:
        verdict = f"to be sure of a change takes {MIN_BLOCKS_TO_DECIDE} recordings at each end"
    elif change.is_clear(difference):
        is_worse = (difference.value > 0) == (measure.better == "lower")
        verdict = "clearly worse" if is_worse else "clearly better"
    else:
        verdict = "that could be chance" if difference.value else "no change"
    before, after = (
        format_value(measure, _estimate(trend, one, measure).value) for one in (first, last)
    )
    start, end = (
        f"the week of {one.name}" if trend.step == "week" else one.name for one in (first, last)
    )
    subject = "the agent's " * are_agents(trend.points) + measure.label.lower()
    yield f"From {start} to {end}, {subject} went from {before} to {after}: {verdict}."


def trend_section(trend: Trend, number: int) -> Section:
    """Plot the first few figures and list all. `number` tells a run's trends apart."""
    section_id, title = f"trend-{number}", f"Trend by {trend.column}"
    if trend.missing_reason:
        return Section(section_id, title, f"There is none, as {trend.missing_reason}.")
    measures = _measures(trend)
    each = {m: [(one.name, _estimate(trend, one, m)) for one in trend.points] for m in measures}
    rows = [
        [Cell(one.name), Cell(f"{one.n:,}"), *(Cell.of(m, each[m][place][1]) for m in measures)]
        for place, one in enumerate(trend.points)
    ]
    header = [Cell(trend.step.title()), Cell("Recordings"), *map(Cell.heading, measures)]
    intro = [
        *trend_answer(trend),
        f"Each {trend.step} with recordings is a point; bars are 95% intervals.",
    ]
    if trend.n_left_out:
        left_out = format_count(trend.n_left_out, "recording")
        intro.append(
            f"Left out: {left_out} with no {trend.column}, or from before the first point."
        )
    charts = [trend_chart(one, trend.step, each[one]) for one in measures[:N_CHARTS]]
    return Section(section_id, title, " ".join(intro), charts, folded=[Table(title, header, rows)])
