"""Who speaks when, as a still picture: a notebook may not run the report's scripts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from turnnat_ray.report.charts.canvas import (
    BAD,
    HUMAN,
    WIDE,
    Canvas,
    Chart,
    colour,
    scale,
)
from turnnat_ray.report.moments import SpanS
from turnnat_ray.timing.findings import clock

ROW_S, MAX_ROWS, TICKS_PER_ROW = 60, 10, 6
LANE, PINS, MARGIN = 14, 14, 18
ROW_HEIGHT = PINS + 2 * LANE + 20


class Moment(NamedTuple):
    """A finding or a fault."""

    span_s: SpanS
    text: str


def timeline_chart(
    lanes: Sequence[tuple[str, Sequence[SpanS]]],
    moments: Sequence[Moment],
    duration_s: float,
    prompt_s: float,
) -> Chart:
    """Draw each speaker's named lane, a minute to the row or more, and number the moments."""
    legend = [(name, colour(index)) for index, (name, _) in enumerate(lanes)]
    canvas = Canvas(WIDE, legend + [("prompt, not judged", HUMAN)] * bool(prompt_s))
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
