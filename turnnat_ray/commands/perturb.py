"""`perturb`: surveying recordings, choosing pairs and rendering them."""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from turnnat_ray.call import call_version
from turnnat_ray.commands import costs
from turnnat_ray.commands.options.perturbing import PerturbOptions
from turnnat_ray.commands.outcome import Outcome, outcome_of
from turnnat_ray.commands.planning import (
    Cost,
    InputLoad,
    StageSpec,
    look_up_all,
    method_version,
    vad_model,
)
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.errors import RunError
from turnnat_ray.io import storage
from turnnat_ray.io.storage import clashing, file_id
from turnnat_ray.io.tables import StoredTables
from turnnat_ray.perturb.candidates import choose
from turnnat_ray.perturb.settings import EditSettings, EditType, LevelSettings, TurnSettings
from turnnat_ray.perturb.tables import Offer, PairTables, PerturbSummary, count_type, table_names
from turnnat_ray.perturb.writing import (
    PAIR_ROW,
    PairWriter,
    PlannedPair,
    RenderWorker,
    SurveyWorker,
    pair_name,
)
from turnnat_ray.report.pages.perturb import perturb_display
from turnnat_ray.work import Item

MIN_WAVE = 200


class _Wave(NamedTuple):
    """Some recordings that were surveyed together."""

    recordings: list[Recording]
    results: Results


def _first_wave_size(options: PerturbOptions) -> int:
    return max(MIN_WAVE, 2 * options.n_pairs)


def _survey(
    run: Run, recordings: list[Recording], options: PerturbOptions
) -> tuple[list[Offer], list[_Wave]]:
    """Survey recordings in a seeded order, until each quota can come from distinct ones.

    A hundred pairs from a huge corpus thus decode only a little of it.
    """
    types, turns, edits = (
        options.edit_types,
        TurnSettings.part_of(options),
        EditSettings.part_of(options),
    )
    settings = types, turns, edits, options.seed, options.max_per_recording
    worker, method = SurveyWorker(*settings, run.cache_dir), method_version(*settings)
    place = {r.id: storage.seed_from(options.seed, r.id) for r in recordings}
    remaining = sorted(recordings, key=lambda recording: place[recording.id])
    offers, waves, size = [], [], _first_wave_size(options)
    n_able: Counter[str] = Counter()
    while remaining and any(n_able[kind] < options.per_type for kind in types):
        wave, remaining = sorted(remaining[:size], key=lambda r: r.id), remaining[size:]
        results = run.map("survey", look_up_all(run, wave).items(method, call_version), worker)
        waves.append(_Wave(wave, results))
        for position, row in results.rows(["warnings", "offers"]):
            for one in row["offers"]:
                kind, count, rejected = one["edit_type"], one["n_candidates"], dict(one["rejected"])
                offers.append(Offer(wave[position], kind, count, rejected, row["warnings"]))
                n_able[kind] += count > 0
        size *= 2
    return sorted(offers, key=lambda offer: place[offer.recording.id]), waves


def _choose_pairs(
    offers: list[Offer], waves: list[_Wave], per_type: int, clashes: frozenset[str]
) -> list[PlannedPair]:
    counts: dict[EditType, dict[str, int]] = defaultdict(dict)
    for offer in offers:
        counts[offer.edit_type][offer.recording.id] = offer.n_candidates
    chosen = defaultdict(list)
    for choice in choose(counts, per_type):
        chosen[choice.recording_id].append(choice)
    pairs = []
    for recordings, results in waves:
        for position, row in results.rows(["candidates_json"]):
            recording, candidates = recordings[position], dict(row["candidates_json"])
            for choice in chosen.get(recording.id, ()):
                name = pair_name(choice._replace(recording_id=file_id(recording.id, clashes)))
                candidate = candidates[choice.edit_type][choice.rank]
                pairs.append(PlannedPair(name, choice.edit_type, recording, candidate))
    return sorted(pairs, key=lambda pair: pair.name)


