"""The perturbation stage's two steps: surveying a recording, and rendering a pair."""

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource, open_audio
from turnnat_ray.audio.write import write_wav
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.work import Row, Worker
from turnnat_ray.perturb.candidates import find_candidates
from turnnat_ray.perturb.edit import CANDIDATE_JSON, render_timing
from turnnat_ray.perturb.render import render_audio
from turnnat_ray.perturb.scene import load_scene
from turnnat_ray.perturb.settings import EditSettings, EditType, LevelSettings, TurnSettings
from turnnat_ray.perturb.sidecar import describe_edit

# A recording's pairs are neighbours in a shard.
_scene_of = lru_cache(maxsize=1)(load_scene)


@dataclass(frozen=True)
class SurveyWorker(Worker[Recording]):
    types: tuple[EditType, ...]
    turns: TurnSettings
    edits: EditSettings
    seed: int
    most: int
    cache_dir: str

    # Each list has one entry per type.
    schema = pa.schema(
        [
            ("warnings", pa.string()),
            ("counts", pa.list_(pa.int32())),
            ("reasons_json", pa.list_(pa.string())),
            ("candidates_json", pa.list_(pa.list_(pa.string()))),
        ]
    )

    def process(self, recording: Recording) -> Row:
        scene = load_scene(recording, self.turns, self.cache_dir)
        found = [
            find_candidates(
                scene, kind, self.edits, storage.seed_from(self.seed, recording.id, kind), self.most
            )
            for kind in self.types
        ]
        return {
            "warnings": "; ".join(scene.warnings),
            "counts": [len(candidates) for candidates, _ in found],
            "reasons_json": [json.dumps(reasons) for _, reasons in found],
            "candidates_json": [
                [CANDIDATE_JSON.dump_json(candidate).decode() for candidate in candidates]
                for candidates, _ in found
            ],
        }


@dataclass(frozen=True, slots=True)
class PlannedPair:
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


@dataclass(frozen=True)
class RenderWorker(Worker[PlannedPair]):
    turns: TurnSettings
    levels: LevelSettings
    seed: int
    split: str
    out_root: str
    cache_dir: str

    schema = pa.schema(
        [
            ("duration_sec", pa.float64()),
            ("edit_start_s", pa.float64()),
            ("edit_end_s", pa.float64()),
            ("edits_json", pa.string()),
        ]
    )

    def setup(self) -> None:
        # The process may outlive a run, and the files may have changed since.
        _scene_of.cache_clear()

    def process(self, pair: PlannedPair) -> Row:
        recording, files = pair.recording, pair.files(self.split)
        candidate = CANDIDATE_JSON.validate_json(pair.candidate_json)
        scene = _scene_of(recording, self.turns, self.cache_dir)
        shared: dict[str, Any] = {
            "session_type": "dyadic",
            "source_natural_stem": recording.id,
            "turn_source": self.turns.turn_source if recording.has_audio else "annotation",
        }
        if isinstance(recording.source, AudioSource):
            with open_audio(recording.source) as audio:
                seed = storage.seed_from(self.seed, pair.name)
                *clips, shared["gain"] = render_audio(candidate, scene, audio, self.levels, seed)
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
        if scene.annotation:
            spans = render_timing(candidate, scene.annotation)
            natural["segments"], edited["segments"] = (one.as_segments() for one in spans)
        storage.write_json(storage.join(self.out_root, files["natural_json_path"]), natural)
        storage.write_json(storage.join(self.out_root, files["json_path"]), edited)
        edit = edit_meta["edits"][0]
        return {
            "duration_sec": edited["duration"],
            "edit_start_s": edit["edit_start_ms"] / 1000,
            "edit_end_s": edit["edit_end_ms"] / 1000,
            "edits_json": json.dumps([edit], ensure_ascii=False),
            "outputs": sorted(set(files.values())),
        }
