"""A scoring run's findings as TextGrids, which Praat opens and ELAN imports."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import pyarrow.compute as pc
from praatio.utilities.constants import INTERVAL_TIER, Interval
from praatio.utilities.textgrid_io import getTextgridAsStr

from turnnat_ray.io import storage
from turnnat_ray.io.storage import clashing, file_id
from turnnat_ray.io.tables import Row, read_batches
from turnnat_ray.report.exports import TEXTGRID_FOLDER, Exports


def _rows(folder: str, name: str, *columns: str) -> Iterator[Row]:
    for table in read_batches(folder, name, ["segment_id", *columns]):
        wanted = table.filter(pc.field("finding").is_valid()) if "finding" in columns else table
        yield from wanted.to_pylist()


class _ByRecording:
    """Hands out a table's rows, for recordings that are asked for in the table's order."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._groups = ((key, list(own)) for key, own in groupby(rows, itemgetter("segment_id")))
        self._upcoming = next(self._groups, None)

    def take(self, segment_id: str) -> list[Row]:
        if not self._upcoming or self._upcoming[0] != segment_id:
            return []
        rows, self._upcoming = self._upcoming[1], next(self._groups, None)
        return rows


def _tier(name: str, rows: Iterable[Row], text_column: str, duration_s: float) -> Row:
    intervals: list[Interval] = []
    for row in rows:
        # A tier's intervals cannot overlap.
        start_s = max(row["start_time"], intervals[-1].end if intervals else 0)
        if start_s < (end_s := min(row["end_time"], duration_s)):
            intervals.append(Interval(start_s, end_s, row[text_column]))
    return {
        "class": INTERVAL_TIER,
        "name": name,
        "xmin": 0,
        "xmax": duration_s,
        "entries": intervals,
    }


def export_textgrids(folder: str) -> Exports:
    """Write a file per recording, with a tier per speaker and one of any faults."""
    events = _ByRecording(_rows(folder, "events", "channel", "start_time", "end_time", "finding"))
    has_faults = storage.exists(storage.join(folder, "faults.parquet"))
    faults = _ByRecording(
        _rows(folder, "faults", "start_time", "end_time", "sentence") if has_faults else ()
    )
    speakers = _rows(folder, "speaker_scores", "speaker")
    exports = Exports(folder, TEXTGRID_FOLDER)
    clashes = clashing(row["segment_id"] for row in _rows(folder, "segment_scores"))
    for segment in _rows(folder, "segment_scores", "duration_s"):
        findings, duration_s, tiers = events.take(segment["segment_id"]), segment["duration_s"], []
        for channel in (0, 1):
            own = (finding for finding in findings if finding["channel"] == channel)
            tiers.append(_tier(f"{next(speakers)['speaker']} findings", own, "finding", duration_s))
        if own_faults := faults.take(segment["segment_id"]):
            tiers.append(_tier("faults", own_faults, "sentence", duration_s))
        text = getTextgridAsStr(
            {"xmin": 0, "xmax": duration_s, "tiers": tiers}, "long_textgrid", True
        )
        name = f"{storage.safe_name(file_id(segment['segment_id'], clashes))}.TextGrid"
        exports.write(name, text.encode())
    exports.finish()
    return exports
