"""The plots of a run's figures: intervals, histograms, and a detector's trade-off."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from turnnat_ray.measure import Measure
from turnnat_ray.report.charts.canvas import (
    CHARACTER_WIDTH,
    HUMAN,
    INK,
    MEDIUM,
    WIDTH,
    Canvas,
    Chart,
    Scale,
    colour,
    scale,
    shortened,
    tick_text,
    ticks,
)
from turnnat_ray.report.views import Cell
from turnnat_ray.stats import Estimate

LEFT, RIGHT, BELOW = 40, 18, 34
"""The margins of a plot."""


def _with_unit(measure: Measure) -> str:
    return measure.label + (f" ({measure.unit.strip()})" if measure.unit not in ("", "%") else "")


def interval_chart(
    measure: Measure,
    series: Mapping[str, Sequence[tuple[str, Estimate]]],
    mark: tuple[str, float | None] = ("", None),
    most: float = 0,
) -> Chart:
    """Plot each series' named rows with their intervals. `mark` names a value to compare with."""
    canvas = Canvas(WIDTH, [(name, colour(n)) for n, name in enumerate(series) if name])
    names, (mark_name, mark_at) = [name for name, _ in next(iter(series.values()))], mark
    row_height, top = 16 + 10 * len(series), canvas.top + 8
    bottom = top + row_height * len(names)
    left = 14 + CHARACTER_WIDTH * max(len(shortened(name)) for name in names)
    reached = [end or 0 for rows in series.values() for _, one in rows for _, end in one]
    marks = ticks(min(reached), max(most, mark_at or 0, *reached))
    x = scale(marks[0], marks[-1], left, WIDTH - RIGHT)
    for tick in marks:
        canvas.rule(x(tick), top, x(tick), bottom)
        canvas.text(x(tick), bottom + 14, tick_text(tick, measure.unit))
    canvas.text((left + WIDTH - RIGHT) / 2, bottom + BELOW - 4, _with_unit(measure))
    if mark_at is not None:
        canvas.rule(x(mark_at), top - 2, x(mark_at), bottom, is_dashed=True)
        canvas.text(x(mark_at), top - 6, shortened(mark_name))
    for row, name in enumerate(names):
        middle = top + row_height * (row + 0.5)
        canvas.text(left - 10, middle + 4, shortened(name), "end", INK, name)
        for index, (label, rows) in enumerate(series.items()):
            if (value := (estimate := rows[row][1]).value) is not None:
                y, shade = middle + 10 * (index - (len(series) - 1) / 2), colour(index)
                canvas.curve([(x(end), y) for end in estimate.interval or ()], shade)
                tooltip = f"{label or name}: {Cell.of(measure, estimate)}"
                canvas.add("circle", tooltip, cx=x(value), cy=y, r=3.5, fill=shade)
    return canvas.chart(measure.label, bottom + BELOW)


def _share_axes(
    canvas: Canvas, bottom: float, across: tuple[float, float], most: float, title: str
) -> tuple[Scale, Scale]:
    marks = ticks(0, most)
    x, y = scale(*across, LEFT, canvas.width - RIGHT), scale(0, marks[-1], bottom, canvas.top)
    for tick in marks:
        canvas.rule(LEFT, y(tick), canvas.width - RIGHT, y(tick))
        canvas.text(LEFT - 6, y(tick) + 4, tick_text(tick, "%"), "end")
    canvas.text((LEFT + canvas.width - RIGHT) / 2, bottom + BELOW - 4, title)
    return x, y


class Bins(NamedTuple):
    """The axis of some histograms."""

    edges_s: Sequence[float]
    tick_texts: Mapping[float, str]
    title: str
    most_share: float


class Line(NamedTuple):
    """A histogram's outline."""

    name: str
    shade: str
    counts: Sequence[int]


def shares(counts: Sequence[int]) -> list[float]:
    """Return each count's part of them all."""
    total = max(1, sum(counts))
    return [count / total for count in counts]


def histogram_chart(
    title: str, bins: Bins, lines: Sequence[Line], bars: tuple[str, Sequence[int]] | None = None
) -> Chart:
    """Plot outlines, over the named `bars` of the people whom they are compared with."""
    legend = [(f"{shortened(one.name)} ({sum(one.counts):,})", one.shade) for one in lines]
    canvas = Canvas(WIDTH, [*([(bars[0], HUMAN)] if bars else []), *legend])
    bottom, spans = canvas.top + 150, list(pairwise(bins.edges_s))
    x, y = _share_axes(canvas, bottom, (spans[0][0], spans[-1][1]), bins.most_share, bins.title)
    for tick, text in bins.tick_texts.items():
        canvas.text(x(tick), bottom + 14, text)
    for (start, end), share in zip(spans, shares(bars[1]) if bars else (), strict=False):
        width, height = x(end) - x(start) - 1, bottom - y(share)
        canvas.add("rect", x=x(start) + 0.5, y=y(share), width=width, height=height, fill=HUMAN)
    for line in lines:
        steps = zip(spans, shares(line.counts), strict=True)
        canvas.curve([(x(edge), y(share)) for span, share in steps for edge in span], line.shade)
    return canvas.chart(title, bottom + BELOW)


