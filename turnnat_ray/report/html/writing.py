"""Completing a page with its run's failures and audio, and writing it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.io import storage
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.html.excerpts import Excerpts, Wish
from turnnat_ray.report.html.explorer_data import fitted
from turnnat_ray.report.html.page import Explorer, Page, Problem
from turnnat_ray.report.html.rendering import SIGNATURE, render
from turnnat_ray.report.moments import SpanS, heard_around
from turnnat_ray.scoring.word_findings import unquoted

REPORT_FILE = "report.html"
STILL_QUOTES = "This copy has no audio, but it quotes what was said; --no-quotes leaves that out."
NO_WORDS = "This copy has no audio and no spoken words. It still names recordings and speakers."

MakePage = Callable[[str, str | None], Page]
"""Takes a finished run's folder, and its manifest if it had one."""


class Sharing(NamedTuple):
    """What a report may hold of what people said. Without quotes it has no audio either."""

    audio: bool = True
    quotes: bool = True


def shared(page: Page, sharing: Sharing) -> Page:
    """Take out any words that must not be shared, and say what a copy without audio holds."""
    explorer = page.explorer
    if sharing.quotes:
        has_words = any(one.quote or unquoted(one.text) != one.text for one in explorer.moments)
        has_words |= any(clip.phrases for row in explorer.rows for clip in row.clips)
        return replace(page, left_out=STILL_QUOTES if has_words and not sharing.audio else "")
    rows = [
        row._replace(
            cells=[
                (unquoted(text), unquoted(text) if key == text else key) for text, key in row.cells
            ],
            clips=[clip._replace(phrases=()) for clip in row.clips],
        )
        for row in explorer.rows
    ]
    moments = [one._replace(text=unquoted(one.text), quote="") for one in explorer.moments]
    return replace(page, explorer=replace(explorer, rows=rows, moments=moments), left_out=NO_WORDS)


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
    excerpts = Excerpts(folder)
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
