"""Scores that were logged elsewhere, as detectors."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from turnnat_ray.arrays import Doubles
from turnnat_ray.corpus.rows import InputRow, read_rows, require_columns
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.detectors.base import DetectorSpec
from turnnat_ray.eot.points import COLUMNS, REVIEW_COLUMNS, KnownIds
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.vad.settings import VadSettings

REQUIRED = ("id", "time_s")
# So that a run's predictions.csv, or one table of points and scores, can be given as it is.
NO_DETECTORS = {
    "",
    *COLUMNS,
    "silence_start_s",
    "silence_end_s",
    "rule_label",
    "reason",
    *REVIEW_COLUMNS,
}
NO_SCORES = {"", "na", "n/a", "nan", "none", "null"}
# The log's VAD was another than ours.
REACH_US = 200_000
ROUNDING_US = 1000


@dataclass
class LoggedSpec(DetectorSpec):
    """One column of `--scores`. It is looked up, and never loaded."""

    rows: dict[str, Doubles] = field(default_factory=dict)
    """By recording, as [2, n]: rising times in microseconds, and scores."""
    sha256: str = ""

    limits = (
        "A logged score stands for a point within 0.2 s of it, so it may have heard that much "
        "more. What it heard is not checked.",
    )

    def why_it_lacks_points(self) -> str:
        return "nothing was logged within 0.2 s of them"

    def about(self) -> dict[str, Any]:
        return {"scores_sha256": self.sha256}

    def scores_at(
        self, recording_id: str, times_us: Sequence[int], points_us: Sequence[int]
    ) -> list[float]:
        """Return the last score logged by each time; NaN if none is near.

        Only a decision point may take the next one instead, lest a policy act on it too early.
        """
        logged_us, scores = self.rows.get(recording_id, np.zeros((2, 0)))
        logged_us, scores = np.r_[-np.inf, logged_us, np.inf], np.r_[np.nan, scores, np.nan]
        wanted_us = np.array(times_us, np.int64)
        found = np.searchsorted(logged_us, wanted_us + ROUNDING_US) - 1
        found += (wanted_us - logged_us[found] >= REACH_US) & np.isin(wanted_us, points_us)
        is_near = np.abs(logged_us[found] - wanted_us) < REACH_US + ROUNDING_US
        return np.where(is_near, scores[found], np.nan).tolist()


def _scores_in(row: InputRow) -> Iterator[tuple[str, float]]:
    for key, cell in row.cells.items():
        if key not in NO_DETECTORS and cell.lower() not in NO_SCORES:
            try:
                if not 0 <= (score := row.number_in(key)) <= 1:
                    raise row.error(f"{key} must be a score from 0 to 1, not {cell!r}")
            except InputError as error:
                raise InputError(f"{error}; each column but id and time_s is a detector") from None
            yield key, score


def _in_order(pairs: Sequence[float], whose: str) -> Doubles:
    rows = np.unique(np.array(pairs).reshape(-1, 2), axis=0).T
    if len(repeats := np.flatnonzero(np.diff(rows[0]) == 0)):
        raise InputError(f"{whose} has different scores at {rows[0, repeats[0]] / US_PER_S} s")
    return rows


def logged_detectors(path: str, ids: Collection[str]) -> list[LoggedSpec]:
    """Return a detector for each column. A log may well hold other recordings too."""
    known, other_id = KnownIds(ids), None
    names: dict[str, str] = {}
    found: dict[str, dict[str, array[float]]] = defaultdict(lambda: defaultdict(lambda: array("d")))
    for row in read_rows(path, *REQUIRED):
        require_columns(row, REQUIRED)
        names = {**row.table.spellings, **names}
        if (recording_id := known.find(row.first("id"))) is None:
            other_id = row.first("id")
            continue
        time_us = round(row.number_in("time_s") * US_PER_S)
        for key, score in _scores_in(row):
            found[key][recording_id].extend((time_us, score))
    if not found:
        hint = "" if other_id is None else f"; it has other ids, such as {other_id!r}"
        raise InputError(f"{path} has no score for the chosen recordings{hint}")
    sha256 = storage.sha256(path)
    return [
        LoggedSpec(
            name,
            ModelSettings(),
            VadSettings(),
            rows={
                one: _in_order(pairs, f"in {path}, {name} of {one}")
                for one, pairs in found[key].items()
            },
            sha256=sha256,
        )
        for key, name in names.items()
        if key not in NO_DETECTORS
    ]
