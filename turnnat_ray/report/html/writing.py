"""Completing a page with its run's failures and audio, and writing it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from turnnat_ray.corpus.rows import read_rows
from turnnat_ray.io import storage
from turnnat_ray.report.highlights import MAX_LISTED_PROBLEMS
from turnnat_ray.report.html.excerpts import Excerpts
from turnnat_ray.report.html.page import SIGNATURE, Page, Problem, render

REPORT_FILE = "report.html"

MakePage = Callable[[str, str | None], Page]
"""Takes a finished run's folder, and its manifest if it had one."""


def _with_problems(page: Page, problems: list[Problem], count: int) -> Page:
    return replace(page, problems=[*problems, *page.problems], n_problems=count + page.n_problems)


def write_page(
    page: Page, folder: str, n_failed: int, failures_file: str, location: str, with_audio: bool
) -> None:
    """Write to `location` the page of the run in `folder`, in which `n_failed` items failed."""
    if n_failed:
        rows = islice(read_rows(storage.join(folder, failures_file)), MAX_LISTED_PROBLEMS)
        failures = [Problem("Failed", row.first("id"), row.first("reason")) for row in rows]
        page = _with_problems(page, failures, n_failed)
    requests = [clip.audio for clip in page.explorer.clips]
    excerpts = Excerpts(folder)
    audio = excerpts.fetch(requests) if with_audio else [[] for _ in requests]
    unheard = [Problem("No audio", "", reason) for reason in excerpts.problems]
    storage.write_bytes(location, render(_with_problems(page, unheard, len(unheard)), audio))


def remove_report(location: str) -> None:
    """Remove an earlier run's report, which would pass for this one's, but nobody else's file."""
    if storage.exists(location):
        with storage.open_read(location) as stream:
            is_ours = stream.read(len(SIGNATURE)) == SIGNATURE
        if is_ours:
            storage.remove(location)
