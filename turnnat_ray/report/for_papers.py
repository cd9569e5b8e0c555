"""Exporting a report's tables and charts, a file for each."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from turnnat_ray.report.exports import Exports
from turnnat_ray.report.html.page import Page, Section
from turnnat_ray.report.latex import latex
from turnnat_ray.report.markdown import markdown_table

MAX_NAME_CHARACTERS = 60


class Form(NamedTuple):
    """A kind of file."""

    suffix: str
    contents: Callable[[Section], list[tuple[str, str]]]
    """Returns the title and the text of each file that a section gives."""


FORMS: Mapping[str, Form] = {
    "markdown": Form(".md", lambda part: [(t.title, markdown_table(t)) for t in part.all_tables]),
    "latex": Form(".tex", lambda part: [(table.title, latex(table)) for table in part.all_tables]),
    "svg": Form(".svg", lambda part: [(chart.title, chart.svg) for chart in part.charts]),
}


def _files(page: Page, form: Form) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for section in (*page.sections, *page.closing):
        for title, text in form.contents(section):
            # Plain names, as \input and \includegraphics need them.
            words = re.findall("[a-z0-9]+", f"{section.id} {title}".lower())
            name = "-".join(dict.fromkeys(words))[:MAX_NAME_CHARACTERS].rstrip("-")
            seen[name] += 1
            yield (f"{name}_{seen[name]}" if seen[name] > 1 else name) + form.suffix, text


def export_page(page: Page, run_folder: str, form: str) -> Exports:
    """Write the files of one of the `FORMS` into the folder of that name."""
    exports = Exports(run_folder, form)
    for name, text in _files(page, FORMS[form]):
        exports.write(name, text.encode())
    exports.finish()
    return exports
