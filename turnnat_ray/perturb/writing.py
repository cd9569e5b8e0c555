"""The two steps of `perturb`: surveying a recording for edits, and writing a pair's clips."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa

from turnnat_ray.audio.source import AudioSource, open_audio, write_wav
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.perturb.candidates import ChosenPair, find_candidates
from turnnat_ray.perturb.edit import CANDIDATE_JSON, describe_edit, render_timing
from turnnat_ray.perturb.layout import TurnLayout, load_layout
from turnnat_ray.perturb.render import render_audio
from turnnat_ray.perturb.settings import EditSettings, EditType, LevelSettings, TurnSettings
from turnnat_ray.work import Worker


@dataclass(frozen=True, slots=True)
class PlannedPair:
    """A chosen edit of a recording, not yet rendered."""

    name: str
    edit_type: str
    recording: Recording
    candidate_json: str

    def files(self, split: str) -> dict[str, str]:
        """Return the pair's files by manifest column, as paths from the output folder."""
        files = {
            "json_path": f"{split}/json/{self.name}.json",
            "natural_json_path": f"{split}/natural_json/{self.name}__natural.json",
        }
        if not self.recording.has_audio:
            return files | {
                "timing_path": files["json_path"],
                "natural_timing_path": files["natural_json_path"],
            }
        return files | {
            "audio_path": f"{split}/audio/{self.name}.wav",
            "natural_audio_path": f"{split}/natural_audio/{self.name}__natural.wav",
        }


PAIR_ROW = pa.schema(
    {
        "duration_sec": pa.float64(),
        "edit_start_s": pa.float64(),
        "edit_end_s": pa.float64(),
        "edits_json": pa.string(),
    }
)


def pair_name(choice: ChosenPair) -> str:
    """Return the stem of a pair's files, as the published code forms it.

    >>> pair_name(ChosenPair("call", "late_response", 1))
    'call__late_response__k1__v2'
    """
    kind = choice.edit_type + ("__interrupt" if choice.edit_type == "early_entry" else "")
    repeat = f"__v{choice.rank + 1}" if choice.rank else ""
    return f"{storage.safe_name(choice.recording_id)}__{kind}__k1{repeat}"


@dataclass(frozen=True)
class PairWriter:
    """How pairs are rendered, and where they go."""

    turns: TurnSettings
    levels: LevelSettings
    seed: int
    split: str
    out_root: str

    def write(self, pair: PlannedPair, layout: TurnLayout) -> Row:
        """Write the pair's `files`, and return its row of `PAIR_ROW`."""
        recording, files = pair.recording, pair.files(self.split)
        candidate = CANDIDATE_JSON.validate_json(pair.candidate_json)
        shared: dict[str, Any] = {
            "session_type": "dyadic",
            "source_natural_stem": recording.id,
            "turn_source": self.turns.turn_source if recording.has_audio else "annotation",
        }
        if isinstance(recording.source, AudioSource):
            with open_audio(recording.source) as audio:
                seed = storage.seed_from(self.seed, pair.name)
                *clips, shared["gain"] = render_audio(candidate, layout, audio, self.levels, seed)
            for column, clip in zip(("natural_audio_path", "audio_path"), clips, strict=True):
                write_wav(storage.join(self.out_root, files[column]), clip, audio.sample_rate)

        edit_meta = describe_edit(candidate)
        natural = {
            "session_id": f"{pair.name}__natural",
            "duration": candidate.natural_length_ms / 1000,
            "augmentation_type": "natural_reference",
            **shared,
        }
        edited = {
            "session_id": pair.name,
            "duration": candidate.edited_length_ms / 1000,
            "augmentation_type": pair.edit_type,
            **shared,
            "edit_meta": edit_meta,
        }
        if recording.has_audio:
            edited["natural_reference_wav"] = f"../../{files['natural_audio_path']}"
        if layout.annotation:
            spans = render_timing(candidate, layout.annotation)
            natural["segments"], edited["segments"] = (one.to_json() for one in spans)
        storage.write_json(storage.join(self.out_root, files["natural_json_path"]), natural)
        storage.write_json(storage.join(self.out_root, files["json_path"]), edited)
        edit = edit_meta["edits"][0]
        return {
            "duration_sec": edited["duration"],
            "edit_start_s": edit["edit_start_ms"] / 1000,
            "edit_end_s": edit["edit_end_ms"] / 1000,
            "edits_json": json.dumps([edit], ensure_ascii=False),
        }


# A recording's pairs are neighbours in a shard.
_layout_of = lru_cache(maxsize=1)(load_layout)
_OFFER = pa.struct(
    {
        "edit_type": pa.string(),
        "n_candidates": pa.int32(),
        "rejected": pa.map_(pa.string(), pa.int32()),
    }
)


@dataclass(frozen=True)
class SurveyWorker(Worker[Recording]):
    """Finds the edits that a recording allows."""

    types: tuple[EditType, ...]
    turns: TurnSettings
    edits: EditSettings
    seed: int
    max_candidates: int
    cache_dir: str

    # The candidates are large, and are read only once all the offers are known.
    schema = pa.schema(
        {
            "warnings": pa.string(),
            "offers": pa.list_(_OFFER),
            "candidates_json": pa.map_(pa.string(), pa.list_(pa.string())),
        }
    )

    def process(self, recording: Recording) -> Row:
        layout = load_layout(recording, self.turns, self.cache_dir)
        offers, candidates_json = [], {}
        for kind in self.types:
            seed = storage.seed_from(self.seed, recording.id, kind)
            found, rejected = find_candidates(layout, kind, self.edits, seed, self.max_candidates)
            offers.append({"edit_type": kind, "n_candidates": len(found), "rejected": rejected})
            candidates_json[kind] = [CANDIDATE_JSON.dump_json(one).decode() for one in found]
        warnings = "; ".join(layout.warnings)
        return {"warnings": warnings, "offers": offers, "candidates_json": candidates_json}


@dataclass(frozen=True)
class RenderWorker(Worker[PlannedPair]):
    """Writes a pair's clips."""

    writer: PairWriter
    cache_dir: str

    schema = PAIR_ROW

    def setup(self) -> None:
        # The process may outlive a run, and the files may have changed since.
        _layout_of.cache_clear()

    def process(self, pair: PlannedPair) -> Row:
        row = self.writer.write(pair, _layout_of(pair.recording, self.writer.turns, self.cache_dir))
        return row | {"outputs": sorted(set(pair.files(self.writer.split).values()))}
