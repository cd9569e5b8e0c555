"""The stages that compute DualTurn's labels and frozen features once, ahead of training."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import torch

from turnnat_ray import storage
from turnnat_ray.arrays import Floats
from turnnat_ray.audio.source import AudioSource
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import POOLS, choose_device, map_on_cpus
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Row, Worker
from turnnat_ray.errors import InputError
from turnnat_ray.models.audio_info import DUALTURN_INFO, describe_mimi
from turnnat_ray.models.building import use_device
from turnnat_ray.models.info import MimiInfo
from turnnat_ray.scoring.frames import count_frames, windows
from turnnat_ray.scoring.listening import read_window
from turnnat_ray.stages.items import AUDIO_COST, vad_model
from turnnat_ray.stages.options.train import CacheMimiOptions, CacheSignalsOptions
from turnnat_ray.stages.outcome import Outcome, conclude
from turnnat_ray.stages.train_data import ActivitySource
from turnnat_ray.stages.vad import CACHE_FILES
from turnnat_ray.tables import StoredTables, table_writer
from turnnat_ray.timing.signals import EVENT_TASKS, signal_labels
from turnnat_ray.training import caches
from turnnat_ray.vad.settings import VadSettings

# CPU seconds per second of conversation. It only balances shards.
MIMI_COST = 0.15


@dataclass(frozen=True)
class _SignalWorker(Worker[Recording]):
    source: ActivitySource
    output_dir: str

    schema = pa.schema([(name, pa.int64()) for name in ("frames", *EVENT_TASKS)])

    def process(self, recording: Recording) -> Row:
        signals = signal_labels(self.source.read(recording)[0])
        caches.write_signals(self.output_dir, recording.id, signals)
        counts = {task: int(signals[task].sum()) for task in EVENT_TASKS}
        return counts | {"frames": len(signals["vad"]), "outputs": [caches.npz_name(recording.id)]}


@dataclass(frozen=True)
class _MimiWorker(Worker[Recording]):
    mimi: MimiInfo
    device: str
    source: ActivitySource
    output_dir: str

    schema = pa.schema([("frames", pa.int64())])

    def _encoder(self) -> torch.nn.Module:
        from turnnat_ray.models.mimi import load_mimi

        return load_mimi(self.mimi, use_device(self.device))

    def setup(self) -> None:
        self._encoder()

    def process(self, recording: Recording) -> Row:
        if not isinstance(audio := recording.source, AudioSource):
            raise InputError("Mimi needs audio, and this is only timing")
        mapper: Any = map_on_cpus if self.device == "cuda" else map
        # The VAD cache knows the true length, and training needs that cache anyway.
        n_frames = count_frames(DUALTURN_INFO, *next(mapper(self.source.read, [recording])))
        planned = list(windows(n_frames, DUALTURN_INFO))

        def parts() -> Iterator[Floats]:
            heard = mapper(partial(read_window, DUALTURN_INFO, audio), planned)
            for window, samples in zip(planned, heard, strict=True):
                features = self._encoder()(torch.tensor(samples, device=self.device)[None])
                yield features[0, :, window.first_kept - window.start :].cpu().numpy()

        caches.write_features(self.output_dir, recording.id, n_frames, parts())
        return {"frames": n_frames, "outputs": caches.feature_names(recording.id)}


def _read_all(options: CacheSignalsOptions | CacheMimiOptions) -> list[Recording]:
    found: dict[str, Recording] = {}
    for manifest in options.manifest:
        for recording in read_recordings(manifest, options):
            if found.setdefault(recording.id, recording).source != recording.source:
                raise InputError(f"the manifests give the id {recording.id!r} to two recordings")
    return [found[key] for key in sorted(found)]


def _finish(
    run: Run, results: Results, columns: Sequence[str], key: str, about: dict[str, Any]
) -> Outcome:
    """Write the table and the summary. `key` is the recipe's, for this folder."""
    schema = pa.schema([("id", pa.string()), *((name, pa.int64()) for name in columns)])
    n_planned = len(results.is_done)
    counts = {"total": n_planned, "cached": len(results), "failed": n_planned - len(results)}
    counts |= dict.fromkeys(columns, 0)
    with table_writer(run.folder, "recordings", schema) as append:
        for _, table in results.batches(schema.names):
            append(table)
            for name in columns:
                counts[name] += pc.sum(table[name]).as_py()
    storage.write_json(run.path("summary.json"), summary := counts | about)
    line = f"Cached {len(results):,} recordings; a recipe uses them with {key}: {run.folder}"
    return conclude(run, len(results), StoredTables(run.folder, "recordings"), summary, [line])


def cache_signals(options: CacheSignalsOptions) -> Outcome:
    """Write each recording's six signals. Table: `recordings`, with counts of labelled frames."""
    recordings = _read_all(options)
    vad_cache_dir = options.vad_cache_dir and storage.absolute(options.vad_cache_dir)
    if vad_cache_dir == storage.absolute(options.output_dir):
        raise InputError("--output-dir must differ from --vad-cache-dir: their files share names")
    with Run("cache signals", options.output_dir, options, vad_model(), CACHE_FILES) as run:
        source = ActivitySource(VadSettings.part_of(options), run.cache_dir, vad_cache_dir)
        worker = _SignalWorker(source, run.folder)
        results = run.map("signals", source.items(recordings), worker)
        return _finish(run, results, worker.schema.names, "signal_label_cache_dir", {})


def cache_mimi(options: CacheMimiOptions) -> Outcome:
    """Write each recording's Mimi features. Table: `recordings`."""
    recordings, mimi = _read_all(options), describe_mimi(options)
    with Run("cache mimi", options.output_dir, options, {"mimi": asdict(mimi)}, CACHE_FILES) as run:
        device = run.record["device"] = choose_device(run, options)
        source = ActivitySource(VadSettings(), run.cache_dir)
        items = source.items(recordings, mimi.version())
        if device == "cpu":
            items = [replace(item, cost_s=item.cost_s * MIMI_COST / AUDIO_COST) for item in items]
        worker = _MimiWorker(mimi, device, source, run.folder)
        results = run.map("mimi", items, worker, POOLS[device])
        about = {"mimi": mimi.version()}
        return _finish(run, results, worker.schema.names, "mimi_feature_root", about)
