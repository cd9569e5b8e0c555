"""What is shown of dGSLM's statistics, the floor-transfer offsets and the distances in those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from turnnat_ray.measure import Measure
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.charts import (
    Chart,
    HistogramAxis,
    Outline,
    colour,
    histogram_chart,
    interval_chart,
    shares,
)
from turnnat_ray.report.page import Section
from turnnat_ray.scoring.measures.dialogue import DIALOGUE_RATES, OFFSET_QUANTILES
from turnnat_ray.stats import NO_ESTIMATE
from turnnat_ray.summary.comparison import OFFSET_EDGES_S, Grouping
from turnnat_ray.summary.distance import DISTANCE_PARTS
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.metrics import RecordingMetrics

OFFSETS_TITLE = "Floor-transfer offset"


def _table(
    title: str, groups: Sequence[GroupFigures], measures: Sequence[Measure], caption: str
) -> Table:
    rows = [
        [Cell(group.name), *(Cell.of(one, group.figures.get(one.name)) for one in measures)]
        for group in groups
    ]
    return Table(title, [Cell("Group"), *map(Cell.heading, measures)], rows, caption=caption)


def dialogue_table(groups: Sequence[GroupFigures]) -> Table:
    """Return a row for each group, with the columns of dGSLM's own table."""
    caption = "By dGSLM's definitions, with 95% intervals."
    measures = [
        replace(one, label=f"{one.label} ({one.unit.strip()})", unit="") for one in DIALOGUE_RATES
    ]
    return _table("Dialogue statistics", groups, measures, caption)


def offsets_table(groups: Sequence[GroupFigures]) -> Table:
    """Return a row for each group."""
    caption = "From one turn's end to the start of the partner's; negative in overlap."
    return _table(OFFSETS_TITLE, groups, OFFSET_QUANTILES, caption)


def distances_table(grouping: Grouping) -> Table:
    """Return the parts of each group's distance from the reference."""
    others = [one for one in grouping.groups or () if one.name != grouping.reference_group]
    caption = "From 0, for no difference, to 1. The distance is their root mean square."
    return _table(f"Distance from {grouping.reference_group}", others, [*DISTANCE_PARTS], caption)


def figure_chart(measure: Measure, groups: Sequence[GroupFigures], reference: str | None) -> Chart:
    """Plot a figure of both speakers for each group, and mark the reference's."""
    rows = {one.name: one.figures.get(measure.name, NO_ESTIMATE) for one in groups}
    mark = (reference, rows[reference].value) if reference else ("", None)
    return interval_chart(measure, {"": list(rows.items())}, mark)


def offset_charts(counts: Mapping[str, Sequence[int]], reference: str | None) -> list[Chart]:
    """Plot each group's offsets on one scale, over those of any reference."""
    first, last = round(OFFSET_EDGES_S[0]), round(OFFSET_EDGES_S[-1])
    bins = HistogramAxis(
        OFFSET_EDGES_S,
        {float(tick): str(tick) for tick in range(first, last + 1)},
        "floor-transfer offset (s); the outer bins hold all beyond",
        max((max(shares(own)) for own in counts.values()), default=0),
    )
    bars = (reference, counts[reference]) if reference else None
    return [
        histogram_chart(f"{OFFSETS_TITLE}: {name}", bins, [Outline(name, colour(0), own)], bars)
        for name, own in counts.items()
        if name != reference and any(own)
    ]


def dialogue_section(metrics: RecordingMetrics) -> Section:
    """Return the report's section of dGSLM's statistics and the offsets."""
    groups, reference = metrics.groups or [metrics.headline], metrics.reference_group
    charts = [figure_chart(one, groups, reference) for one in DIALOGUE_RATES if metrics.groups]
    charts += offset_charts(metrics.fto_counts, reference)
    tables = [dialogue_table(groups), offsets_table(groups)]
    intro = "How much speech, silence and overlap there is. Neither more nor less is better."
    return Section("dialogue", tables[0].title, intro, charts, tables)
