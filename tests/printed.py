"""Comparing printed text with a sample of it: words exactly, and figures to their last digit."""

import os
import re

from tests.support import ROOT

SNAPSHOTS = ROOT / "tests" / "snapshots"
OF_THE_MACHINE = re.compile(r"\(\d+ CPUs")
DECIMAL = re.compile(r"(-?\d+\.\d+)")


def _on_one_line(text):
    """Drop the layout, and what depends on the machine."""
    return " ".join(OF_THE_MACHINE.sub("?", re.sub(r"-{3,}", "---", text)).split())


def _is_same(sample, printed):
    """Allow one step of the last digit, as another processor may round the other way."""
    places = [len(number.partition(".")[2]) for number in (sample, printed)]
    return places[0] == places[1] and abs(float(sample) - float(printed)) < 1.5 * 10 ** -places[0]


def shows(printed, sample, is_whole=False):
    """Tell whether the printed text holds the sample, however its lines are wrapped."""
    text, parts = _on_one_line(printed), DECIMAL.split(_on_one_line(sample))
    words, decimals = parts[::2], parts[1::2]
    pattern = DECIMAL.pattern.join(map(re.escape, words))
    found = re.finditer(rf"^{pattern}$" if is_whole else rf"(?<!\d)(?={pattern}(?!\d))", text)
    return any(all(map(_is_same, decimals, one.groups())) for one in found)


def assert_as_snapshot(printed, name):
    """Compare with `snapshots/<name>.txt`, which UPDATE_SNAPSHOTS=1 writes anew."""
    path = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(printed)
    if not shows(printed, snapshot := path.read_text(), is_whole=True):
        assert printed == snapshot
