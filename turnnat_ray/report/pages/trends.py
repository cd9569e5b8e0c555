"""The part of a page that follows a run's figures over dates or versions."""

from collections.abc import Iterator, Mapping

from turnnat_ray.figures import MAX_LOST_SHARE, MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.measure import Measure, format_count, format_value
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.charts import trend_chart
from turnnat_ray.report.page import Section
from turnnat_ray.report.pages.groups import side_by_side
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.faults import ALL_KINDS
from turnnat_ray.scoring.measures.kinds import CallMeasure
from turnnat_ray.scoring.measures.latency import USUAL_GAP
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.stats import NO_ESTIMATE, Estimate
from turnnat_ray.summary.comparison import are_agents
from turnnat_ray.summary.figure_sets import FigureSet, GroupDifference
from turnnat_ray.summary.tally import UNSCORED_SHARE
from turnnat_ray.summary.trend import Trend

N_CHARTS = 3
_SUBJECTS = {COST_PER_TURN: "cost per turn", USUAL_GAP: "usual wait before a reply"}


def _estimate(trend: Trend, one: FigureSet, measure: Measure) -> Estimate:
    figures: Mapping[str, Estimate] = (one.agent or {}) if are_agents(trend.points) else one.figures
    return figures.get(measure.name, NO_ESTIMATE)


def _measures(trend: Trend) -> list[CallMeasure]:
    measures = side_by_side(
        shown_in("agent groups" if are_agents(trend.points) else "groups"),
        trend.points,
        [trend.change] if trend.change else [],
    )
    return [one for one in measures if trend.has_like_words or not one.needs_words]


def _has_lost_talk(trend: Trend, change: GroupDifference) -> bool:
    first, last = (
        one.figures[UNSCORED_SHARE.name].value or 0 for one in (trend.points[0], trend.points[-1])
    )
    return last - first > MAX_LOST_SHARE or change.has_shorter_calls(change.group)


def trend_answer(trend: Trend) -> Iterator[str]:
    """Say how an agent's cost, or else replies, went from the first point to the last."""
    if not (change := trend.change):
        return
    found = ((one, _estimate(trend, change, one)) for one in _SUBJECTS)
    measure, difference = next(
        (both for both in found if both[1].value is not None), (None, NO_ESTIMATE)
    )
    if not measure:
        return
    if not change.enough_recordings:
        verdict = f"it takes {MIN_RECORDINGS_TO_COMPARE} recordings at each end to be sure"
    elif (difference.value or 0) < 0 and _has_lost_talk(trend, change):
        verdict = "but more calls went unscored or ended early"
    elif change.is_clear(difference):
        verdict = "clearly worse" if (difference.value or 0) > 0 else "clearly better"
    else:
        verdict = "that could be chance" if difference.value else "no change"
    ends = trend.points[0], trend.points[-1]
    before, after = (format_value(measure, _estimate(trend, one, measure).value) for one in ends)
    start, end = (f"the week of {one.name}" if trend.step == "week" else one.name for one in ends)
    subject = ("the agent's " if are_agents(trend.points) else "the ") + _SUBJECTS[measure]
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
        f"Each {trend.step} is a point, of all its recordings with no grouping or pairing.",
        "Bars are 95% intervals.",
    ]
    if trend.change and (reason := trend.change.withheld.get(ALL_KINDS.rate.name)):
        intro.append(f"The faults at its two ends cannot be compared, as {reason}.")
    if trend.n_left_out:
        left_out = format_count(trend.n_left_out, "recording")
        intro.append(
            f"Left out: {left_out} with no usable {trend.column}, or from before the first point."
        )
    charts = [trend_chart(one, trend.step, each[one]) for one in measures[:N_CHARTS]]
    return Section(section_id, title, " ".join(intro), charts, folded=[Table(title, header, rows)])
