"""Charts as SVG that needs no style sheet or script. Users' text enters them only as text."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from turnnat_ray.measure import Measure, clock
from turnnat_ray.report.blocks import Cell
from turnnat_ray.scoring.moments import SpanS
from turnnat_ray.stats import Estimate

PALETTE = {
    "series-0": ("#2563b8", "#6ea8f7"),
    "series-1": ("#0b7f74", "#3cc7b9"),
    "series-2": ("#8b55c7", "#b993ea"),
    "series-3": ("#b06c05", "#e9a94a"),
    "series-4": ("#c2467e", "#ee86b3"),
    "series-5": ("#5b7a1e", "#a2c75a"),
    "ink": ("#1b2430", "#e6eaf0"),
    "soft": ("#5d6877", "#a2adbc"),
    "line": ("#e1e5ea", "#313a47"),
    "human": ("#c5ccd6", "#4d5868"),
    "bad": ("#c93a29", "#ff8574"),
}
"""Each colour for a light page and a dark one. Charts are drawn in the first."""
COLOURS = [light for name, (light, _) in PALETTE.items() if name.startswith("series")]
INK, SOFT, GRID, HUMAN, BAD = (PALETTE[n][0] for n in ("ink", "soft", "line", "human", "bad"))
WIDTH, MEDIUM, WIDE = 380, 440, 720
CHARACTER_WIDTH = 6.6
MAX_NAME, MAX_TOOLTIP = 22, 400
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Scale = Callable[[float], float]


class Chart(NamedTuple):
    """A drawing, and the heading that goes above it."""

    title: str
    svg: str


def colour(index: int) -> str:
    """Return a series' colour."""
    return COLOURS[index % len(COLOURS)]


def scale(low: float, high: float, first: float, last: float) -> Scale:
    """Map values onto a stretch of the canvas."""
    return lambda value: first + (value - low) / (high - low) * (last - first)


def shortened(text: str, most: int = MAX_NAME) -> str:
    """Cut text that would not fit. Its end is kept, as that is where like names differ.

    >>> shortened("nightly build of 2026-03-31", 16)
    'nightly…26-03-31'
    """
    return f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}" if len(text) > most else text


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Cut names. If any two would then read alike, all are numbered, in the tables' order."""
    short = {name: shortened(name) for name in names}
    if len({*short.values()}) == len(short):
        return short
    return {name: f"{n}. {shortened(name, MAX_NAME - 4)}" for n, name in enumerate(short, 1)}


def ticks(least: float, most: float, count: int = 4) -> list[float]:
    """Return round values that reach from 0, or from a `least` below it, to `most`.

    >>> ticks(-0.3, 1.2)
    [-0.5, 0.0, 0.5, 1.0, 1.5]
    """
    least = min(0, least)
    most = most if most > least else least + 1
    rough = (most - least) / count
    power = 10.0 ** math.floor(math.log10(rough))
    step = power * next(factor for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough)
    return [n * step for n in range(math.floor(least / step), math.ceil(most / step - 1e-9) + 1)]


def tick_text(value: float, unit: str) -> str:
    """Write a tick. Shares are shown times 100, and other units in the axis's title."""
    return f"{100 * value:zg}%" if unit == "%" else f"{value:zg}"


class Canvas:
    """Starts with a legend, below which `top` is the first free height."""

    def __init__(self, width: float, legend: Iterable[tuple[str, str]] = ()) -> None:
        self.width, self.top = width, 0.0
        self._root = Element("svg", xmlns="http://www.w3.org/2000/svg")
        x = math.inf
        for name, shade in legend:
            name = shortened(name, int(width / CHARACTER_WIDTH) - 4)
            length = 26 + CHARACTER_WIDTH * len(name)
            if x + length > width:
                x, self.top = 0, self.top + 16
            self.add("rect", x=x, y=self.top - 11, width=10, height=10, rx=2, fill=shade)
            self.text(x + 14, self.top - 2, name, "start")
            x += length
        self.top += 10

    def add(self, tag: str, tooltip: str = "", **attributes: float | str) -> Element:
        """Draw a shape. Underscores in its attributes' names stand for hyphens."""
        written = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 2):g}"
            for name, value in attributes.items()
        }
        element = SubElement(self._root, tag, written)
        if tooltip:
            SubElement(element, "title").text = shortened(tooltip, MAX_TOOLTIP)
        return element

    def text(
        self, x: float, y: float, text: str, anchor: str = "middle", fill: str = SOFT, tip: str = ""
    ) -> None:
        self.add("text", tip, x=x, y=y, text_anchor=anchor, fill=fill).text = text

    def rule(self, x1: float, y1: float, x2: float, y2: float, is_dashed: bool = False) -> None:
        look = {"stroke": SOFT, "stroke_dasharray": "4 3"} if is_dashed else {"stroke": GRID}
        self.add("line", "", x1=x1, y1=y1, x2=x2, y2=y2, **look)

    def curve(self, points: Sequence[tuple[float, float]], shade: str) -> None:
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        look = {"fill": "none", "stroke_linejoin": "round"}
        self.add("polyline", "", points=path, stroke=shade, stroke_width=2, **look)

    def chart(self, title: str, height: float) -> Chart:
        """Finish the drawing."""
        self._root.attrib |= {
            "width": f"{self.width:g}",
            "height": f"{height:g}",
            "viewBox": f"0 0 {self.width:g} {height:g}",
            "font-family": "Helvetica, Arial, sans-serif",
            "font-size": "11",
            "role": "img",
            "aria-label": shortened(title, MAX_TOOLTIP),
        }
        return Chart(title, _NOT_IN_XML.sub("\ufffd", tostring(self._root, "unicode")))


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
    short = short_names(names)
    left = 14 + CHARACTER_WIDTH * max(map(len, short.values()))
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
        canvas.text(left - 10, middle + 4, short[name], "end", INK, name)
        for index, (label, rows) in enumerate(series.items()):
            if (value := (estimate := rows[row][1]).value) is not None:
                y, shade = middle + 10 * (index - (len(series) - 1) / 2), colour(index)
                canvas.curve([(x(end), y) for end in estimate.interval or ()], shade)
                tooltip = f"{label or name}: {Cell.of(measure, estimate)}"
                canvas.add("circle", tooltip, cx=x(value), cy=y, r=3.5, fill=shade)
    return canvas.chart(measure.label, bottom + BELOW)


