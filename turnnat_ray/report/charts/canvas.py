"""Drawing SVG that needs no style sheet or script. Users' text enters it only as text."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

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
"""Charts are drawn in the first of each, which a dark page swaps for the second."""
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
    """Cut text that would not fit."""
    return f"{text[: most - 1]}…" if len(text) > most else text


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
