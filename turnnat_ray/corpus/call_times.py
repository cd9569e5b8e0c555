"""When each call took place: by its `started_at` cell, else by its log, else by its file."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.audio.files import File
from turnnat_ray.corpus.formats.services import at, calls_in
from turnnat_ray.corpus.logs.finding import log_file, own_documents, read_log
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.window import EPOCH_FROM_S, TimeWindow, epoch_s
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.io.text import parse_json

TIMES_TABLE = "call_times"
TIME_COLUMN = "started_at"
FROM_COLUMN, FROM_LOG, FROM_FILE = "column", "log", "file"
LOGGED_TIME = pa.schema({"started_s": pa.float64()})
_KEYS = (("startedAt",), ("start_timestamp",), ("metadata", "startTimeUnixSecs"))
"""Where Vapi, Retell and ElevenLabs Agents state a call's start."""


def _stated_start_s(file: File) -> float | None:
    is_json = storage.suffix(file.path) == ".json" and not file.member and file.exists()
    with suppress(InputError, ValueError):
        if is_json and isinstance(document := parse_json(file.read_text(), str(file)), dict):
            calls = [*calls_in(document), at(document, "message", "call"), at(document, "data")]
            stated = (at(call, *key) for call in calls for key in _KEYS)
            return epoch_s(str(next(filter(None, stated), "")))
    return None


def logged_time(recording: Recording) -> Row:
    """Return a recording's `LOGGED_TIME`. What is wrong with its log is for scoring to report."""
    with suppress(InputError):
        log = log_file(recording)
        for file in [*filter(None, [log]), *own_documents(recording)]:
            if started_s := _stated_start_s(file):
                return {"started_s": started_s}
        if log and (started_s := read_log(log).origin_s) > EPOCH_FROM_S:
            return {"started_s": started_s}
    return {"started_s": None}


def time_cell(recording: Recording) -> str:
    """Return a recording's `started_at` cell, which may be blank."""
    return recording.columns.get(TIME_COLUMN) or recording.columns.get("startedAt") or ""


def _cell_time_s(cell: str) -> float:
    try:
        return epoch_s(cell) if cell else math.nan
    except ValueError:
        return math.nan


def call_times(recordings: Sequence[Recording], logged_s: Doubles, recorded_s: Doubles) -> pa.Table:
    """Return the table `call_times`, given the times of the logs and of the files, or NaN.

    A cell that cannot be read leaves its call without a time.
    """
    cells = [*map(time_cell, recordings)]
    choices = [np.array([*map(bool, cells)], bool), ~np.isnan(logged_s)]
    times_s = np.select(choices, [np.array([*map(_cell_time_s, cells)]), logged_s], recorded_s)
    times_ms = pa.array(np.floor(1000 * times_s), from_pandas=True).cast(pa.int64())
    return pa.table(
        {
            "segment_id": pa.array([one.id for one in recordings], pa.string()),
            TIME_COLUMN: times_ms.cast(pa.timestamp("ms", "UTC")),
            "source": pa.array([FROM_COLUMN, FROM_LOG, FROM_FILE]).take(
                np.select(choices, [0, 1], 2)
            ),
        }
    )


def started_s(times: pa.Table) -> Doubles:
    """Return the times of a table of `call_times` in seconds since the epoch, or NaN."""
    found: Doubles = times[TIME_COLUMN].cast(pa.int64()).to_numpy() / 1000
    return found


def in_window(times: pa.Table, window: TimeWindow, has_lost_calls: bool = True) -> Bools:
    """Tell which calls are in a window. One whose file is missing has no time, but must count."""
    is_unknown = np.isnan(times_s := started_s(times))
    for row in times.filter(is_unknown).to_pylist():
        if row["source"] == FROM_COLUMN:
            raise InputError(
                f"the {TIME_COLUMN} of {row['segment_id']!r} is not a time like 2026-03-31T14:00Z, "
                "or Unix seconds or milliseconds"
            )
    is_inside = (times_s >= window.since_s) & (times_s < window.until_s)
    return is_inside | (is_unknown & has_lost_calls)
