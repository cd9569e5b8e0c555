"""Decision points, and reading them from a file."""

from collections.abc import Collection
from typing import NamedTuple
from unicodedata import normalize

from turnnat_ray.corpus.rows import InputRow, read_rows, require_columns
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.errors import InputError

COLUMNS = ("id", "time_s", "label")
REVIEW_COLUMNS = ("checked", "note")
"""What a report adds to a file of points whose labels are corrected in it."""
EOT, HOLD, UNCLEAR = "eot", "hold", "unclear"
# The SDK asks its model after this much silence.
SCORE_POINT_US = 200_000
SCAN_STEP_US = 100_000
LONGEST_TIMEOUT_US = 3_500_000
LONGEST_HOLD_US = 5_000_000
MIN_TIME_S, MAX_TIME_S = 0.001, 1e9


class Point(NamedTuple):
    """A time at which a detector is asked whether the turn has ended, with the right answer."""

    time_us: int
    label: str
    silence_start_us: int | None = None
    """The start of the user's silence that the point lies in, if any."""
    silence_end_us: int | None = None
    rule_label: str | None = None
    reason: str | None = None
    """Why the rule's label is unclear."""
    turn_us: int | None = None
    """How long the user had held the turn when the silence began, pauses included."""

    def silence_us(self, time_us: int) -> int | None:
        """Return how long the silence has lasted at a time; None if that is outside it."""
        start, end = self.silence_start_us, self.silence_end_us
        if start is None or end is None or not start <= time_us <= end:
            return None
        return time_us - start

    def scored_times_us(self, scan: bool, with_end: bool = True) -> list[int]:
        """Return its own time, those that policies need and its silence's end, in order."""
        times, start, end = {self.time_us}, self.silence_start_us, self.silence_end_us
        if start is not None and end is not None:
            times |= {start + SCORE_POINT_US, *([end] if with_end else [])}
            if scan:
                # After the longest timeout, no score can change what a policy does.
                times |= {*range(start, min(end, start + LONGEST_TIMEOUT_US + 1), SCAN_STEP_US)}
        return sorted(times)


def _time_us(row: InputRow, name: str) -> int:
    time_s = row.number_in(name)
    if not MIN_TIME_S <= time_s <= MAX_TIME_S:
        raise row.error(f"{name} must be a time after the recording's start, not {time_s}")
    return round(time_s * US_PER_S)


def _point(row: InputRow, label: str) -> Point:
    time_us = _time_us(row, "time_s")
    if row.first("silence_start_s", "silence_end_s"):
        start, end = _time_us(row, "silence_start_s"), _time_us(row, "silence_end_s")
        # Someone who moves a derived point need not move its silence too.
        if start <= time_us <= end and end - start >= SCORE_POINT_US:
            return Point(time_us, label, start, end)
    return Point(time_us, label)


class KnownIds:
    """Finds a manifest's ids. Those from macOS's file names are decomposed, and typed ones not."""

    def __init__(self, ids: Collection[str]) -> None:
        self._ids = ids
        self._by_composed = {normalize("NFC", one): one for one in ids}

    def find(self, typed: str) -> str | None:
        return typed if typed in self._ids else self._by_composed.get(normalize("NFC", typed))


def read_points(path: str, ids: Collection[str], skip_others: bool) -> dict[str, list[Point]]:
    """Return each recording's points in order of time, without those labelled unclear."""
    points: dict[str, list[Point]] = {}
    row_numbers: dict[tuple[str, int], int] = {}
    known = KnownIds(ids)
    for row in read_rows(path, *COLUMNS):
        require_columns(row, COLUMNS)
        label, recording_id = row.first("label").lower(), known.find(row.first("id"))
        if label not in (EOT, HOLD, UNCLEAR):
            raise row.error(f"label must be eot, hold or unclear, not {row.first('label')!r}")
        if recording_id is None and not skip_others:
            raise row.error(f"the manifest has no recording with the id {row.first('id')!r}")
        if label == UNCLEAR or recording_id is None:
            continue
        point = _point(row, label)
        earlier = row_numbers.setdefault((recording_id, point.time_us), row.number)
        if earlier != row.number:
            raise row.error(f"row {earlier} already has this id and time")
        points.setdefault(recording_id, []).append(point)
    if not points:
        raise InputError(f"{path} has no eot or hold point for the chosen recordings")
    return {key: sorted(own, key=lambda point: point.time_us) for key, own in points.items()}