class TradeoffPoint(NamedTuple):
    """A policy, as it is drawn."""

    wait_s: float
    cutoff_rate: float
    text: str
    is_chosen: bool


class Front(NamedTuple):
    """A detector's best policies, from the quickest on."""

    name: str
    shade: str
    policies: Sequence[TradeoffPoint]
    setting: str
    """The chosen one's values, if one was chosen."""


def tradeoff_chart(
    title: str, fronts: Sequence[Front], max_cutoff_rate: float | None, max_wait_s: float | None
) -> Chart:
    """Plot each detector's policies with the chosen one ringed, and the budget as a line."""
    legend = [(": ".join(filter(None, (shortened(f.name), f.setting))), f.shade) for f in fronts]
    canvas = Canvas(MEDIUM, legend)
    canvas.text(0, canvas.top + 6, "cut-offs", "start")
    canvas.top += 18
    every = [one for front in fronts for one in front.policies]
    marks = ticks(0, max(max_wait_s or 0, *(one.wait_s for one in every)), 5)
    bottom, most = canvas.top + 220, max(max_cutoff_rate or 0, *(p.cutoff_rate for p in every))
    x, y = _share_axes(canvas, bottom, (0, marks[-1]), most, "mean wait after the end of a turn")
    for tick in marks:
        canvas.text(x(tick), bottom + 14, f"{tick:g} s")
    if max_wait_s is not None:
        canvas.rule(x(max_wait_s), canvas.top, x(max_wait_s), bottom, is_dashed=True)
        canvas.text(x(max_wait_s), canvas.top - 4, "budget")
    elif max_cutoff_rate is not None:
        canvas.rule(x(0), y(max_cutoff_rate), x(marks[-1]), y(max_cutoff_rate), is_dashed=True)
        canvas.text(x(marks[-1]), y(max_cutoff_rate) - 4, "budget", "end")
    for _, shade, policies, _ in fronts:
        canvas.curve([(x(one.wait_s), y(one.cutoff_rate)) for one in policies], shade)
        for one in policies:
            cx, cy = x(one.wait_s), y(one.cutoff_rate)
            canvas.add("circle", one.text, cx=cx, cy=cy, r=2.5, fill=shade)
            if one.is_chosen:
                ring = {"class": "chosen", "fill": "none", "stroke": shade}
                canvas.add("circle", one.text, cx=cx, cy=cy, r=8, stroke_width=2, **ring)
    return canvas.chart(title, bottom + BELOW)


def trend_chart(measure: Measure, step: str, points: Sequence[tuple[str, Estimate]]) -> Chart:
    """Plot a figure from one named point to the next, each with its interval."""
    canvas = Canvas(WIDTH)
    reached = [end or 0 for _, one in points for _, end in one]
    marks, bottom = ticks(min(reached), max(reached)), canvas.top + 130
    x = scale(-0.5, len(points) - 0.5, LEFT, WIDTH - RIGHT)
    y = scale(marks[0], marks[-1], bottom, canvas.top)
    for tick in marks:
        canvas.rule(LEFT, y(tick), WIDTH - RIGHT, y(tick))
        canvas.text(LEFT - 6, y(tick) + 4, tick_text(tick, measure.unit), "end")
    name_width = 10 + CHARACTER_WIDTH * max(len(shortened(name)) for name, _ in points)
    known = [(n, one.value) for n, (_, one) in enumerate(points) if one.value is not None]
    canvas.curve([(x(place), y(value)) for place, value in known], colour(0))
    for place, (name, one) in enumerate(points):
        if place % math.ceil(name_width / (x(1) - x(0))) == 0:
            canvas.text(x(place), bottom + 14, shortened(name), tip=name)
        if one.value is not None:
            canvas.curve([(x(place), y(end)) for end in one.interval or ()], HUMAN)
            tooltip = f"{name}: {Cell.of(measure, one)}"
            canvas.add("circle", tooltip, cx=x(place), cy=y(one.value), r=3.5, fill=colour(0))
    canvas.text((LEFT + WIDTH - RIGHT) / 2, bottom + BELOW - 4, step)
    return canvas.chart(_with_unit(measure), bottom + BELOW)
