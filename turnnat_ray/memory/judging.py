"""`turnnat_ray.judge`: one conversation, judged by the very worker that `score` runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property, lru_cache
from html import escape
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.corpus.manifest import with_log
from turnnat_ray.corpus.marks import read_marks, with_marks
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import CHANNEL_NAMES
from turnnat_ray.engine.devices import local_device
from turnnat_ray.errors import InputError
from turnnat_ray.figures import Figures, FigureValues, Limit
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row, unnested
from turnnat_ray.libraries import one_numpy_thread
from turnnat_ray.measure import clock, format_count, format_value
from turnnat_ray.memory.inputs import HeldSettings, recording_of
from turnnat_ray.models.info import ModelInfo
from turnnat_ray.models.loading import backend_named, describe_model
from turnnat_ray.models.settings import ModelSettings
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber
from turnnat_ray.report.charts import Mark, timeline_chart
from turnnat_ray.report.pages.marks import left_over_marks, marks_answer
from turnnat_ray.report.pages.scored import worth_showing
from turnnat_ray.report.shown import scored_clip
from turnnat_ray.report.terminal import as_plain_text
from turnnat_ray.scoring.measures.catalog import FIGURES, TIMING_SCORE, shown_in
from turnnat_ray.scoring.measures.faults import ALL_KINDS, BY_KIND
from turnnat_ray.scoring.measures.kinds import Quantile
from turnnat_ray.scoring.measures.latency import GAPS
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN, SPOILT_TURN_SHARE
from turnnat_ray.scoring.moments import FAULT_NAMES, TIMING_FINDINGS
from turnnat_ray.scoring.rows import DETAIL_TABLES, DIALOGUE_TABLE, ITEM, SEGMENT
from turnnat_ray.scoring.settings import JudgingSettings, MarkSettings
from turnnat_ray.scoring.tables import TableLayout, segment_table, shown_labels
from turnnat_ray.scoring.worker import make_worker, require_audio, rules_of
from turnnat_ray.summary.comparison import Comparison
from turnnat_ray.summary.groups import Groups
from turnnat_ray.summary.marks import MarksUsed
from turnnat_ray.summary.tally import Summands
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.floor.chances import CUT_OFF, NO_ANSWER, SLOW_REPLY

SHOWN_MOMENTS = 10
_GAPS = {one.name for one in FIGURES if isinstance(one, Quantile) and one.sample is GAPS}
_KINDS_BEHIND: Mapping[str, Collection[str]] = {
    **{one.name: [kind.name] for kind, own in BY_KIND.items() for one in own},
    **{one.name: FAULT_NAMES for one in (*ALL_KINDS, COST_PER_TURN)},
    SPOILT_TURN_SHARE.name: [kind.name for kind in BY_KIND if kind.spoils_turn],
    **dict.fromkeys(("slow_reply_share", "num_long_waits"), (SLOW_REPLY.name,)),
    "unanswered_share": [NO_ANSWER.name],
    **dict.fromkeys(("overlap_rate", "interruption_rate"), (CUT_OFF.name, "overlap")),
    **dict.fromkeys(("findings_per_min", TIMING_SCORE.name), TIMING_FINDINGS),
}
"""By figure, the kinds of moment that a failed limit on it lists."""


def _parsed(limit: str) -> Limit:
    try:
        return Limit.parse(limit)
    except ValueError as error:
        raise InputError(str(error)) from None


def summed(groups: Groups, results: Sequence["Judged"]) -> Groups:
    """Add results to the groups that were planned for them, and return those."""
    needed = pa.schema([ITEM.field("segments"), ITEM.field("speaker_scores")])
    items = pa.Table.from_pylist([one.rows for one in results], needed)
    groups.add(np.arange(len(results)), Summands(*map(unnested, items.columns)))
    return groups


class Judged:
    """One conversation's results, with the columns of the files that `turnnat score` writes."""

    def __init__(self, recording: Recording, rows: Row, layout: TableLayout) -> None:
        """`rows` is its `ITEM`. The audio is not kept."""
        self.rows, self._clip = rows, scored_clip(shown_labels(recording, None) | rows)
        segments = pa.Table.from_pylist(rows["segments"], SEGMENT)
        (scores,) = segment_table([recording], segments, layout).to_pylist()
        self.scores: Mapping[str, Any] = scores
        """Its row of `segment_scores`. What is withheld is None, and `unscored_reason` says why."""
        self.dialogue_stats: Mapping[str, Any] = rows[DIALOGUE_TABLE][0]
        """Its row of `dialogue_stats`."""
        self._about_marks: list[str] = []
        if own := recording.reading.marks:
            used = MarksUsed.of({recording.id: own}, [(recording, rows["marks"])])
            self._about_marks = [*marks_answer(used), *left_over_marks(used)]

    @cached_property
    def _figures(self) -> Figures:
        alone = Groups.of_labels([""], [""], None, False, None)
        (own,) = Comparison(summed(alone, [self])).figures()
        return Figures(own.rows(own, is_whole_run=True))

    @property
    def figures(self) -> FigureValues:
        """Every figure, by the name that `--fail-if` takes."""
        return self._figures.values()

    def __getitem__(self, name: str) -> int | float | None:
        """Return a figure, such as `agent.gap_p90_s`. One that could not be measured is None."""
        if len(names := self._figures.spelt_like(name)) != 1:
            nearest = ", ".join(self._figures.nearest(name)) or "none"
            raise KeyError(f"this call has no figure {name}; the nearest are {nearest}")
        return self._figures.by_name[names[0]].value

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and len(self._figures.spelt_like(name)) == 1

    def _moments_behind(self, limit: Limit) -> list[str]:
        """Describe the replies, faults or findings that a figure is made of, in order of time."""
        if not (names := self._figures.spelt_like(limit.figure)):
            return []
        figure = self._figures.by_name[names[0]]
        channels = {
            row["channel"]
            for row in self.rows["speaker_scores"]
            if figure.speaker in ("", row["speaker"], row["role"], CHANNEL_NAMES[row["channel"]])
        }
        if figure.measure in _GAPS:
            return [
                f"{clock(row['prompt_end_s'])} {row['speaker']} replied after {wait_s:.1f} s"
                for row in self.rows["turns"]
                if row["channel"] in channels and (wait_s := row["latency_s"]) is not None
                if wait_s >= 0 and limit.is_crossed_by(wait_s)
            ]
        return [
            one.text + (f" ({one.fault_id})" if one.kind in FAULT_NAMES else "")
            for one in sorted(self._clip.moments, key=attrgetter("start_s"))
            if one.channel in channels and one.kind in _KINDS_BEHIND.get(figure.measure, ())
        ]

    def check(self, *limits: str) -> None:
        """Raise an `AssertionError` if any limit holds or cannot be judged, as `--fail-if` fails.

        The error lists the moments behind each such limit.

        >>> judged = judge([(0, 3), (9, 12)], [(5.5, 8.5)], speakers="caller,agent")
        >>> judged.check("agent.num_cut_off>0", "agent.gap_p90_s>2")
        Traceback (most recent call last):
        AssertionError: recording fails agent.gap_p90_s>2: it is 2.5, from 1 recording
          0:03 agent replied after 2.5 s
        """
        __tracebackhide__ = True  # pytest then points at the caller's line.
        if not limits:
            raise InputError("check takes one limit or more, such as 'agent.num_cut_off>0'")
        lines = []
        for text, limit in zip(limits, map(_parsed, limits), strict=True):
            has_failed, why = limit.verdict(self._figures)
            if has_failed:
                lines.append(f"{self.scores['segment_id']} fails {text}: {why}")
                lines += [f"  {one}" for one in self._moments_behind(limit)]
        if lines:
            raise AssertionError("\n".join([*lines, *self._notes()]))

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

    def _notes(self) -> list[str]:
        columns = "unscored_reason", "breakdown", "withheld", "warnings"
        return [*filter(None, map(self.scores.get, columns)), *self._about_marks]

    def _lines(self) -> list[str]:
        scores, n_faults = self.scores, self._clip.n_faults
        measures = worth_showing(shown_in("recordings"), [scores])
        figures = (f"{one.name} {format_value(one, scores[one.name])}" for one in measures)
        counts = [format_count(len(self.rows["turns"]), "turn")]
        if n_faults is not None:
            counts.append(format_count(n_faults, "fault"))
        elif scores["num_findings"] is not None:
            counts.append(format_count(scores["num_findings"], "finding"))
        return [
            f"{scores['segment_id']}: {clock(scores['duration_s'])}, {', '.join(counts)}",
            ", ".join(figures),
            *self._notes(),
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


class JudgeOptions(HeldSettings, MarkSettings, JudgingSettings):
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
    if settings.marks:
        recording = with_marks(recording, read_marks(storage.absolute(settings.marks)))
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
