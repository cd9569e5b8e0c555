"""`cache`: computing each recording's activity, words, signals or features ahead of need."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.call import call_version
from turnnat_ray.commands import costs
from turnnat_ray.commands.options.running import (
    CacheMimiOptions,
    CacheSignalsOptions,
    CacheTranscriptsOptions,
    CacheVadOptions,
)
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.commands.planning import (
    Cost,
    InputLoad,
    StageSpec,
    look_up_all,
    method_version,
    noting_download,
    vad_model,
    with_whisper,
)
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.devices import POOLS, choose_device, decoding_map
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import InputError
from turnnat_ray.io import buckets, storage
from turnnat_ray.io.storage import clashing
from turnnat_ray.io.tables import StoredTables, table_files, table_writer, unnested
from turnnat_ray.models.whisper.decoding import WORKER_ENVIRONMENT
from turnnat_ray.models.whisper.settings import WhisperSettings
from turnnat_ray.models.whisper.transcriber import Transcriber, stated_language
from turnnat_ray.scoring.transcripts import TEXT_TABLES, TRANSCRIBED, TRANSCRIPT_ROW, transcript_row
from turnnat_ray.training.caches import (
    MIMI_ROW,
    SIGNAL_ROW,
    SUMMARY_FILE,
    VAD_ROW,
    ActivitySource,
    CacheSummary,
    OutputFolder,
    feature_names,
    mimi_encoder,
    mimi_row,
    npz_name,
    signal_row,
    vad_row,
)
from turnnat_ray.vad.settings import VadSettings
from turnnat_ray.voices.settings import MonoSettings
from turnnat_ray.work import FunctionWorker

FILES = [*table_files("recordings"), SUMMARY_FILE]


def _list_recordings(
    run: Run, results: Results, columns: pa.Schema, summed: Sequence[str]
) -> dict[str, Any]:
    """Write the table of a finished step, and return its counts and the totals of some columns."""
    schema, totals = pa.schema([("id", pa.string()), *columns]), dict.fromkeys(summed, 0)
    with table_writer(run.folder, "recordings", schema) as append:
        for _, table in results.batches(schema.names):
            append(table)
            for name in summed:
                totals[name] += pc.sum(table[name]).as_py()
    n_planned = len(results.is_done)
    return {
        "total": n_planned,
        "cached": len(results),
        "failed": n_planned - len(results),
        **totals,
    }


def _output(run: Run, recordings: Sequence[Recording]) -> OutputFolder:
    """Whether an id clashes goes into its item's fingerprint, since a clash renames its files."""
    return OutputFolder(run.folder, clashing(recording.id for recording in recordings))


def _finish(run: Run, summary: CacheSummary, usage: str, *other_tables: str) -> Outcome:
    summary.write(run.path(SUMMARY_FILE))
    hours = "" if summary.hours is None else f" ({summary.hours:,.2f} h)"
    line = f"Cached {summary.cached:,} recordings{hours}; {usage}"
    tables = StoredTables(run.folder, "recordings", *other_tables)
    return outcome_of(run, summary.cached, tables, summary.to_json(), [line])


def vad_spec(options: CacheVadOptions) -> StageSpec:
    """Declare `cache vad`."""
    return StageSpec(
        inputs=[options.manifest],
        read=partial(read_recordings, options.manifest, options),
        output=options.output_dir,
        cache_dir=options.cache_dir or options.output_dir,
    )


def cache_vad(options: CacheVadOptions) -> Outcome:
    """Fill the VAD cache and write each recording's activity. Table: `recordings`."""
    recordings, settings = read_recordings(options.manifest, options), VadSettings.part_of(options)
    options = options.model_copy(update={"cache_dir": vad_spec(options).cache_dir})
    with Run("cache vad", options.output_dir, options, vad_model(), FILES) as run:
        # Another cache folder must be filled too, unless it merely moved with the output.
        method = method_version(settings, run.cache_dir.removeprefix(run.folder))
        output = _output(run, recordings)
        row_of = partial(vad_row, vad=settings, cache_dir=run.cache_dir, output=output)
        items = look_up_all(run, recordings).items(method, lambda one: [one.id in output.clashes])
        run.claim_item_files("vad", (npz_name(output.name_of(one)) for one in recordings))
        results = run.map("vad", items, FunctionWorker(row_of, VAD_ROW))
        counts = _list_recordings(run, results, VAD_ROW, ["duration_s"])
        hours = counts.pop("duration_s") / 3600
        usage = f"other stages use them with --cache-dir {run.cache_dir}"
        return _finish(run, CacheSummary(**counts, hours=hours), usage)


def transcripts_spec(options: CacheTranscriptsOptions) -> StageSpec:
    """Declare `cache transcripts`."""
    whisper = WhisperSettings.part_of(options)
    return StageSpec(
        inputs=[options.manifest],
        read=partial(read_recordings, options.manifest, options),
        output=options.output_dir,
        cache_dir=options.cache_dir,
        models=[whisper],
        cost=lambda load: with_whisper(Cost(load), load, whisper),
    )


def _write_texts(run: Run, results: Results) -> None:
    with ExitStack() as stack:
        append = {
            name: stack.enter_context(table_writer(run.folder, name, schema))
            for name, schema in TEXT_TABLES.items()
        }
        for _, table in results.batches(list(TEXT_TABLES)):
            for name in TEXT_TABLES:
                append[name](unnested(table[name]))


