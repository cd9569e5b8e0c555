"""Turning a page into one HTML file that needs no network, with its data and audio inside."""

import base64
import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.io import storage
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.charts import PALETTE
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.html.data import as_json, bounded, explorer_data, fitted
from turnnat_ray.report.html.excerpts import AudioExcerpts, wishes
from turnnat_ray.report.page import Drawing, Page, Problem, Section
from turnnat_ray.report.sheets import Sheet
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


@cache
def _template() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=bounded,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def render(page: Page, excerpts: Mapping[str, list[Drawing]] | None, sheet: Sheet | None) -> bytes:
    """Return the HTML. Without `excerpts`, it asks a server for audio."""
    from markupsafe import Markup

    if page.problems:
        page = replace(page, closing=[*page.closing, _problem_section(page)])
    script = _script()
    styles = (path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css")))
    parts = _template().generate(
        page=page,
        is_served=excerpts is None,
        can_mark=sheet is not None,
        version=__version__,
        palette=PALETTE,
        column_blocks=column_blocks,
        data=Markup(as_json(explorer_data(page.explorer, excerpts, sheet))),
        style=Markup("".join(styles)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # Joined as text, megabytes of audio would be widened to fit the page's widest character.
    return b"".join([SIGNATURE, b"\n", *(part.encode(errors="replace") for part in parts)])


REPORT_FILE = "report.html"
STILL_QUOTES = "This copy has no audio, but it quotes what was said; --no-quotes leaves that out."
HOLDS_NO_WORDS = (
    "This copy has no audio and no spoken words. It still names recordings and speakers."
)


class Sharing(NamedTuple):
    """What a report may hold of what people said. Without quotes it has no audio either."""

    audio: bool = True
    quotes: bool = True


def shared(page: Page, sharing: Sharing) -> Page:
    """Take out any words that must not be shared, and say what a copy without audio holds."""
    explorer = page.explorer
    if sharing.quotes:
        has_words = any(one.quote for one in explorer.moments)
        has_words |= any(clip.phrases for row in explorer.rows for clip in row.clips)
        return replace(page, left_out=STILL_QUOTES if has_words and not sharing.audio else "")
    rows = [
        row._replace(clips=[c._replace(phrases=()) for c in row.clips]) for row in explorer.rows
    ]
    moments = [one._replace(quote="") for one in explorer.moments]
    return replace(
        page, explorer=replace(explorer, rows=rows, moments=moments), left_out=HOLDS_NO_WORDS
    )


def _with_problems(page: Page, problems: list[Problem], count: int) -> Page:
    return replace(page, problems=[*problems, *page.problems], n_problems=count + page.n_problems)


def with_failures(page: Page, failures_file: str, n_failed: int) -> Page:
    """Put the first few of a run's failures before a page's warnings."""
    rows = islice(read_rows(failures_file), MAX_LISTED_PROBLEMS) if n_failed else ()
    failures = [Problem("Failed", row.first("id"), row.first("reason")) for row in rows]
    return _with_problems(page, failures, n_failed)


def write_page(
    page: Page, folder: str, location: str, sharing: Sharing, sheet: Sheet | None = None
) -> None:
    """Write to `location` the page of the run in `folder`. A copy without audio takes no marks."""
    page = replace(page, explorer=fitted(page.explorer))
    excerpts = AudioExcerpts(folder, page.explorer.excerpt_folders)
    audio = excerpts.fetch(wishes(page.explorer)) if all(sharing) else {}
    unheard = [Problem("No audio", "", reason) for reason in excerpts.problems]
    page = _with_problems(page, unheard, len(unheard))
    storage.write_bytes(location, render(page, audio, sheet if all(sharing) else None))


def remove_report(location: str) -> None:
    """Remove an earlier run's report, which would pass for this one's, but nobody else's file."""
    if storage.exists(location):
        with storage.open_read(location) as stream:
            is_ours = stream.read(len(SIGNATURE)) == SIGNATURE
        if is_ours:
            storage.remove(location)
