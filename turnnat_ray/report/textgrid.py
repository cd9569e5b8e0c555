"""A scoring run's findings as TextGrids, which Praat opens and ELAN imports."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import pyarrow.compute as pc
from praatio.utilities.constants import INTERVAL_TIER, Interval
from praatio.utilities.textgrid_io import getTextgridAsStr

from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, read_batches

FOLDER = "textgrid"


def _rows(folder: str, name: str, *columns: str) -> Iterator[Row]:
    for table in read_batches(folder, name, ["segment_id", *columns]):
        wanted = table.filter(pc.field("finding").is_valid()) if "finding" in columns else table
        yield from wanted.to_pylist()


def _tier(speaker: Row, findings: Sequence[Row], duration_s: float) -> Row:
    intervals: list[Interval] = []
    for finding in findings:
        # A tier's intervals cannot overlap.
        start_s = max(finding["start_time"], intervals[-1].end if intervals else 0)
        end_s = min(finding["end_time"], duration_s)
        if finding["channel"] == speaker["channel"] and start_s < end_s:
            intervals.append(Interval(start_s, end_s, finding["finding"]))
    name = f"{speaker['speaker']} findings"
    return {
        "class": INTERVAL_TIER,
        "name": name,
        "xmin": 0,
        "xmax": duration_s,
        "entries": intervals,
    }


def export_textgrids(folder: str) -> int:
    """Write a file per recording, with a tier per speaker, and return how many."""
    # The three tables list the recordings in the same order, so they are read side by side.
    events = _rows(folder, "events", "channel", "start_time", "end_time", "finding")
    by_recording = ((key, list(own)) for key, own in groupby(events, itemgetter("segment_id")))
    speakers = _rows(folder, "speaker_scores", "speaker", "channel")
    upcoming, n_written = next(by_recording, None), 0
    for segment in _rows(folder, "segment_scores", "duration_s"):
        findings: list[Row] = []
        if upcoming and upcoming[0] == segment["segment_id"]:
            findings, upcoming = upcoming[1], next(by_recording, None)
        duration_s = segment["duration_s"]
        tiers = [_tier(next(speakers), findings, duration_s) for _ in range(2)]
        text = getTextgridAsStr(
            {"xmin": 0, "xmax": duration_s, "tiers": tiers}, "long_textgrid", True
        )
        name = f"{storage.safe_name(segment['segment_id'])}.TextGrid"
        storage.write_bytes(storage.join(folder, FOLDER, name), text.encode())
        n_written += 1
    return n_written
