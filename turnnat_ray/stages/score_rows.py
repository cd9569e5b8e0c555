"""From one recording's activity and frame NLL to its rows in the result tables."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Bools, Floats
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Row
from turnnat_ray.errors import InputError
from turnnat_ray.scoring.dialog import ScoredUnit, score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.stages.options.score import OutputSettings, TimingSettings, two_names
from turnnat_ray.stages.score_highlights import TIMELINE, timeline_row
from turnnat_ray.stages.score_timing import (
    EVENTS,
    SPEAKER_ROWS,
    SPEAKER_SCORES,
    TIMING_COLUMNS,
    timing_rows,
)
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.timing.labels import HORIZON_FRAMES
from turnnat_ray.timing.norms import Norms
from turnnat_ray.timing.stretch import judged_stretch
from turnnat_ray.vad.speech import Speech

SPEAKERS_COLUMN, SCORE_FROM_COLUMN = "speakers", "score_from_s"
_TEXT, _FLOAT, _INT = pa.string(), pa.float64(), pa.int64()
SEGMENT = pa.schema(
    {
        "duration_s": _FLOAT,
        "all_frame_mean_nll": _FLOAT,
        "mean_nll": _FLOAT,
        "tail_nll": _FLOAT,
        "dialog_nll": _FLOAT,
        "nat_score": _FLOAT,
        "num_units": _INT,
        "tail_k": _INT,
        "num_nll_frames": _INT,
        "score_1_5": _FLOAT,
        **TIMING_COLUMNS,
        "unscored_reason": _TEXT,
        "warnings": _TEXT,
    }
)
DETAIL_TABLES = {
    "events": EVENTS,
    "speaker_scores": SPEAKER_SCORES,
    "units": pa.schema(
        {
            "segment_id": _TEXT,
            "unit_id": _INT,
            "unit_type": _TEXT,
            "start_time": _FLOAT,
            "end_time": _FLOAT,
            "num_frames": _INT,
            "unit_nll": _FLOAT,
            "speaker": _INT,
            "partner": _INT,
            "detail": _TEXT,
        }
    ),
    "frame_scores": pa.schema(
        {
            "segment_id": _TEXT,
            "frame_idx": _INT,
            "time": _FLOAT,
            "nll": _FLOAT,
            "scoring_valid": pa.bool_(),
        }
    ),
}
_ITEM_TABLES = DETAIL_TABLES | {
    "segments": SEGMENT,
    "speaker_scores": SPEAKER_ROWS,
    "timelines": TIMELINE,
}
ITEM = pa.schema([(name, pa.list_(pa.struct(table))) for name, table in _ITEM_TABLES.items()])
"""An item is one recording or a pair, so each column lists the rows of one table."""


def _unit_row(scored: ScoredUnit, settings: ScoreSettings) -> Row:
    unit, utterance = scored.unit, scored.unit.utterance
    row: Row = {
        "unit_type": unit.unit_type,
        "start_time": unit.start_s,
        "end_time": unit.end_s,
        "num_frames": scored.n_frames,
        "unit_nll": scored.nll,
    }
    if utterance is None:
        return row | {"detail": "{}"}
    detail: dict[str, Any] = {
        "utterance_start_s": utterance.start_s,
        "utterance_end_s": utterance.end_s,
        "utterance_duration_s": utterance.duration_s,
        "merged_from_vad_islands": utterance.n_runs,
        "internal_gap_s": utterance.internal_gap_s,
        "utterance_merge_gap_s": settings.utterance_merge_gap_s,
        "utterance_merge_other_max_ratio": settings.utterance_merge_other_max_ratio,
        "boundary": unit.unit_type.removeprefix("utterance_"),
    }
    return row | {
        "speaker": utterance.speaker,
        "partner": 1 - utterance.speaker,
        "detail": json.dumps(detail),
    }


@dataclass(frozen=True)
class RowMaker:
    settings: ScoreSettings
    output: OutputSettings
    timing: TimingSettings
    norms: Norms
    frame_hz: float

    def version(self) -> list[Any]:
        """Return the settings that shape the rows, for their fingerprints."""
        timing = self.timing.model_dump(exclude={"norms"})
        return [
            self.settings.model_dump(),
            self.output.model_dump(),
            timing,
            self.norms.model_dump(),
        ]

    def row_inputs(self, recording: Recording) -> list[Any]:
        """Return what else this recording's rows depend on, for their fingerprint."""
        return [recording.columns.get(name) for name in (SPEAKERS_COLUMN, SCORE_FROM_COLUMN)]

    def _names(self, recording: Recording, speech: Speech) -> tuple[str, ...]:
        """Return the given names, by channel. Where an annotation uses one, its word counts."""
        names = self._given_names(recording)
        crossed = zip(names, reversed(speech.speakers), strict=False)
        is_crossed = any(given.casefold() == own.casefold() for given, own in crossed)
        return names[::-1] if is_crossed else names

    def _given_names(self, recording: Recording) -> tuple[str, ...]:
        if not (cell := recording.columns.get(SPEAKERS_COLUMN)):
            return self.timing.speakers
        try:
            return two_names(tuple(name.strip() for name in cell.split(",")))
        except ValueError as error:
            raise InputError(f"{SPEAKERS_COLUMN}: {error}") from None

    def _score_from_s(self, recording: Recording) -> float:
        if not (cell := recording.columns.get(SCORE_FROM_COLUMN)):
            return self.timing.score_from
        try:
            return TimingSettings.model_validate({"score_from": cell.replace(",", ".")}).score_from
        except ValueError:
            raise InputError(f"{SCORE_FROM_COLUMN}: {cell!r} is not a time in seconds") from None

    def _judged_frames(self, n_frames: int, speech: Speech, from_s: float) -> Bools:
        """Mark the frames after the prompt whose future lies before any channel dies."""
        died_s = min(filter(None, speech.dead_from_s), default=math.inf)
        times_s = np.arange(n_frames) / self.frame_hz
        return (times_s >= from_s) & (times_s < died_s - HORIZON_FRAMES / FRAME_HZ)

    @property
    def _first_scored_frame(self) -> int:
        return math.ceil(self.settings.context_s * self.frame_hz)

    def _frame_rows(self, segment_id: str, nll: Floats) -> list[Row]:
        first_scored = self._first_scored_frame
        return [
            {
                "segment_id": segment_id,
                "frame_idx": index,
                "time": index / self.frame_hz,
                "nll": None if np.isnan(value) else value,
                "scoring_valid": bool(index >= first_scored and not np.isnan(value)),
            }
            for index, value in enumerate(nll.tolist())
        ]

    def _dialog_rows(
        self, segment_id: str, speech: Speech, nll: Floats, from_s: float
    ) -> tuple[Row, list[Row]]:
        """Return the segment's DialogNLL columns, and its units."""
        labelled, warnings = nll[~np.isnan(nll)], list(speech.warnings)
        segment: Row = {
            "duration_s": speech.duration_s,
            "num_nll_frames": len(labelled),
            "num_units": 0,
            "tail_k": 0,
        }
        units: list[Row] = []
        score = score_dialog(nll, self.frame_hz, speech.activity, speech.duration_s, self.settings)
        if not speech.activity.any():
            segment["unscored_reason"] = "no speech was found"
        elif score is None:
            skipped_s = max(self.settings.context_s, from_s)
            segment["unscored_reason"] = (
                f"too short: DialogNLL skips the first {skipped_s:g} s and the last 2 s"
            )
        else:
            segment |= {
                "all_frame_mean_nll": float(labelled.mean()),
                "mean_nll": score.mean_nll,
                "tail_nll": score.tail_nll,
                "dialog_nll": score.dialog_nll,
                "nat_score": -score.dialog_nll,
                "num_units": len(score.units),
                "tail_k": score.tail_k,
            }
            low, high = self.output.score_nll_low, self.output.score_nll_high
            if low is not None and high is not None:
                segment["score_1_5"] = np.interp(score.dialog_nll, [low, high], [5, 1])
            if score.units[0].unit.utterance is None:
                warnings.append("no utterance edge could be scored, so the score is a fallback")
            units = [
                {"segment_id": segment_id, "unit_id": number} | _unit_row(unit, self.settings)
                for number, unit in enumerate(score.units)
            ]
        return segment | {"warnings": "; ".join(warnings)}, units

    def rows(
        self, recording: Recording, speech: Speech, nll: Floats, speaker_nll: Floats
    ) -> dict[str, list[Row]]:
        """Return the recording's rows, by column of `ITEM`. `speaker_nll` is [2, frames]."""
        from_s = self._score_from_s(recording)
        nll = np.where(self._judged_frames(len(nll), speech, from_s), nll, np.float32("nan"))
        segment, units = self._dialog_rows(recording.id, speech, nll, from_s)

        stretch = judged_stretch(speech.activity, from_s, speech.dead_from_s)
        timing = timing_rows(recording.id, stretch, self._names(recording, speech), self.norms)
        if "timing_surprise" not in timing.segment:
            reason = timing.segment["breakdown"] or "too little talk"
            segment.setdefault("unscored_reason", f"no timing_surprise: {reason}")
        if units:
            scored = ~np.isnan(nll) & (np.arange(len(nll)) >= self._first_scored_frame)
            for speaker, own in zip(timing.speakers, speaker_nll, strict=True):
                speaker["nll"] = float(own[scored].mean())

        worst_s = timing.segment.get("worst_window_start_s", 0)
        timeline = timeline_row(speech.activity, nll, self.frame_hz, from_s, worst_s)
        return {
            "segments": [segment | timing.segment],
            "units": units,
            "events": timing.events,
            "speaker_scores": timing.speakers,
            "timelines": [timeline | {"worst_moments": timing.worst_moments}],
            "frame_scores": self._frame_rows(recording.id, nll)
            if self.output.save_frame_scores
            else [],
        }