def stacked_chart(
    title: str, parts: Sequence[tuple[str, str]], bars: Mapping[str, Sequence[float]]
) -> Chart:
    """Plot named bars of seconds, each divided among the named and coloured `parts`."""
    canvas, row_height = Canvas(MEDIUM, parts), 34
    top, bottom = canvas.top, canvas.top + row_height * len(bars)
    short = short_names(bars)
    left = 14 + CHARACTER_WIDTH * max(map(len, short.values()))
    marks = ticks(0, max(map(sum, bars.values())), 5)
    x = scale(0, marks[-1], left, MEDIUM - RIGHT)
    for tick in marks:
        canvas.rule(x(tick), top, x(tick), bottom)
        canvas.text(x(tick), bottom + 14, f"{tick:g} s")
    for row, (name, lengths_s) in enumerate(bars.items()):
        y, edges_s = top + row_height * row + 6, accumulate(lengths_s, initial=0)
        canvas.text(left - 10, y + 15, short[name], "end", INK, name)
        for (label, shade), (from_s, to_s) in zip(parts, pairwise(edges_s), strict=True):
            size = {"width": x(to_s) - x(from_s), "height": row_height - 12}
            canvas.add(
                "rect", f"{label}: {to_s - from_s:.2f} s", x=x(from_s), y=y, fill=shade, **size
            )
    return canvas.chart(title, bottom + 20)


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


class HistogramAxis(NamedTuple):
    """The axis of some histograms."""

    edges_s: Sequence[float]
    tick_texts: Mapping[float, str]
    title: str
    most_share: float


class Outline(NamedTuple):
    """A histogram's outline."""

    name: str
    shade: str
    counts: Sequence[int]


def shares(counts: Sequence[int]) -> list[float]:
    """Return each count's part of them all."""
    total = max(1, sum(counts))
    return [count / total for count in counts]


def histogram_chart(
    title: str,
    bins: HistogramAxis,
    lines: Sequence[Outline],
    bars: tuple[str, Sequence[int]] | None = None,
) -> Chart:
    """Plot outlines, over the named `bars` of the people whom they are compared with."""
    legend = [(f"{one.name} ({sum(one.counts):,})", one.shade) for one in lines]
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


ROW_S, MAX_ROWS, TICKS_PER_ROW = 60, 10, 6
LANE, PINS, MARGIN = 14, 14, 18
ROW_HEIGHT = PINS + 2 * LANE + 20


class Mark(NamedTuple):
    """A finding or a fault."""

    span_s: SpanS
    text: str


def timeline_chart(
    lanes: Sequence[tuple[str, Sequence[SpanS]]],
    moments: Sequence[Mark],
    duration_s: float,
    prompt_s: float,
) -> Chart:
    """Draw who speaks when as a still picture, since a notebook may not run the report's scripts.

    Each speaker has a named lane, a row holds a minute or more, and the moments are numbered.
    """
    legend = [(name, colour(index)) for index, (name, _) in enumerate(lanes)]
    canvas = Canvas(WIDE, legend + ([("prompt, not judged", HUMAN)] if prompt_s else []))
    step_s = ROW_S * math.ceil(duration_s / (ROW_S * MAX_ROWS)) // TICKS_PER_ROW
    step_s = max(1, min(step_s, math.ceil(duration_s / TICKS_PER_ROW)))
    row_s = step_s * TICKS_PER_ROW
    n_rows, x = max(1, math.ceil(duration_s / row_s)), scale(0, row_s, MARGIN, WIDE - MARGIN)

    def place(time_s: float) -> tuple[float, float]:
        row = min(int(time_s // row_s), n_rows - 1)
        return x(time_s - row * row_s), canvas.top + PINS + row * ROW_HEIGHT

    def box(span_s: SpanS, below: float, height: float, shade: str, opacity: float = 1) -> None:
        start_s, end_s = span_s[0], min(span_s[1], duration_s)
        while start_s < end_s:
            (left, top), stop_s = place(start_s), min(end_s, (start_s // row_s + 1) * row_s)
            size = {"width": max(1, x(stop_s) - x(start_s)), "height": height}
            canvas.add("rect", "", x=left, y=top + below, fill=shade, opacity=opacity, **size)
            start_s = stop_s

    for time_s in range(0, int(duration_s) + 1, step_s):
        left, top = place(time_s)
        canvas.rule(left, top, left, top + 2 * LANE)
        canvas.text(left, top + 2 * LANE + 12, clock(time_s))
    box((0, prompt_s), 0, 2 * LANE, HUMAN, 0.5)
    for number, moment in enumerate(moments, 1):
        box(moment.span_s, 0, 2 * LANE, BAD, 0.2)
        left, top = place(sum(moment.span_s) / 2)
        canvas.text(left, top - 3, str(number), fill=BAD, tip=moment.text)
    for index, (_, spans_s) in enumerate(lanes):
        for span_s in spans_s:
            box(span_s, index * LANE + 2, LANE - 4, colour(index))
    return canvas.chart("Who speaks when", canvas.top + n_rows * ROW_HEIGHT)
