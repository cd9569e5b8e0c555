"""A report as plain data, and its rendering into one HTML file that needs no network."""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from turnnat_ray.report.charts.canvas import Chart
from turnnat_ray.report.html.excerpts import ExcerptRequest
from turnnat_ray.report.views import Cell, Table
from turnnat_ray.version import __version__

STATIC = Path(__file__).parent / "static"
SIGNATURE = b"<!doctype html>\n<!-- turnnat-ray report -->"
"""How every report starts."""
MAX_TEXT_CHARACTERS = 400

Drawing = Mapping[str, Any]
"""JSON for the page's scripts to draw."""


class Tile(NamedTuple):
    """A headline figure."""

    label: str
    value: Cell
    meaning: str


@dataclass(frozen=True)
class Section:
    """A part of the page, with a link in its menu."""

    id: str
    title: str
    intro: str = ""
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    bullets: Sequence[str] = ()
    code: Sequence[tuple[str, str]] = ()
    """Lines to paste, each block with its heading. The first is open."""


class Clip(NamedTuple):
    """One timeline."""

    drawing: Drawing
    """What timeline.js draws."""
    audio: ExcerptRequest


class ExplorerRow(NamedTuple):
    """A row of the sortable list."""

    cells: Sequence[tuple[str, float | str | None]]
    """Each cell's text, and what it sorts by."""
    clips: Sequence[Clip]


@dataclass(frozen=True)
class Explorer:
    """A sortable list, and the timelines of the row that is chosen in it."""

    title: str
    intro: str
    header: Sequence[str]
    entries: Sequence[ExplorerRow]

    @property
    def clips(self) -> list[Clip]:
        return [clip for entry in self.entries for clip in entry.clips]


class Problem(NamedTuple):
    """A failure or a warning, and the recording that it is about."""

    kind: str
    id: str
    text: str


@dataclass(frozen=True)
class Page:
    """All that a report shows, but for its audio."""

    title: str
    subtitle: str
    tiles: Sequence[Tile]
    sections: Sequence[Section]
    explorer: Explorer = field(default_factory=lambda: Explorer("", "", (), ()))
    closing: Sequence[Section] = ()
    """Shown after the explorer."""
    problems: Sequence[Problem] = ()
    """The first few of `n_problems`."""
    n_problems: int = 0


def _problem_section(page: Page) -> Section:
    title = f"Failures and warnings ({page.n_problems:,})"
    n_hidden = page.n_problems - len(page.problems)
    intro = f"{n_hidden:,} more are in the run's CSV files." if n_hidden else ""
    rows = [[Cell(text) for text in problem] for problem in page.problems]
    table = Table(title, [Cell("Kind"), Cell("Recording"), Cell("Reason")], rows, n_text_columns=3)
    return Section("problems", title, intro, tables=[table])


def _bounded(value: Any) -> Any:
    """Shorten users' text, so that no id or transcript can swell the report."""
    if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
        return value if hasattr(value, "__html__") else f"{value[:MAX_TEXT_CHARACTERS]}…"
    if isinstance(value, Mapping):
        return {key: _bounded(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple) and value and not isinstance(value[0], int):
        return [_bounded(inner) for inner in value]
    return value


def render(page: Page, excerpts: Sequence[Sequence[Drawing]]) -> bytes:
    """Return the HTML file. `excerpts` has the audio of each of the explorer's clips."""
    import jinja2
    from markupsafe import Markup

    if page.problems:
        page = replace(page, closing=[*page.closing, _problem_section(page)])
    audio = iter(excerpts)
    data = {
        "entries": [
            {
                "cells": _bounded(entry.cells),
                "clips": [_bounded(c.drawing) | {"excerpts": next(audio)} for c in entry.clips],
            }
            for entry in page.explorer.entries
        ],
    }
    script = "".join(
        (STATIC / name).read_text("utf-8") for name in ("drawing.js", "timeline.js", "report.js")
    )
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Without a raw "<", nothing in the data can close its element or open a comment.
    embedded = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    html = environment.get_template("report.html").render(
        page=page,
        version=__version__,
        data=Markup(embedded),
        style=Markup((STATIC / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return SIGNATURE + b"\n" + html.encode()
