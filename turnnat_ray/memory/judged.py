"""What `turnnat_ray.judge` returns."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.errors import InputError
from turnnat_ray.io.tables import Row
from turnnat_ray.report.charts.timeline import Moment, timeline_chart
from turnnat_ray.report.formats import format_count, format_value
from turnnat_ray.report.score_views import worth_showing
from turnnat_ray.report.scored_clip import scored_clip
from turnnat_ray.report.terminal.drawing import as_plain_text
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.rows import DETAIL_TABLES, DIALOGUE_TABLE, SEGMENT
from turnnat_ray.scoring.tables import TableLayout, segment_table
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.findings import clock

SHOWN_MOMENTS = 10


class Judged:
    """One conversation's results, with the columns of the files that `turnnat score` writes."""

    def __init__(self, recording: Recording, rows: Row, layout: TableLayout) -> None:
        """`rows` is its `ITEM`. The audio is not kept."""
        self.rows, self._clip = rows, scored_clip(recording, 0, rows, with_audio=False)
        segments = pa.Table.from_pylist(rows["segments"], SEGMENT)
        (scores,) = segment_table([recording], segments, layout).to_pylist()
        self.scores: Mapping[str, Any] = scores
        """Its row of `segment_scores`. What is withheld is None, and `unscored_reason` says why."""
        self.dialogue_stats: Mapping[str, Any] = rows[DIALOGUE_TABLE][0]
        """Its row of `dialogue_stats`."""

    def table(self, name: str) -> pa.Table:
        """Return any of its tables, such as `units` or `frame_scores`."""
        if name not in DETAIL_TABLES:
            raise InputError(f"there is no table {name!r}; there are: {', '.join(DETAIL_TABLES)}")
        return pa.Table.from_pylist(self.rows[name], DETAIL_TABLES[name])

    @property
    def events(self) -> pa.Table:
        """Its gaps, pauses, overlaps and backchannels."""
        return self.table("events")

    @property
    def turns(self) -> pa.Table:
        """Its replies, with their latencies."""
        return self.table("turns")

    @property
    def faults(self) -> pa.Table:
        """Those of its voice agent, if it has one."""
        return self.table("faults")

    @property
    def speaker_scores(self) -> pa.Table:
        """A row for each of the two."""
        return self.table("speaker_scores")

    def _lines(self) -> list[str]:
        scores, n_faults = self.scores, self._clip.n_faults
        measures = worth_showing(shown_in("recordings"), [scores])
        figures = (f"{one.name} {format_value(one, scores[one.name])}" for one in measures)
        counts = [format_count(len(self.rows["turns"]), "turn")]
        if n_faults is not None:
            counts.append(format_count(n_faults, "fault"))
        elif scores["num_findings"] is not None:
            counts.append(format_count(scores["num_findings"], "finding"))
        notes = (scores[n] for n in ("unscored_reason", "breakdown", "withheld", "warnings"))
        return [
            f"{scores['segment_id']}: {clock(scores['duration_s'])}, {', '.join(counts)}",
            ", ".join(figures),
            *filter(None, notes),
        ]

    def __repr__(self) -> str:
        worst = [f"worst: {finding.finding}" for finding in self._clip.findings[:1]]
        first, *others = self._lines()
        return as_plain_text([first, *(f"  {line}" for line in (*others, *worst))])

    def _repr_html_(self) -> str:
        clip, timeline = self._clip, self._clip.timeline
        lanes = [
            (name, (np.reshape(frames, (-1, 2)) / FRAME_HZ).tolist())
            for name, frames in zip(clip.speakers, timeline.speech_frames, strict=True)
        ]
        moments = [
            Moment((one.start_time, one.end_time), one.finding)
            for one in clip.findings[:SHOWN_MOMENTS]
        ]
        chart = timeline_chart(lanes, moments, timeline.end_s, timeline.judged_from_s)
        lines = "<br>".join(map(escape, self._lines()))
        listed = "".join(f"<li>{escape(one.text)}</li>" for one in moments)
        return f"<div><p>{lines}</p>{chart.svg}<ol>{listed}</ol></div>"
