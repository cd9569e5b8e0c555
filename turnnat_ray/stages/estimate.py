"""What a job will cost, from a sample of its inputs and from measured rates."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile

from turnnat_ray import storage
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.manifest import read_pairs, read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.settings import InputSettings
from turnnat_ray.engine.settings import default_cache_dir
from turnnat_ray.eot.hearing import US_PER_S
from turnnat_ray.errors import InputError
from turnnat_ray.perturb.settings import EDIT_TYPES, EditSettings
from turnnat_ray.stages.eot_pool import GRID_US, INFERENCE_COST_S
from turnnat_ray.stages.items import TIMING_COST
from turnnat_ray.stages.job_file import Stage, maker_of, manifest_of, output_of, recipe_in
from turnnat_ray.stages.outcome import Display, Outcome
from turnnat_ray.stages.perturb import MIN_WAVE, RENDER_COST_S
from turnnat_ray.stages.score_worker import CPU_COSTS
from turnnat_ray.vad.cache import entry_path

SAMPLED_RECORDINGS = 100
# CPU seconds per second of conversation; docs/clusters.md says how these two were measured.
VAD_COST = 0.0013
SCORING_COST = 0.00014
# The rest are rough.
SURVEY_COST = 0.0005
SECONDS_PER_DECISION_POINT = 4
# Rendered clips are 16-bit stereo WAV; this is their size at 16 kHz.
CLIP_BYTES_PER_S = 64_000

NO_MODEL_TIME = "without the model's own time"
OFFICIAL_BACKBONES = {"official-vap": "vap", "official-dualturn": "dualturn"}
PERTURBING = ("perturb", "perturb-and-score")


@dataclass(frozen=True)
class _Load:
    """What a stage reads. The cold part is audio that the VAD cache lacks."""

    n_recordings: int
    duration_s: float
    cold_s: float
    n_bytes: float
    """Of the cold audio and the annotations."""
    warm_bytes: float = 0
    n_missing: float = 0

    def scaled(self, share: float) -> "_Load":
        parts = self.duration_s, self.cold_s, self.n_bytes, self.warm_bytes, self.n_missing
        return _Load(round(self.n_recordings * share), *(part * share for part in parts))


def _duration_s(recording: Recording) -> float:
    if recording.has_audio and not recording.stated_duration_s:
        with (
            suppress(InputError, soundfile.LibsndfileError),
            storage.open_read(recording.paths[0]) as stream,
        ):
            return float(soundfile.info(stream).duration)
    return recording.estimated_duration_s()


def _measure(recordings: Sequence[Recording], cache_dir: str, will_be_cached: set[str]) -> _Load:
    """Extrapolate from a sample. `will_be_cached` has the entries that earlier stages add."""
    chosen = random.Random(0).sample(recordings, min(len(recordings), SAMPLED_RECORDINGS))
    n_files = len({path for recording in recordings for path in recording.paths})
    # Many recordings may share a file: a corpus of spans, or an archive.
    files_per_use = n_files / sum(len(recording.paths) for recording in recordings)
    rows = []
    for recording in chosen:
        stamps = [storage.stamp(path) for path in recording.paths]
        n_bytes = files_per_use * sum(stamp.size_bytes for stamp in stamps if stamp)
        duration_s, is_cold, is_warm = _duration_s(recording), False, False
        if isinstance(recording.source, AudioSource):
            entry = entry_path(recording.source, cache_dir)
            is_warm = entry in will_be_cached or storage.exists(entry)
            is_cold = not is_warm
            will_be_cached.add(entry)
        read = n_bytes * (not is_warm), n_bytes * is_warm
        rows.append((duration_s, duration_s * is_cold, *read, not all(stamps)))
    return _Load(len(recordings), *(np.mean(rows, axis=0) * len(recordings)).tolist())


def _n_pairs(options: Any) -> int:
    one_type = getattr(options, "perturbation_type", "all") != "all"
    return int(options.per_type * (1 if one_type else len(getattr(options, "types", EDIT_TYPES))))


def _clips_of(options: Any, source: _Load) -> _Load:
    """Return the clips that a perturbing stage will make from `source`."""
    n_clips = 2 * _n_pairs(options)
    duration_s = n_clips * getattr(options, "max_context_s", EditSettings().max_context_s)
    cold_s = duration_s if source.cold_s or source.warm_bytes else 0
    return _Load(n_clips, duration_s, cold_s, cold_s * CLIP_BYTES_PER_S)


def _recordings(name: str, options: Any) -> list[Recording]:
    if name == "train":
        recipe = recipe_in(options)
        partition = {"partition": getattr(recipe, "train_partition", "all")}
        return read_recordings(recipe.train_manifest, options.model_copy(update=partition))
    manifest = manifest_of(options)
    if not manifest or not isinstance(options, InputSettings):
        return []
    if name == "evaluate":
        return [clip for p in read_pairs(manifest, options) for clip in (p.natural, p.edited)]
    return read_recordings(manifest, options)


def _scoring(options: Any, load: _Load) -> tuple[float, str]:
    if options.checkpoint:
        return 0, NO_MODEL_TIME
    if backbone := OFFICIAL_BACKBONES.get(options.score_backend):
        return load.duration_s * CPU_COSTS[backbone], "with the model on CPUs"
    return load.duration_s * SCORING_COST, ""


def _cost(name: str, options: Any, load: _Load) -> tuple[_Load, float, str]:
    """Return what a stage reads, its CPU seconds beyond the VAD, and what that leaves out."""
    if name in ("score", "evaluate"):
        if options.checkpoint or options.score_backend in OFFICIAL_BACKBONES:
            load = replace(load, n_bytes=2 * load.n_bytes + load.warm_bytes)
        return load, *_scoring(options, load)
    if name in PERTURBING:
        n_pairs = _n_pairs(options)
        load = load.scaled(min(1, max(MIN_WAVE, 2 * n_pairs) / load.n_recordings))
        cpu_s = load.duration_s * SURVEY_COST + n_pairs * RENDER_COST_S
        if name == "perturb-and-score":
            clips = _clips_of(options, load)
            cpu_s += clips.cold_s * VAD_COST + _scoring(options, clips)[0]
        return load, cpu_s, "more if suitable places are rare"
    if name.startswith("eot"):
        # A decision point is scored twice, for the repeat check.
        requests_per_s = 2 / SECONDS_PER_DECISION_POINT
        if name == "eot all":
            requests_per_s += US_PER_S / GRID_US
        load = replace(load, n_bytes=2 * load.n_bytes + load.warm_bytes)
        note = f"at one decision point per {SECONDS_PER_DECISION_POINT} s"
        return load, load.duration_s * requests_per_s * INFERENCE_COST_S, note
    return load, 0, "" if name in ("cache vad", "check", "norms") else NO_MODEL_TIME


def _size(n_bytes: float) -> str:
    power = min(int(np.log10(max(n_bytes, 1))) // 3, 4)
    return f"{n_bytes / 1000**power:,.1f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def _row(stages: Sequence[Stage], loads: dict[int, _Load], cached: set[str]) -> dict[str, Any]:
    """Estimate the last of `stages`."""
    *earlier, (command, options) = stages
    row = {"stage": command.name, "recordings": 0, "hours": 0.0, "bytes": 0, "cpu_hours": 0.0}
    own_cache = output_of(options) if command.name == "cache vad" else None
    cache_dir = getattr(options, "cache_dir", None) or own_cache or default_cache_dir()
    if maker := maker_of(manifest_of(options) or "", earlier):
        if not hasattr(maker, "per_type") or id(maker) not in loads:
            return row | {"note": "not estimated: an earlier stage makes its input"}
        load = _clips_of(maker, loads[id(maker)])
    elif recordings := _recordings(command.name, options):
        load = _measure(recordings, storage.absolute(cache_dir), cached)
    else:
        return row | {"note": "not estimated: it has no manifest"}
    loads[id(options)] = load
    load, cpu_s, note = _cost(command.name, options, load)
    cpu_s = load.cold_s * VAD_COST + max(cpu_s, load.duration_s * TIMING_COST)
    missing = f"about {load.n_missing:,.0f} missing" if load.n_missing else ""
    return row | {
        "recordings": load.n_recordings,
        "hours": load.duration_s / 3600,
        "bytes": round(load.n_bytes),
        "cpu_hours": cpu_s / 3600,
        "note": "; ".join(filter(None, [missing, note])),
    }


def estimate_job(stages: Sequence[Stage]) -> Outcome:
    """Estimate each stage as if its output folder were new. Table: `estimate`."""
    loads: dict[int, _Load] = {}
    cached: set[str] = set()
    rows = [_row(stages[:end], loads, cached) for end in range(1, len(stages) + 1)]
    total = {name: sum(row[name] for row in rows) for name in ("cpu_hours", "bytes")}
    table = Display(
        "Estimate (nothing was run)",
        ["stage", "recordings", "hours", "to read", "CPU-hours", "note"],
        [
            [
                row["stage"],
                f"{row['recordings']:,}",
                f"{row['hours']:,.2f}",
                _size(row["bytes"]),
                f"{row['cpu_hours']:,.3f}",
                row["note"],
            ]
            for row in rows
        ],
    )
    line = f"In all about {total['cpu_hours']:,.3f} CPU-hours, and {_size(total['bytes'])} to read."
    return Outcome("", {"estimate": pa.Table.from_pylist(rows)}, total, display=[table, line])
