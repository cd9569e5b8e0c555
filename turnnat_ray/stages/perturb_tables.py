"""The perturbation stage's reducer: the manifest of pairs, the bookkeeping and the shortfall."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa

from turnnat_ray import storage
from turnnat_ray.corpus.recording import Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.engine.run import Run
from turnnat_ray.perturb.settings import EDIT_TYPES, EditType
from turnnat_ray.stages.items import CarriedColumns
from turnnat_ray.stages.options.perturb import PerturbOptions
from turnnat_ray.stages.outcome import Display
from turnnat_ray.stages.perturb_workers import PlannedPair, RenderWorker
from turnnat_ray.tables import csv_writer, table_files, table_writer, write_csv

SHOWN_REASONS = 3


class Finding(NamedTuple):
    """What the survey found in one recording for one type."""

    recording: Recording
    edit_type: EditType
    n_candidates: int
    reasons: dict[str, int]
    warnings: str


def _schema(names: str, **other_types: pa.DataType) -> pa.Schema:
    return pa.schema([(name, other_types.get(name, pa.string())) for name in names.split()])


_SOURCE = "source_natural_stem source_natural_global_index"
_COUNTS = dict.fromkeys(
    ("source_natural_global_index", "requested_edit_count", "requested_edit_counts",
     "actual_edit_count", "num_edits", "n_candidates", "n_pairs"),
    pa.int64(),
)  # fmt: skip
MANIFEST = _schema(
    "id session_id source_type audio_path json_path tar_path member_flac member_json duration_sec "
    "language session_type split natural_audio_path natural_json_path timing_path "
    "natural_timing_path edit_type source_natural_stem edit_start_s edit_end_s",
    **dict.fromkeys(("duration_sec", "edit_start_s", "edit_end_s"), pa.float64()),
)
GENERATED = _schema(
    f"{_SOURCE} assigned_edit_type unnatural_stem unnatural_wav_path unnatural_json_path edit_type "
    "requested_edit_count actual_edit_count num_edits truncated edits_json",
    truncated=pa.bool_(),
    **_COUNTS,
)
LOG = _schema(
    f"{_SOURCE} assigned_edit_type requested_edit_counts n_candidates n_pairs warnings", **_COUNTS
)
REJECTED = _schema(
    f"{_SOURCE} edit_type requested_edit_count participant1_abs participant2_abs "
    "reason compact_reason",
    **_COUNTS,
)


def manifest_path(options: PerturbOptions) -> str:
    return storage.join(storage.absolute(options.out_root), "manifests", f"{options.split}.csv")


def table_names(split: str) -> list[str]:
    """Return the files that `write_tables` writes."""
    ends = ("generation_log.csv", "failures.csv", "summary.json")
    return [
        *table_files(f"manifests/{split}"),
        f"manifests/{split}_all_sessions.csv",
        f"generated_{split}_rows.csv",
        *(f"{split}_{end}" for end in ends),
    ]


def _listed(reasons: dict[str, int], most: int | None = None) -> str:
    ranked = sorted(reasons.items(), key=lambda entry: (-entry[1], entry[0]))[:most]
    return "; ".join(f"{reason} ({count:,})" for reason, count in ranked)


class _Reducer:
    def __init__(self, run: Run, split: str, recordings: list[Recording]) -> None:
        self._run = run
        self._split = split
        self._recordings = recordings
        self._places = {recording.id: place for place, recording in enumerate(recordings)}

    def _source_cells(self, recording: Recording, edit_type: str) -> dict[str, Any]:
        return {
            "source_natural_stem": recording.id,
            "source_natural_global_index": self._places[recording.id],
            "participant1_abs": recording.paths[0],
            "participant2_abs": recording.paths[-1],
            "edit_type": edit_type,
            "assigned_edit_type": edit_type,
            "requested_edit_count": 1,
            "requested_edit_counts": 1,
        }

    def _pair_cells(self, pair: PlannedPair) -> dict[str, Any]:
        files = pair.files(self._split)
        return {
            **self._source_cells(pair.recording, pair.edit_type),
            **dict.fromkeys(("id", "session_id", "unnatural_stem"), pair.name),
            **{column: f"../{path}" for column, path in files.items()},
            "source_type": "file",
            "language": pair.recording.columns.get("language"),
            "session_type": "dyadic",
            "split": self._split,
            "unnatural_wav_path": files.get("audio_path"),
            "unnatural_json_path": files["json_path"],
            "actual_edit_count": 1,
            "num_edits": 1,
            "truncated": False,
        }

    def write_pairs(self, pairs: list[PlannedPair], rendered: Results) -> None:
        run, split = self._run, self._split
        # The source's own names and times would be read as the pair's.
        manifest = CarriedColumns(
            self._recordings, MANIFEST, [*MANIFEST.names, "pair_id", "duration_s", "score_from_s"]
        )
        generated = CarriedColumns(self._recordings, GENERATED)
        with (
            table_writer(run.path("manifests"), split, manifest.schema) as to_manifest,
            csv_writer(
                run.path("manifests", f"{split}_all_sessions.csv"), manifest.schema
            ) as to_copy,
            csv_writer(run.path(f"generated_{split}_rows.csv"), generated.schema) as to_generated,
        ):
            for positions, table in rendered.batches(RenderWorker.schema.names):
                batch = [pairs[position] for position in positions]
                sources = [pair.recording for pair in batch]
                rows = [
                    self._pair_cells(p) | row
                    for p, row in zip(batch, table.to_pylist(), strict=True)
                ]
                to_manifest(
                    listed := manifest.added_to(pa.Table.from_pylist(rows, MANIFEST), sources)
                )
                to_copy(listed)
                to_generated(generated.added_to(pa.Table.from_pylist(rows, GENERATED), sources))

    def write_log(self, findings: list[Finding], pairs: list[PlannedPair]) -> None:
        n_pairs = Counter((pair.recording.id, pair.edit_type) for pair in pairs)
        rows = [
            self._source_cells(finding.recording, finding.edit_type)
            | {
                "n_candidates": finding.n_candidates,
                "n_pairs": n_pairs[finding.recording.id, finding.edit_type],
                "warnings": finding.warnings,
                "reason": _listed(finding.reasons),
                "compact_reason": _listed(finding.reasons, 1),
            }
            for finding in sorted(findings, key=lambda finding: finding.recording.id)
        ]
        write_csv(
            self._run.path(f"{self._split}_generation_log.csv"), pa.Table.from_pylist(rows, LOG)
        )

        rejected = [row for row in rows if not row["n_candidates"]]
        by_name = {pair.name: pair for pair in pairs}
        for failure in self._run.failures.to_pylist():
            if failure["step"] == "survey":
                cells = self._source_cells(self._recordings[self._places[failure["id"]]], "")
            else:
                cells = self._source_cells(
                    (pair := by_name[failure["id"]]).recording, pair.edit_type
                )
            rejected.append(cells | {"reason": failure["reason"], "compact_reason": "failed"})
        write_csv(
            self._run.path(f"{self._split}_failures.csv"), pa.Table.from_pylist(rejected, REJECTED)
        )


def write_tables(
    run: Run,
    options: PerturbOptions,
    recordings: list[Recording],
    findings: list[Finding],
    pairs: list[PlannedPair],
    rendered: Results,
) -> tuple[dict[str, Any], list[Display | str]]:
    """Write every table and `<split>_summary.json`; return that summary and what to print."""
    reducer = _Reducer(run, options.split, recordings)
    reducer.write_pairs(pairs, rendered)
    reducer.write_log(findings, pairs)

    by_type: dict[str, dict[str, Any]] = {}
    notes = []
    for kind in (kind for kind in EDIT_TYPES if kind in options.types):
        planned = [
            (pair, done)
            for pair, done in zip(pairs, rendered.is_done, strict=True)
            if pair.edit_type == kind
        ]
        reasons: Counter[str] = Counter()
        for finding in findings:
            reasons.update(finding.reasons if finding.edit_type == kind else {})
        by_type[kind] = {
            "requested": options.per_type,
            "planned": len(planned),
            "written": sum(bool(done) for _, done in planned),
            "recordings": len({pair.recording.id for pair, _ in planned}),
            "shortfall": options.per_type - len(planned),
            "rejected_places": dict(sorted(reasons.items())),
        }
        if missing := by_type[kind]["shortfall"]:
            why = _listed(reasons, SHOWN_REASONS)
            notes.append(f"{kind} is {missing:,} short: {why}")
    if warned := {f.recording.id: f.warnings for f in findings if f.warnings}:
        first = min(warned)
        notes.append(
            f"{len(warned):,} recording(s) have warnings, such as {first}: {warned[first]}"
        )
    summary = {
        "pairs": len(rendered),
        "recordings": len(recordings),
        "recordings_surveyed": len({finding.recording.id for finding in findings}),
        "by_type": by_type,
    }
    storage.write_json(run.path(f"{options.split}_summary.json"), summary)
    shown = ("requested", "planned", "written", "recordings")
    table = Display(
        "Pairs",
        ["type", *shown],
        [[kind, *(f"{counts[name]:,}" for name in shown)] for kind, counts in by_type.items()],
    )
    manifest = manifest_path(options)
    return summary | {"manifest": manifest}, [table, *notes, f"Manifest: {manifest}"]