def cache_transcripts(options: CacheTranscriptsOptions) -> Outcome:
    """Fill the cache with Whisper's words. Tables: `recordings`, `utterances` and `words`."""
    recordings, vad = read_recordings(options.manifest, options), VadSettings.part_of(options)
    transcriber = Transcriber.of(WhisperSettings.part_of(options))
    models, files = vad_model() | transcriber.describe(), [*FILES, *table_files(*TEXT_TABLES)]
    with Run("cache transcripts", options.output_dir, options, models, files) as run:
        device = choose_device(run, options)
        transcriber = replace(transcriber, cache_dir=run.cache_dir).on(device, options.device)
        items = look_up_all(run, recordings).items(
            method_version(vad, transcriber.model.version, run.cache_dir.removeprefix(run.folder)),
            lambda one: [call_version(one), stated_language(one, options.language)],
            costs.WHISPER if device == "cpu" else 0,
        )
        decode = decoding_map(run, device)
        row_of = partial(
            transcript_row,
            transcriber=transcriber,
            vad=vad,
            mono=MonoSettings.part_of(options),
            decoding_map=decode,
        )
        worker = FunctionWorker[Recording](row_of, TRANSCRIPT_ROW, transcriber.setup)
        pool = replace(POOLS[device], environment=WORKER_ENVIRONMENT)
        with noting_download():
            results = run.map("transcripts", items, worker, pool)
        _write_texts(run, results)
        counts = _list_recordings(run, results, TRANSCRIBED, ["duration_s"])
        hours = counts.pop("duration_s") / 3600
        usage = (
            f"read them in {run.path('utterances.csv')}; "
            f"scoring uses them with --transcribe --cache-dir {run.cache_dir}"
        )
        return _finish(run, CacheSummary(**counts, hours=hours), usage, *TEXT_TABLES)


def _read_all(options: CacheSignalsOptions | CacheMimiOptions) -> list[Recording]:
    found: dict[str, Recording] = {}
    for manifest in options.manifest:
        for recording in read_recordings(manifest, options):
            if found.setdefault(recording.id, recording).source != recording.source:
                raise InputError(f"the manifests give the id {recording.id!r} to two recordings")
    return [found[key] for key in sorted(found)]


def signals_spec(options: CacheSignalsOptions | CacheMimiOptions) -> StageSpec:
    """Declare `cache signals`, which reads and writes as `cache mimi` does."""
    return StageSpec(
        inputs=options.manifest,
        read=partial(_read_all, options),
        output=options.output_dir,
        cache_dir=options.cache_dir,
    )


def cache_signals(options: CacheSignalsOptions) -> Outcome:
    """Write each recording's six signals. Table: `recordings`, with counts of labelled frames."""
    recordings = _read_all(options)
    vad_cache_dir = options.vad_cache_dir and storage.absolute(options.vad_cache_dir)
    if vad_cache_dir == storage.absolute(options.output_dir):
        raise InputError("--output-dir must differ from --vad-cache-dir: their files share names")
    with Run("cache signals", options.output_dir, options, vad_model(), FILES) as run:
        source = ActivitySource(VadSettings.part_of(options), run.cache_dir, vad_cache_dir)
        output = _output(run, recordings)
        worker = FunctionWorker[Recording](
            partial(signal_row, source=source, output=output), SIGNAL_ROW
        )
        with buckets.listed_ahead(path for one in recordings for path in source.files(one.id)):
            items = look_up_all(run, recordings).items(
                method_version(source.vad),
                lambda one: [source.stamp(one.id), one.id in output.clashes],
            )
        run.claim_item_files("signals", (npz_name(output.name_of(one)) for one in recordings))
        counts = _list_recordings(
            run, run.map("signals", items, worker), worker.schema, worker.schema.names
        )
        usage = f"a recipe uses them with signal_label_cache_dir: {run.folder}"
        return _finish(run, CacheSummary(**counts), usage)


def mimi_spec(options: CacheMimiOptions) -> StageSpec:
    """Declare `cache mimi`."""

    def cost(load: InputLoad) -> Cost:
        return Cost(load.read_again(), load.duration_s * costs.MIMI, "with the model on CPUs")

    return replace(signals_spec(options), models=[options], cost=cost)


def cache_mimi(options: CacheMimiOptions) -> Outcome:
    """Write each recording's Mimi features. Table: `recordings`."""
    from turnnat_ray.models.audio_info import describe_mimi

    recordings, mimi = _read_all(options), describe_mimi(options)
    with Run("cache mimi", options.output_dir, options, {"mimi": asdict(mimi)}, FILES) as run:
        device, source = choose_device(run, options), ActivitySource(VadSettings(), run.cache_dir)
        rate = costs.MIMI if device == "cpu" else 0
        method, output = method_version(mimi.version()), _output(run, recordings)
        items = look_up_all(run, recordings).items(
            method, lambda one: [one.id in output.clashes], rate
        )
        decode = decoding_map(run, device)
        row_of = partial(
            mimi_row, mimi=mimi, device=device, decoding_map=decode, source=source, output=output
        )
        worker = FunctionWorker[Recording](row_of, MIMI_ROW, partial(mimi_encoder, mimi, device))
        names = (name for one in recordings for name in feature_names(output.name_of(one)))
        run.claim_item_files("mimi", names)
        results = run.map("mimi", items, worker, POOLS[device])
        counts = _list_recordings(run, results, worker.schema, worker.schema.names)
        usage = f"a recipe uses them with mimi_feature_root: {run.folder}"
        return _finish(run, CacheSummary(**counts, mimi=mimi.version()), usage)
