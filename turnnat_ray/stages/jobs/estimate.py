"""What a job will cost, from a sample of its inputs and from what its stages declare."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.files import UNREADABLE, File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.settings import cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.report.terminal.runs import StageEstimate, estimate_display
from turnnat_ray.stages import costs
from turnnat_ray.stages.jobs.job_file import Stage, maker_of
from turnnat_ray.stages.needs import Cost, Load
from turnnat_ray.stages.outcome import Outcome
from turnnat_ray.vad.cache import entry_path


def _readable_stamp(path: str) -> storage.Stamp | None:
    """Return None for a path that the run would give a failure row, or would wait for."""
    stamp = File(path).stamp()
    return None if stamp == UNREADABLE or storage.is_pipe(path) else stamp


def _header(recording: Recording) -> costs.Header:
    source = recording.source
    with suppress(InputError):  # It is the run's to report.
        if isinstance(source, AudioSource):
            return costs.read_header(source)
        if not recording.stated_duration_s:
            said = read_annotation(source, recording.given_speakers, recording.id)
            return costs.Header(said.duration_ms / 1000, 0)
    return costs.TYPICAL_AUDIO


def _measure(recordings: Sequence[Recording], cache_dir: str, will_be_cached: set[str]) -> Load:
    """Extrapolate from a sample. `will_be_cached` has the entries that earlier stages add."""
    chosen = costs.sample_of(recordings)
    n_files = len({path for recording in recordings for path in recording.paths})
    # Many recordings may share a file: a corpus of spans, or an archive.
    files_per_use = n_files / sum(len(recording.paths) for recording in recordings)
    rows = []
    for recording in chosen:
        stamps = [_readable_stamp(path) for path in recording.paths]
        if not all(stamps):
            rows.append((0.0, 0.0, 0.0, 0.0, True, 0.0))
            continue
        n_bytes = files_per_use * sum(stamp.size_bytes for stamp in stamps if stamp)
        header = _header(recording)
        duration_s = header.duration_s or recording.estimated_duration_s()
        is_cold = is_warm = False
        if isinstance(recording.source, AudioSource):
            entry = entry_path(recording.source, cache_dir)
            is_warm = entry in will_be_cached or storage.exists(entry)
            is_cold = not is_warm
            will_be_cached.add(entry)
        read = n_bytes * (not is_warm), n_bytes * is_warm
        cold_s = duration_s * is_cold
        rows.append((duration_s, cold_s, *read, False, cold_s * header.hearing_rate))
    return Load(len(recordings), *(np.mean(rows, axis=0) * len(recordings)).tolist())


def _row(name: str, cost: Cost) -> StageEstimate:
    load = cost.load
    cpu_s = load.hearing_s + max(cost.cpu_s, load.duration_s * costs.READING_TIMING)
    missing = f"about {load.n_missing:,.0f} missing" if load.n_missing else ""
    return StageEstimate(
        name,
        load.n_recordings,
        load.duration_s / 3600,
        round(load.n_bytes),
        cpu_s / 3600,
        "; ".join(filter(None, [missing, cost.note])),
    )


def estimate_job(stages: Sequence[Stage]) -> Outcome:
    """Estimate each stage as if its output folder were new. Table: `estimate`."""
    needs = [stage.needs() for stage in stages]
    clips: dict[int, Load | None] = {}
    will_be_cached: set[str] = set()
    rows = []
    for place, (stage, own) in enumerate(zip(stages, needs, strict=True)):
        load, reason = None, "it reads no recordings"
        if (maker := maker_of(own, needs[:place])) is not None:
            load, reason = clips.get(maker), "an earlier stage makes its input"
        elif recordings := own.read():
            cache_dir = cache_location(own.cache_dir)
            load = _measure(recordings, cache_dir, will_be_cached)
        if load is None:
            rows.append(StageEstimate(stage.command.name, note=f"not estimated: {reason}"))
            continue
        cost = own.cost(load)
        clips[place] = cost.clips
        rows.append(_row(stage.command.name, cost))
    cpu_hours, n_bytes = sum(row.cpu_hours for row in rows), sum(row.bytes for row in rows)
    return Outcome(
        "",
        {"estimate": pa.Table.from_pylist([row._asdict() for row in rows])},
        {"cpu_hours": cpu_hours, "bytes": n_bytes},
        display=list(estimate_display(rows, cpu_hours, n_bytes)),
    )