def _render(run: Run, step: str, pairs: list[PlannedPair], options: PerturbOptions) -> Results:
    """Render this part of the plan, and return all of it that the folder holds."""
    turns, levels = TurnSettings.part_of(options), LevelSettings.part_of(options)
    method, items = method_version(turns, levels, options.seed), []
    sources = look_up_all(run, list({pair.recording.id: pair.recording for pair in pairs}.values()))
    by_id = {one.id: one for one in sources.items(method, call_version)}
    for pair in pairs:
        source = by_id[pair.recording.id]
        fingerprint = storage.fingerprint(source.fingerprint, pair.name, pair.candidate_json)
        cost_s = costs.RENDERING_A_PAIR_S
        items.append(Item(pair.name, fingerprint, cost_s, pair, source.change_mark))
    writer = PairWriter(turns, levels, options.seed, options.split, run.folder)
    worker = RenderWorker(writer, run.cache_dir)
    run.claim_item_files(step, (f for one in pairs for f in one.files(options.split).values()))
    run.map(step, items[options.shard_index :: options.num_shards], worker)
    return run.stored(step, items, worker)


def _cost(options: PerturbOptions, load: InputLoad) -> Cost:
    load = load.scaled(min(1, _first_wave_size(options) / load.n_recordings))
    cpu_s = load.duration_s * costs.FINDING_EDITS + options.n_pairs * costs.RENDERING_A_PAIR_S
    clips_s = 2 * options.n_pairs * options.max_context_s
    audio_s = clips_s if load.cold_s or load.warm_bytes else 0
    n_bytes, rate = audio_s * costs.CLIP_BYTES_PER_S, costs.TYPICAL_AUDIO.hearing_rate
    clips = InputLoad(2 * options.n_pairs, clips_s, audio_s, n_bytes, hearing_s=audio_s * rate)
    return Cost(load, cpu_s, "more if suitable places are rare", clips)


def spec(options: PerturbOptions) -> StageSpec:
    """Declare `perturb`."""
    return StageSpec(
        inputs=[options.natural_csv],
        read=partial(read_recordings, options.natural_csv, options),
        output=options.out_root,
        cache_dir=options.cache_dir,
        cost=partial(_cost, options),
    )


def generate_pairs(options: PerturbOptions) -> Outcome:
    """Write pairs and their manifest, whose path is `summary["manifest"]`.

    The one table, named after the split, is that manifest.
    """
    recordings, split = read_recordings(options.natural_csv, options), options.split
    with Run("perturb", options.out_root, options, vad_model(), table_names(split)) as run:
        offers, waves = _survey(run, recordings, options)
        unread, step = run.reasons("survey"), f"render-{split}"
        if not offers:
            raise RunError(
                f"no recording could be read; for example: {next(iter(unread.values()))}"
            )
        clashes = clashing(recording.id for recording in recordings)
        pairs = _choose_pairs(offers, waves, options.per_type, clashes)
        rendered = _render(run, step, pairs, options)
        # A source that is away may come back, and its clips cannot be made again without it.
        stems = (storage.safe_name(file_id(key, clashes)) for key in unread)
        rendered.remove_stale_outputs(tuple(f"{stem}__" for stem in stems))

        writer = PairTables(run.folder, split, recordings)
        writer.write_pairs(pairs, rendered.batches(PAIR_ROW.names))
        writer.write_log(offers, pairs, unread, run.reasons(step))
        summary = PerturbSummary(
            pairs=len(rendered),
            recordings=len(recordings),
            recordings_surveyed=len({offer.recording.id for offer in offers}),
            by_type={
                kind: count_type(kind, options.per_type, offers, pairs, rendered.is_done)
                for kind in options.edit_types
            },
        )
        summary.write(run.path(f"{split}_summary.json"))
    manifest = run.path("manifests", f"{split}.csv")
    # A part that the plan leaves empty is no fault.
    n_usable = len(rendered) or (len(pairs) if len(pairs) <= options.shard_index else 0)
    return outcome_of(
        run,
        n_usable,
        StoredTables(run.path("manifests"), split),
        summary.to_json() | {"manifest": manifest},
        perturb_display(summary, offers, manifest, options.shard_index, options.num_shards),
    )
