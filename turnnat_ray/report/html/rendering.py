"""Turning a page into one HTML file that needs no network, with its data and audio inside."""

import base64
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.io import storage
from turnnat_ray.report.blocks import Cell, Table
from turnnat_ray.report.charts import PALETTE
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS, MomentCount
from turnnat_ray.report.html.excerpts import SAMPLE_RATE, AudioExcerpts, Wish
from turnnat_ray.report.page import Drawing, Explorer, Page, Problem, Section, TimelineView
from turnnat_ray.scoring.moments import LEAD_IN_S, LEAD_OUT_S, Moment, SpanS, heard_around
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.version import __version__

T = TypeVar("T")
MAX_TEXT_CHARACTERS = 400
MAX_ROW_BYTES, MAX_MOMENT_BYTES, MAX_TIMELINE_BYTES = 1_200_000, 2_000_000, 3_000_000


def bounded(value: Any) -> Any:
    """Shorten users' text, so that no id or transcript can swell the report."""
    if isinstance(value, str) and len(value) > MAX_TEXT_CHARACTERS:
        return value if hasattr(value, "__html__") else f"{value[:MAX_TEXT_CHARACTERS]}…"
    if isinstance(value, Mapping):
        return {key: bounded(inner) for key, inner in value.items()}
    if isinstance(value, tuple) or (
        isinstance(value, list) and value and type(value[0]) is not int
    ):
        return [bounded(inner) for inner in value]
    return value


def as_json(value: Any) -> str:
    """Write JSON without a raw "<", so that nothing in it can close its element."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return text.replace("<", "\\u003c")


def _within(
    max_bytes: int, items: Iterable[T], shown: Callable[[T], object] = lambda item: item
) -> Iterator[T]:
    """Yield the items that still fit, as they are `shown`."""
    for item in items:
        if (n_bytes := len(as_json(bounded(shown(item))).encode(errors="replace"))) <= max_bytes:
            max_bytes -= n_bytes
            yield item


def _drawing(clip: TimelineView) -> Drawing:
    return clip._asdict() | {"audio": clip.audio and clip.audio.version}


def fitted(explorer: Explorer) -> Explorer:
    """Leave out the last rows, moments and timelines if they would make the file too large."""
    detailed = (row for row in explorer.rows if row.clips)
    drawn = _within(MAX_TIMELINE_BYTES, detailed, lambda row: [*map(_drawing, row.clips)])
    keys = {(row.id, row.group) for row in drawn}
    # Those with timelines are the last to go.
    by_worth = sorted(explorer.rows, key=lambda row: (row.id, row.group) not in keys)
    listed = {row[:2] for row in _within(MAX_ROW_BYTES, by_worth, lambda row: row[:3])}
    rows = [
        row if row[:2] in keys else row._replace(clips=())
        for row in explorer.rows
        if row[:2] in listed
    ]
    counted = Counter((one.kind, one.speaker, one.group) for one in explorer.moments)
    return replace(
        explorer,
        rows=rows,
        moments=list(_within(MAX_MOMENT_BYTES, explorer.moments)),
        counts=explorer.counts or [MomentCount(*key, n) for key, n in counted.items()],
    )


def explorer_data(explorer: Explorer, excerpts: Mapping[str, list[Drawing]]) -> Drawing:
    """Return what catalog.js reads. `excerpts` go by their audio's version."""
    wording = "row_noun", "moment_noun", "group_noun", "where_all_rows", "where_all_moments"
    return {
        **bounded(
            {
                name: getattr(explorer, name)
                for name in (*wording, "header", "n_rows", "has_agent", "names_worst")
            }
        ),
        "lead_in_s": LEAD_IN_S,
        "lead_out_s": LEAD_OUT_S,
        "frame_hz": FRAME_HZ,
        "kinds": [kind._asdict() for kind in explorer.kinds],
        "counts": [bounded(count._asdict()) for count in explorer.counts],
        "moment_fields": ["text" if name == "action" else name for name in Moment._fields],
        "moments": [bounded(one._replace(action=one.text)) for one in explorer.moments],
        "rows": [
            bounded(row._asdict() | {"clips": [*map(_drawing, row.clips)]}) for row in explorer.rows
        ],
        "excerpts": excerpts,
        "sample_rate": SAMPLE_RATE,
    }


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


def render(page: Page, excerpts: Mapping[str, list[Drawing]]) -> bytes:
    """Return the HTML file. `excerpts` go by their audio's version."""
    from markupsafe import Markup

    if page.problems:
        page = replace(page, closing=[*page.closing, _problem_section(page)])
    script = _script()
    styles = (path.read_text("utf-8") for path in sorted(STATIC.glob("styles/*.css")))
    parts = _template().generate(
        page=page,
        version=__version__,
        palette=PALETTE,
        column_blocks=column_blocks,
        data=Markup(as_json(explorer_data(page.explorer, excerpts))),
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


def wishes(explorer: Explorer) -> list[Wish]:
    """Order them: each clip's edit or worst moment, the list from its top, and whole clips."""
    clips = {
        (row.id, row.group, side): clip
        for row in explorer.rows
        for side, clip in enumerate(row.clips)
    }
    listed = [((one.id, one.group, one.side), one.heard_s) for one in explorer.moments]
    edits = [(key, heard_around(clip.edit_s)) for key, clip in clips.items() if clip.edit_s]
    firsts: dict[tuple[str, str, int], SpanS] = {}
    for key, span_s in [*edits, *listed]:
        firsts.setdefault(key, span_s)
    every = [*firsts.items(), *listed, *((key, clip.span_s) for key, clip in clips.items())]
    return [
        Wish(clip.audio, (max(start_s, clip.span_s[0]), min(end_s, clip.span_s[1])))
        for key, (start_s, end_s) in every
        if (clip := clips.get(key)) and clip.audio
    ]


def write_page(
    page: Page, folder: str, n_failed: int, failures_file: str, location: str, sharing: Sharing
) -> None:
    """Write to `location` the page of the run in `folder`, in which `n_failed` items failed."""
    if n_failed:
        rows = islice(read_rows(storage.join(folder, failures_file)), MAX_LISTED_PROBLEMS)
        failures = [Problem("Failed", row.first("id"), row.first("reason")) for row in rows]
        page = _with_problems(page, failures, n_failed)
    page = replace(page, explorer=fitted(page.explorer))
    excerpts = AudioExcerpts(folder)
    audio = excerpts.fetch(wishes(page.explorer)) if all(sharing) else {}
    unheard = [Problem("No audio", "", reason) for reason in excerpts.problems]
    storage.write_bytes(location, render(_with_problems(page, unheard, len(unheard)), audio))


def remove_report(location: str) -> None:
    """Remove an earlier run's report, which would pass for this one's, but nobody else's file."""
    if storage.exists(location):
        with storage.open_read(location) as stream:
            is_ours = stream.read(len(SIGNATURE)) == SIGNATURE
        if is_ours:
            storage.remove(location)
