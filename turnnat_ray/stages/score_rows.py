"""From one recording's frame NLL to its rows in the result tables."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.arrays import Floats
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Row
from turnnat_ray.scoring.dialog import ScoredUnit, score_dialog
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.stages.options.score import OutputSettings
from turnnat_ray.vad.speech import Speech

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
        "unscored_reason": _TEXT,
        "warnings": _TEXT,
    }
)
DETAIL_TABLES = {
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
ITEM = pa.schema(
    [
        (name, pa.list_(pa.struct(table)))
        for name, table in {"segments": SEGMENT, **DETAIL_TABLES}.items()
    ]
)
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
    frame_hz: float

    def version(self) -> list[Any]:
        """Return the settings that shape the rows, for their fingerprints."""
        return [self.settings.model_dump(), self.output.model_dump()]

    def row_inputs(self, recording: Recording) -> list[Any]:
        """Return what else this recording's rows depend on, for their fingerprint."""
        return []

    def _frame_rows(self, segment_id: str, nll: Floats) -> list[Row]:
        first_scored = np.ceil(self.settings.context_s * self.frame_hz)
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

    def rows(
        self, recording: Recording, speech: Speech, nll: Floats, speaker_nll: Floats
    ) -> dict[str, list[Row]]:
        """Return the recording's rows, by column of `ITEM`. `speaker_nll` is [2, frames]."""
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
            segment["unscored_reason"] = (
                f"too short: the first {self.settings.context_s:g} s and last 2 s are not scored"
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
                {"segment_id": recording.id, "unit_id": number} | _unit_row(unit, self.settings)
                for number, unit in enumerate(score.units)
            ]
        return {
            "segments": [segment | {"warnings": "; ".join(warnings)}],
            "units": units,
            "frame_scores": self._frame_rows(recording.id, nll)
            if self.output.save_frame_scores
            else [],
        }
