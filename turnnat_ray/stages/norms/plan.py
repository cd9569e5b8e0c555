"""The norms stage."""

from functools import partial

from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.engine.run import Run
from turnnat_ray.io import storage
from turnnat_ray.report.terminal.norms import norms_display
from turnnat_ray.scoring.norms_building import norms_of
from turnnat_ray.stages.needs import Needs
from turnnat_ray.stages.norms.options import NormsOptions
from turnnat_ray.stages.norms.worker import NormsWorker
from turnnat_ray.stages.outcome import Outcome, outcome_of
from turnnat_ray.stages.planning import method_version, recording_items, vad_model
from turnnat_ray.vad.settings import VadSettings

NORMS_FILE = "norms.json"


def needs(options: NormsOptions) -> Needs:
    """Declare `norms`."""
    return Needs(
        inputs=[options.manifest],
        read=partial(read_recordings, options.manifest, options),
        output=options.output_dir,
        cache_dir=options.cache_dir,
    )


def build_norms(options: NormsOptions) -> Outcome:
    """Write `norms.json`, which the scoring commands take as `--norms`; `summary` has it too."""
    recordings, vad = read_recordings(options.manifest, options), VadSettings.part_of(options)
    items = recording_items(recordings, method_version(vad, options.human_channel))
    with Run("norms", options.output_dir, options, vad_model(), [NORMS_FILE]) as run:
        results = run.map("norms", items, NormsWorker(vad, options.human_channel, run.cache_dir))
        if not len(results):
            return outcome_of(run, 0, {}, {}, [])
        norms = norms_of(
            lambda columns: (row for _, row in results.rows(columns)),
            options.name or storage.stem(options.manifest),
            options.description,
        )
        storage.write_bytes(run.path(NORMS_FILE), f"{norms.model_dump_json()}\n".encode())
    display = norms_display(norms, run.path(NORMS_FILE))
    return outcome_of(run, len(results), {}, norms.model_dump(), display)
