"""A detector's worst cut-offs and longest waits under its recommended policy."""

from collections.abc import Iterator

import pyarrow as pa

from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.points import Point
from turnnat_ray.eot.policy import Rule, ScoredSilence
from turnnat_ray.io.tables import Row

CUT_OFF, LONG_WAIT = "cut-off", "long wait"
MAX_LISTED = 100
"""Of each kind, per detector."""
MISTAKES = pa.schema(
    {"detector": pa.string(), "kind": pa.string(), "rank": pa.int64(), "id": pa.string()}
    | dict.fromkeys(("time_s", "p_eot", "acted_after_s", "silence_start_s"), pa.float64())
    | dict.fromkeys(("silence_end_s", "turn_s"), pa.float64())
)


def _worst(rows: list[Row], kind: str) -> list[Row]:
    """The worst cut-off came soonest and at the highest score, and the worst wait the reverse."""
    sign = 1 if kind == CUT_OFF else -1
    rows = sorted(rows, key=lambda row: (sign * row["acted_after_s"], -sign * row["p_eot"]))
    return rows[:MAX_LISTED]


class Mistakes:
    """Keeps the worst so far."""

    def __init__(self, detector: str, rule: Rule) -> None:
        self._detector, self._rule = detector, rule
        self._rows: dict[str, list[Row]] = {CUT_OFF: [], LONG_WAIT: []}

    def add(self, recording_id: str, point: Point, silence: ScoredSilence) -> None:
        acted_us, start_us = self._rule.acts_after_us(silence), point.silence_start_us or 0
        if silence.is_eot:
            kind, is_mistake = LONG_WAIT, acted_us > (self._rule.delay_us or 0)
        else:
            kind, is_mistake = CUT_OFF, silence.length_us > acted_us
        if is_mistake:
            asked = zip(silence.asked_us, silence.scores, strict=True)
            row = {
                "id": recording_id,
                "time_s": point.time_us / US_PER_S,
                "p_eot": max((s for at_us, s in asked if at_us <= acted_us), default=0.0),
                "acted_after_s": acted_us / US_PER_S,
                "silence_start_s": start_us / US_PER_S,
                "silence_end_s": (start_us + silence.length_us) / US_PER_S,
                "turn_s": point.turn_us and point.turn_us / US_PER_S,
            }
            self._rows[kind].append(row)
            if len(self._rows[kind]) >= 2 * MAX_LISTED:
                self._rows[kind] = _worst(self._rows[kind], kind)

    def rows(self) -> Iterator[Row]:
        """Yield rows of `MISTAKES`."""
        for kind, own in self._rows.items():
            for rank, row in enumerate(_worst(own, kind), 1):
                yield {"detector": self._detector, "kind": kind, "rank": rank} | row
