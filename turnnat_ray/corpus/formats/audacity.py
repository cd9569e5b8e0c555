"""Audacity's labels: a start, an end and a label on each line."""

import re

from turnnat_ray.corpus.formats.draft import Draft, Entry, seconds
from turnnat_ray.corpus.formats.voices import take_labels_as_names
from turnnat_ray.errors import InputError

# Whole numbers would also fit a table without a header: channel, start and end.
FIRST_LINE = re.compile(r"-?\d+[.,]\d+\t\d+[.,]\d+(?:\t.*)?")
_LINE = re.compile(r"(-?\d+(?:[.,]\d+)?)\t(-?\d+(?:[.,]\d+)?)(?:\t(.*))?")


def read(text: str, name: str) -> Draft:
    """Read labels that are speakers, text, or `Name: text`."""
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        # A backslash starts the frequencies of the label above.
        if not line.strip() or line.startswith("\\"):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InputError(f"{name}, line {number}: expected a start, an end and a label")
        start, end = (seconds(time.replace(",", ".")) for time in match.group(1, 2))
        if start != end:  # Else it marks a point.
            entries.append(Entry(start, end, (match[3] or "").strip(), number=number))
    take_labels_as_names(entries)
    return Draft(entries, "line")
