"""Choosing the file that a run's report saves its marks to."""

from turnnat_ray.engine.record import RunRecord
from turnnat_ray.eot.tables import DERIVED_FILE
from turnnat_ray.io import storage
from turnnat_ray.report.sheets import FaultSheet, LabelSheet, Sheet

MARKS_FILE, CORRECTED_FILE = "marks.csv", "corrected-points.csv"


def sheet_of(folder: str, record: RunRecord, chosen: str | None = None) -> Sheet | None:
    """Return the `chosen` file, or else the one that the run took, or else one in its folder.

    A run with `--no-quotes` has nothing to hear, and a note may quote what was said.
    """
    settings = record.settings
    if record.command == "score" and settings.get("quotes", True):
        kind: type[Sheet] = FaultSheet
        taken, own = settings.get("marks"), MARKS_FILE
    elif record.command.startswith("eot "):
        kind, own = LabelSheet, CORRECTED_FILE
        taken = settings.get("points") or storage.join(folder, DERIVED_FILE)
    else:
        return None
    seed = storage.absolute(taken) if taken else ""
    usual = seed if storage.suffix(seed) == ".csv" else storage.join(folder, own)
    return kind(storage.absolute(chosen) if chosen else usual, seed)
