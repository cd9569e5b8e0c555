"""`run`: running a job's stages in order, or estimating what they will cost."""

import os
from collections.abc import Iterable, Sequence
from contextlib import chdir, suppress

import numpy as np
import pyarrow as pa

from turnnat_ray.audio.files import UNREADABLE, File
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.commands import costs
from turnnat_ray.commands.job_file import Stage, maker_of, read_job, sampled, validate_job
from turnnat_ray.commands.options.running import JobOptions
from turnnat_ray.commands.outcome import NOTHING_USABLE, Outcome, joined_outcomes
from turnnat_ray.commands.planning import Cost, InputLoad
from turnnat_ray.corpus.annotations import read_annotation
from turnnat_ray.corpus.lookup import look_up
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.settings import RunSettings, cache_location
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.report.pages.runs import StageEstimate, estimate_display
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


def _measure(
    recordings: Sequence[Recording], cache_dir: str, will_be_cached: set[str]
) -> InputLoad:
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
        duration_s = header.duration_s or look_up(recording).duration_s
        is_cold = is_warm = False
        if isinstance(recording.source, AudioSource):
            entry = entry_path(recording.source, cache_dir)
            is_warm = entry in will_be_cached or storage.exists(entry)
            is_cold = not is_warm
            will_be_cached.add(entry)
        read = n_bytes * (not is_warm), n_bytes * is_warm
        cold_s = duration_s * is_cold
        rows.append((duration_s, cold_s, *read, False, cold_s * header.hearing_rate))
    return InputLoad(len(recordings), *(np.mean(rows, axis=0) * len(recordings)).tolist())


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
    specs = [stage.spec() for stage in stages]
    clips: dict[int, InputLoad | None] = {}
    will_be_cached: set[str] = set()
    rows = []
    for place, (stage, own) in enumerate(zip(stages, specs, strict=True)):
        load, reason = None, "it reads no recordings"
        if (maker := maker_of(own, specs[:place])) is not None:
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


def run_stages(stages: Iterable[Stage]) -> list[Outcome]:
    """Run stages until one yields nothing usable, and return the outcome of each."""
    outcomes = []
    for command, options in stages:
        outcomes.append(command.run(options))
        if outcomes[-1].exit_code == NOTHING_USABLE:
            break
    return outcomes


def stages_of(options: JobOptions) -> list[Stage]:
    """Read a job file. Running options that were given outrank the file's."""
    given = options.model_dump(include=set(RunSettings.model_fields), exclude_unset=True)
    return read_job(options.job, given, options.set)


def run_job(options: JobOptions) -> Outcome:
    """Run a job file and return its last stage's tables; with `dry_run`, the table `estimate`."""
    stages = stages_of(options)
    base_dir = os.path.expanduser(options.base_dir or os.curdir)
    if not os.path.isdir(base_dir):
        raise InputError(f"--base-dir {base_dir} is not a folder on this machine")
    with chdir(base_dir):
        stages = sampled(stages, options.sample)
        # The first stage checks its own, and so its manifest is read only once.
        validate_job(stages, first=0 if options.dry_run else 1)
        if options.dry_run:
            return estimate_job(stages)
        return joined_outcomes(run_stages(stages))
