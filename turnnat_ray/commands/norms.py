"""`norms`: building human norms from a corpus."""

from functools import partial

from turnnat_ray.call import call_version
from turnnat_ray.commands.options.judging import NormsOptions
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.commands.planning import StageSpec, look_up_all, method_version, vad_model
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.engine.run import Run
from turnnat_ray.io import storage
from turnnat_ray.report.pages.corpus import norms_display
from turnnat_ray.scoring.analysis import Rules
from turnnat_ray.scoring.norms import NORMS_ROW, norms_of, norms_row
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.work import FunctionWorker

NORMS_FILE = "norms.json"


def spec(options: NormsOptions) -> StageSpec:
    """Declare `norms`."""
    return StageSpec(
        inputs=[options.manifest],
        read=partial(read_recordings, options.manifest, options),
        output=options.output_dir,
        cache_dir=options.cache_dir,
    )


def build_norms(options: NormsOptions) -> Outcome:
    """Write `norms.json`, which the scoring commands take as `--norms`; `summary` has it too."""
    recordings, vad = read_recordings(options.manifest, options), VadSettings.part_of(options)
    with Run("norms", options.output_dir, options, vad_model(), [NORMS_FILE]) as run:
        method = method_version(vad, options.human_channel)
        items = look_up_all(run, recordings).items(method, call_version)
        row_of = partial(
            norms_row,
            vad=vad,
            cache_dir=run.cache_dir,
            rules=Rules(),
            human_channel=options.human_channel,
        )
        results = run.map("norms", items, FunctionWorker(row_of, NORMS_ROW))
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
