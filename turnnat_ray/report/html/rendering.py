"""Turning a page into one HTML file that needs no network."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from turnnat_ray.report.charts.canvas import PALETTE
from turnnat_ray.report.html.explorer_data import as_json, bounded, explorer_data
from turnnat_ray.report.html.page import Drawing, Page, Section
from turnnat_ray.report.views import Cell, Table
from turnnat_ray.version import __version__

STATIC = Path(__file__).parent / "static"
SIGNATURE = b"<!doctype html>\n<!-- turnnat-ray report -->"
"""How every report starts."""
MAX_FIGURE_COLUMNS = 7
"""So many fit across a sheet of A4."""
_MODULE_SYNTAX = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def _problem_section(page: Page) -> Section:
    title = f"Failures and warnings ({page.n_problems:,})"
    n_hidden = page.n_problems - len(page.problems)
    intro = f"{n_hidden:,} more are in the run's CSV files." if n_hidden else ""
    rows = [[Cell(text) for text in problem] for problem in page.problems]
    table = Table(title, [Cell("Kind"), Cell("Recording"), Cell("Reason")], rows, n_text_columns=3)
    return Section("problems", title, intro, tables=[table])


def column_blocks(table: Table) -> list[list[int]]:
    """Split a wide table's columns evenly into blocks, each of which starts with the names."""
    names, figures = range(table.n_text_columns), range(table.n_text_columns, len(table.header))
    size = math.ceil(len(figures) / math.ceil(len(figures) / MAX_FIGURE_COLUMNS)) if figures else 1
    return [[*names, *figures[first : first + size]] for first in range(0, len(figures) or 1, size)]


def _script() -> str:
    """Join the modules, which a page opened from a file cannot import. main.js starts it all."""
    modules = sorted(STATIC.glob("scripts/*.js"), key=lambda path: (path.stem == "main", path))
    return "\n".join(_MODULE_SYNTAX.sub("", path.read_text("utf-8")) for path in modules)


def render(page: Page, excerpts: Mapping[str, list[Drawing]]) -> bytes:
    """Return the HTML file. `excerpts` go by their audio's version."""
    import jinja2
    from markupsafe import Markup

    if page.problems:
        page = replace(page, closing=[*page.closing, _problem_section(page)])
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _script()
    styles = (path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css")))
    html = environment.get_template("report.html").render(
        page=page,
        version=__version__,
        palette=PALETTE,
        column_blocks=column_blocks,
        data=Markup(as_json(explorer_data(page.explorer, excerpts))),
        style=Markup("".join(styles)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return SIGNATURE + b"\n" + html.encode(errors="replace")
