"""The VAD cache stage."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.work import Row, Worker
from turnnat_ray.stages.items import method_version, recording_items, vad_model
from turnnat_ray.stages.options.vad import CacheVadOptions
from turnnat_ray.stages.outcome import Outcome, conclude
from turnnat_ray.tables import StoredTables, table_files, table_writer
from turnnat_ray.timing.activity import FRAME_HZ
from turnnat_ray.vad.cache import write_npz
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.vad.speech import load_speech
from turnnat_ray.vad.weights import SAMPLE_RATE

CACHE_FILES = [*table_files("recordings"), "summary.json"]


@dataclass(frozen=True)
class VadWorker(Worker[Recording]):
    settings: VadSettings
    cache_dir: str
    output_dir: str

    schema = pa.schema(
        [
            ("file", pa.string()),
            ("duration_s", pa.float64()),
            ("speech_0_s", pa.float64()),
            ("speech_1_s", pa.float64()),
            ("warnings", pa.string()),
        ]
    )

    def process(self, recording: Recording) -> Row:
        speech = load_speech(recording, self.settings, self.cache_dir)
        file = f"{storage.safe_name(recording.id)}.npz"
        write_npz(
            storage.join(self.output_dir, file),
            vad_50hz=speech.activity.astype(np.int8),
            vad_raw_50hz=speech.raw_activity.astype(np.int8),
            sample_rate=SAMPLE_RATE,
            frame_hz=float(FRAME_HZ),
            duration_sec=speech.duration_s,
        )
        return {
            "file": file,
            "duration_s": speech.duration_s,
            **{f"speech_{c}_s": speech.activity[c].sum() / FRAME_HZ for c in (0, 1)},
            "warnings": "; ".join(speech.warnings),
            "outputs": [file],
        }


def cache_vad(options: CacheVadOptions) -> Outcome:
    """Fill the VAD cache and write each recording's activity. Table: `recordings`."""
    recordings = read_recordings(options.manifest, options)
    options = options.model_copy(update={"cache_dir": options.cache_dir or options.output_dir})
    settings = VadSettings.part_of(options)
    with Run("cache vad", options.output_dir, options, vad_model(), CACHE_FILES) as run:
        # Another cache folder must be filled too, unless it merely moved with the output.
        version = method_version(settings, run.cache_dir.removeprefix(run.folder))
        items = recording_items(recordings, version)
        results = run.map("vad", items, VadWorker(settings, run.cache_dir, run.folder))
        schema, duration_s = pa.schema([("id", pa.string()), *VadWorker.schema]), 0.0
        with table_writer(run.folder, "recordings", schema) as append:
            for _, table in results.batches(schema.names):
                append(table)
                duration_s += pc.sum(table["duration_s"]).as_py()
        summary = {
            "total": len(items),
            "cached": len(results),
            "failed": len(items) - len(results),
            "hours": duration_s / 3600,
        }
        storage.write_json(run.path("summary.json"), summary)
    line = (
        f"Cached {len(results):,} recordings ({duration_s / 3600:,.2f} h); "
        f"other stages use them with --cache-dir {run.cache_dir}"
    )
    return conclude(run, len(results), StoredTables(run.folder, "recordings"), summary, [line])
