"""`check`: what each recording is, and what is wrong with it."""

from dataclasses import replace
from functools import partial

from turnnat_ray.call import call_version
from turnnat_ray.commands.options.judging import CheckOptions
from turnnat_ray.commands.outcome import DONE, FAILED_ITEMS, Outcome, outcome_of
from turnnat_ray.commands.planning import (
    StageSpec,
    default_folder,
    look_up_all,
    method_version,
    noting_download,
    vad_model,
)
from turnnat_ray.corpus.manifest import has_pairs, named_recordings, read_pairs
from turnnat_ray.corpus.recording import Recording, clips_of
from turnnat_ray.engine.run import Run
from turnnat_ray.io import storage
from turnnat_ray.io.tables import StoredTables, table_files
from turnnat_ray.report.pages.corpus import health_display
from turnnat_ray.scoring.health import MEASURED, health_row, write_health
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings
from turnnat_ray.work import FunctionWorker


def _recordings(options: CheckOptions) -> list[Recording]:
    if not options.manifest or not has_pairs(options.manifest):
        return named_recordings(options)
    return [clip for pair in read_pairs(options.location, options) for clip in clips_of(pair)]


def _folder(options: CheckOptions) -> str:
    return options.output_dir or default_folder(options.location, "-check")


def spec(options: CheckOptions) -> StageSpec:
    """Declare `check`."""
    return StageSpec(
        inputs=options.locations,
        read=partial(_recordings, options),
        output=_folder(options),
        cache_dir=options.cache_dir,
    )


def check_recordings(options: CheckOptions) -> Outcome:
    """Measure every recording. Table: `health`, in which one that cannot be used has a row too."""
    recordings, settings = _recordings(options), VadSettings.part_of(options)
    files, single = (
        [*table_files("health"), "summary.json"],
        not (options.manifest or recordings[1:]),
    )
    if single:
        # A path that leads to no file is a mistake in the command, not a finding about a recording.
        for path in recordings[0].paths:
            if not storage.is_pipe(path):
                storage.open_read(path).close()
    with Run("check", _folder(options), options, vad_model(), files, in_process=single) as run:
        items = look_up_all(run, recordings).items(method_version(settings), call_version)
        row_of = partial(
            health_row, vad=settings, cache_dir=run.cache_dir, mono=MonoSettings.part_of(options)
        )
        with noting_download():
            results = run.map("check", items, FunctionWorker(row_of, MEASURED))
        measured, reasons = results.rows(MEASURED.names), run.reasons("check")
        rows = (
            (recording, next(measured)[1] if is_done else reasons[recording.id])
            for recording, is_done in zip(recordings, results.is_done, strict=True)
        )
        summary, worst = write_health(run.folder, rows)
        summary.write(run.path("summary.json"))
    tables, display = StoredTables(run.folder, "health"), health_display(summary, worst, run.folder)
    outcome = outcome_of(run, len(results), tables, summary.to_json(), display)
    # Unusable recordings are what a check is there to find, even if they are all that it finds.
    return replace(
        outcome, exit_code=FAILED_ITEMS if summary.unusable > options.max_failed else DONE
    )
