"""What a perturbation run found and made: its manifest of pairs, its tables and its summary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from turnnat_ray.arrays import Bools, Ints
from turnnat_ray.corpus.recording import CarriedColumns, Recording, column_names
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.io.tables import csv_writer, table_files, table_writer, write_csv
from turnnat_ray.perturb.settings import EditType
from turnnat_ray.perturb.writing import PlannedPair


class Offer(NamedTuple):
    """What one recording offers for one type of edit."""

    recording: Recording
    edit_type: EditType
    n_candidates: int
    rejected: dict[str, int]
    """How many places failed, by reason."""
    warnings: str


class TypeCounts(Document):
    """The pairs of one type."""

    requested: int
    planned: int
    written: int
    recordings: int
    shortfall: int
    rejected_places: dict[str, int]


class PerturbSummary(Document):
    """The pairs of a split."""

    pairs: int
    recordings: int
    recordings_surveyed: int
    by_type: dict[str, TypeCounts]


def list_reasons(reasons: Mapping[str, int], limit: int | None = None) -> str:
    """List reasons with their counts, the commonest first.

    >>> list_reasons({"too loud": 2, "too short": 1200})
    'too short (1,200); too loud (2)'
    """
    ranked = sorted(reasons.items(), key=lambda entry: (-entry[1], entry[0]))[:limit]
    return "; ".join(f"{reason} ({count:,})" for reason, count in ranked)


def count_type(
    edit_type: EditType,
    n_requested: int,
    offers: Iterable[Offer],
    pairs: Sequence[PlannedPair],
    is_written: Bools,
) -> TypeCounts:
    """Count one type among all the offers and planned pairs."""
    own = [place for place, pair in enumerate(pairs) if pair.edit_type == edit_type]
    rejected: Counter[str] = Counter()
    for offer in offers:
        if offer.edit_type == edit_type:
            rejected.update(offer.rejected)
    return TypeCounts(
        requested=n_requested,
        planned=len(own),
        written=int(is_written[own].sum()),
        recordings=len({pairs[place].recording.id for place in own}),
        shortfall=n_requested - len(own),
        rejected_places=dict(sorted(rejected.items())),
    )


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


def table_names(split: str) -> list[str]:
    """Return the files that a split's tables and summary take."""
    ends = ("generation_log.csv", "failures.csv", "summary.json")
    return [
        *table_files(f"manifests/{split}"),
        f"manifests/{split}_all_sessions.csv",
        f"generated_{split}_rows.csv",
        *(f"{split}_{end}" for end in ends),
    ]


class PairTables:
    """Writes one split's tables into the output folder."""

    def __init__(self, folder: str, split: str, recordings: list[Recording]) -> None:
        self._path = partial(storage.join, folder)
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

    def write_pairs(
        self, pairs: list[PlannedPair], rendered: Iterable[tuple[Ints, pa.Table]]
    ) -> None:
        """List the pairs. `rendered` has positions in `pairs` with their rows of `PAIR_ROW`."""
        split = self._split
        # The source's own names and times would be read as the pair's.
        manifest = CarriedColumns(
            column_names(self._recordings),
            MANIFEST,
            [*MANIFEST.names, "pair_id", "duration_s", "score_from_s", "score_until_s"],
        )
        generated = CarriedColumns(column_names(self._recordings), GENERATED)
        with (
            table_writer(self._path("manifests"), split, manifest.schema) as to_manifest,
            csv_writer(
                self._path("manifests", f"{split}_all_sessions.csv"), manifest.schema
            ) as to_copy,
            csv_writer(self._path(f"generated_{split}_rows.csv"), generated.schema) as to_generated,
        ):
            for positions, table in rendered:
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

    def write_log(
        self,
        offers: list[Offer],
        pairs: list[PlannedPair],
        unread: Mapping[str, str],
        unrendered: Mapping[str, str],
    ) -> None:
        """List what each recording gave, and why some gave nothing.

        `unread` and `unrendered` are reasons for failure, by recording id and by pair name.
        """
        n_pairs = Counter((pair.recording.id, pair.edit_type) for pair in pairs)
        rows = [
            self._source_cells(offer.recording, offer.edit_type)
            | {
                "n_candidates": offer.n_candidates,
                "n_pairs": n_pairs[offer.recording.id, offer.edit_type],
                "warnings": offer.warnings,
                "reason": list_reasons(offer.rejected),
                "compact_reason": list_reasons(offer.rejected, 1),
            }
            for offer in sorted(offers, key=lambda offer: offer.recording.id)
        ]
        write_csv(self._path(f"{self._split}_generation_log.csv"), pa.Table.from_pylist(rows, LOG))

        rejected = [row for row in rows if not row["n_candidates"]]
        by_name = {pair.name: pair for pair in pairs}
        failed = [(self._recordings[self._places[key]], "", why) for key, why in unread.items()]
        failed += [
            (by_name[k].recording, by_name[k].edit_type, why) for k, why in unrendered.items()
        ]
        rejected += [
            self._source_cells(recording, edit_type) | {"reason": why, "compact_reason": "failed"}
            for recording, edit_type, why in failed
        ]
        write_csv(
            self._path(f"{self._split}_failures.csv"), pa.Table.from_pylist(rejected, REJECTED)
        )
