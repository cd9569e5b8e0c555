"""The perturbation stage: survey recordings, choose pairs, render them."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from turnnat_ray import storage
from turnnat_ray.corpus.manifest import read_recordings
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.transcripts import transcript_paths
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.shards import ShardFolder
from turnnat_ray.engine.work import Item
from turnnat_ray.errors import RunError
from turnnat_ray.perturb.quota import Choice, choose
from turnnat_ray.perturb.settings import (
    EDIT_TYPES,
    EditSettings,
    EditType,
    LevelSettings,
    TurnSettings,
)
from turnnat_ray.stages.items import activity_cost_s, method_version, vad_model
from turnnat_ray.stages.options.perturb import PerturbOptions
from turnnat_ray.stages.outcome import Outcome, conclude
from turnnat_ray.stages.perturb_tables import Finding, table_names, write_tables
from turnnat_ray.stages.perturb_workers import PlannedPair, RenderWorker, SurveyWorker
from turnnat_ray.tables import StoredTables

MIN_WAVE = 200
RENDER_COST_S = 0.05


@dataclass
class _Survey:
    findings: list[Finding] = field(default_factory=list)
    waves: list[tuple[list[Recording], Results]] = field(default_factory=list)

    def counts(self) -> dict[EditType, dict[str, int]]:
        counts: dict[EditType, dict[str, int]] = defaultdict(dict)
        for finding in self.findings:
            counts[finding.edit_type][finding.recording.id] = finding.n_candidates
        return counts


def _input_version(recording: Recording) -> str:
    transcripts = [path and [path, storage.stamp(path)] for path in transcript_paths(recording)]
    return storage.fingerprint(recording.id, recording.version(), transcripts)


def _survey(
    run: Run, recordings: list[Recording], worker: SurveyWorker, options: PerturbOptions
) -> _Survey:
    """Survey recordings in a seeded order, until each quota can come from distinct ones.

    A hundred pairs from a huge corpus thus decode only a little of it.
    """
    version = method_version(worker.types, worker.turns, worker.edits, worker.seed, worker.most)
    place = {r.id: storage.seed_from(options.seed, r.id) for r in recordings}
    remaining = sorted(recordings, key=lambda recording: place[recording.id])
    survey, size = _Survey(), max(MIN_WAVE, 2 * options.per_type * len(worker.types))
    n_able: Counter[str] = Counter()
    while remaining and any(n_able[kind] < options.per_type for kind in worker.types):
        wave, remaining = sorted(remaining[:size], key=lambda r: r.id), remaining[size:]
        items = [
            Item(r.id, storage.fingerprint(version, _input_version(r)), activity_cost_s(r), r)
            for r in wave
        ]
        results = run.map("survey", items, worker)
        survey.waves.append((wave, results))
        for position, row in results.rows(["warnings", "counts", "reasons_json"]):
            warnings = row.pop("warnings")
            for kind, count, reasons in zip(worker.types, *row.values(), strict=True):
                survey.findings.append(
                    Finding(wave[position], kind, count, json.loads(reasons), warnings)
                )
                n_able[kind] += count > 0
        size *= 2
    survey.findings.sort(key=lambda finding: place[finding.recording.id])
    return survey


def _pair_name(choice: Choice) -> str:
    kind = choice.edit_type + ("__interrupt" if choice.edit_type == "early_entry" else "")
    repeat = f"__v{choice.rank + 1}" if choice.rank else ""
    return f"{storage.safe_name(choice.recording_id)}__{kind}__k1{repeat}"


def _plan(survey: _Survey, worker: SurveyWorker, per_type: int) -> list[PlannedPair]:
    chosen = defaultdict(list)
    for choice in choose(survey.counts(), per_type):
        chosen[choice.recording_id].append(choice)
    pairs = []
    for wave, results in survey.waves:
        for position, row in results.rows(["candidates_json"]):
            candidates = dict(zip(worker.types, row["candidates_json"], strict=True))
            pairs += [
                PlannedPair(
                    _pair_name(c), c.edit_type, wave[position], candidates[c.edit_type][c.rank]
                )
                for c in chosen.get(wave[position].id, ())
            ]
    return sorted(pairs, key=lambda pair: pair.name)


def generate_pairs(options: PerturbOptions) -> Outcome:
    """Write pairs and their manifest, whose path is `summary["manifest"]`.

    The one table, named after the split, is that manifest.
    """
    recordings = read_recordings(options.natural_csv, options)
    turns, levels = TurnSettings.part_of(options), LevelSettings.part_of(options)
    with Run("perturb", options.out_root, options, vad_model(), table_names(options.split)) as run:
        surveyor = SurveyWorker(
            tuple(kind for kind in EDIT_TYPES if kind in options.types),
            turns,
            EditSettings.part_of(options),
            options.seed,
            options.max_per_recording,
            run.cache_dir,
        )
        survey = _survey(run, recordings, surveyor, options)
        unread = run.failures
        if not survey.findings:
            raise RunError(f"no recording could be read; for example: {unread['reason'][0]}")
        pairs = _plan(survey, surveyor, options.per_type)

        version = method_version(turns, levels, options.seed)
        items = [
            Item(
                pair.name,
                storage.fingerprint(
                    version, pair.name, _input_version(pair.recording), pair.candidate_json
                ),
                RENDER_COST_S,
                pair,
            )
            for pair in pairs
        ]
        step = f"render-{options.split}"
        renderer = RenderWorker(
            turns, levels, options.seed, options.split, run.folder, run.cache_dir
        )
        run.map(step, items[options.shard_index :: options.num_shards], renderer)
        # Other parts of the plan may have been rendered into this folder too.
        rendered = Results(ShardFolder(run.folder, step), items)
        # A source that is away may come back, and its clips cannot be made again without it.
        rendered.remove_stale_outputs(
            tuple(f"{storage.safe_name(i)}__" for i in unread["id"].to_pylist())
        )
        summary, display = write_tables(run, options, recordings, survey.findings, pairs, rendered)
    tables = StoredTables(run.path("manifests"), options.split)
    # A part that the plan leaves empty is no fault.
    n_usable = len(rendered) or (len(pairs) if len(pairs) <= options.shard_index else 0)
    return conclude(run, n_usable, tables, summary, display)
