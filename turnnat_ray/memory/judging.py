"""`turnnat_ray.judge`: one conversation, judged by the very worker that `score` runs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from html import escape
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.corpus.manifest import with_log
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import local_device
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.libraries import one_numpy_thread
from turnnat_ray.measure import clock, format_count, format_value
from turnnat_ray.memory.inputs import HeldSettings, recording_of
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import backend_named, describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.report.charts import Mark, timeline_chart
from turnnat_ray.report.pages.scored import worth_showing
from turnnat_ray.report.picking import scored_clip
from turnnat_ray.report.terminal import as_plain_text
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.rows import DETAIL_TABLES, DIALOGUE_TABLE, SEGMENT
from turnnat_ray.scoring.settings import JudgingSettings
from turnnat_ray.scoring.tables import TableLayout, segment_table
from turnnat_ray.scoring.worker import make_worker, require_audio, rules_of
from turnnat_ray.timing.activity import FRAME_HZ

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
    def floor(self) -> pa.Table:
        """Its chances, each with its outcome and the reason."""
        return self.table("floor")

    @property
    def turns(self) -> pa.Table:
        """Its replies, with their latencies."""
        return self.table("turns")

    @property
    def faults(self) -> pa.Table:
        """The faults of its voice agent, if it has one."""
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
        worst = [f"worst: {one.text}" for one in self._clip.worst_moments[:1]]
        first, *others = self._lines()
        return as_plain_text([first, *(f"  {line}" for line in (*others, *worst))])

    def _repr_html_(self) -> str:
        clip, timeline = self._clip, self._clip.timeline
        lanes = [
            (name, (np.reshape(frames, (-1, 2)) / FRAME_HZ).tolist())
            for name, frames in zip(clip.speakers, timeline.speech_frames, strict=True)
        ]
        moments = [
            Mark((one.start_s, one.end_s), one.text) for one in clip.worst_moments[:SHOWN_MOMENTS]
        ]
        chart = timeline_chart(lanes, moments, timeline.end_s, timeline.judged_from_s)
        lines = "<br>".join(map(escape, self._lines()))
        listed = "".join(f"<li>{escape(one.text)}</li>" for one in moments)
        return f"<div><p>{lines}</p>{chart.svg}<ol>{listed}</ol></div>"


@contextmanager
def as_guest_of_torch() -> Iterator[None]:
    """Leave the caller's random numbers as they were, and keep its autocast off our models."""
    import torch

    with (
        torch.random.fork_rng(devices=()),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.device("cpu"),
    ):
        yield


class JudgeOptions(HeldSettings, JudgingSettings):
    """What `judge` takes as keywords."""


@lru_cache(maxsize=1)
def _model(settings: ModelSettings, *_stamps: object) -> ModelInfo:
    return describe_model(settings)


@lru_cache(maxsize=1)
def _transcriber(settings: WhisperSettings) -> Transcriber:
    return Transcriber.of(settings)


def judge(
    audio: Any, second_audio: Any = None, *, sample_rate: float | None = None, **options: Any
) -> Judged:
    """Judge one conversation as `turnnat score` does, in this process and with no file written.

    `audio` is an array or a tensor of [2, samples] or [samples, 2], two mono ones, a path, two
    paths, or a list of (start_s, end_s[, text]) for each speaker. Arrays need their `sample_rate`.
    `options` are those of `JudgeOptions`, such as `speakers`, `score_from` and `checkpoint`.

    >>> judged = judge([(0, 3), (9, 12)], [(5.5, 8.5)], speakers="caller,agent")
    >>> judged.faults["sentence"].to_pylist()
    ['0:03 agent replied after 2.5 s']
    """
    settings = JudgeOptions(**options)
    recording = with_log(recording_of(audio, second_audio, sample_rate, settings), settings.log)
    may_need_torch = settings.whisper or backend_named(settings) != "timing"
    with one_numpy_thread(), as_guest_of_torch() if may_need_torch else nullcontext():
        # A training loop may write its checkpoint anew under the same name.
        weights = filter(None, (settings.checkpoint, settings.vap_ckpt))
        model = _model(ModelSettings.part_of(settings), *map(storage.stamp, weights))
        require_audio(model, [recording])
        transcriber = _transcriber(settings.whisper) if settings.whisper else None
        device = local_device(settings) if model.sample_rate or transcriber else None
        worker = make_worker(settings, model, rules_of(settings), transcriber, device, None, map)
        worker.setup()
        (row,) = worker.process_all([recording])
    if isinstance(row, str):
        raise InputError(row)
    return Judged(recording, row, TableLayout(settings, single=True))
