"""Writing a scoring run's tables, one batch of items at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.recording import BLANK, CarriedColumns, Entry, Pair, Recording, clips_of
from turnnat_ray.io.tables import Row, table_writer, unnested
from turnnat_ray.scoring.measures.catalog import PAIRED_COLUMNS, PAIRED_SCORES
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL, SCORE_1_5
from turnnat_ray.scoring.rows import (
    DETAIL_TABLES,
    DIALOGUE_TABLE,
    ITEM,
    SAMPLES_ROW,
    SAMPLES_TABLE,
    SEGMENT,
)
from turnnat_ray.scoring.settings import OutputSettings

_SEGMENT_LABELS = ("segment_id", "condition", "pair_id", "version", "edit_type", "audio_path")
_PER_CLIP = ("segment_id", "audio_path", *(column.name for column in PAIRED_COLUMNS))
# What `score-pair` calls them in the published code.
_SINGLE_PAIR_NAMES = {
    "perturbation_type": "edit_type",
    "natural_audio_path": "original_audio_path",
    "perturbed_audio_path": "edited_audio_path",
    "natural_dialog_nll": "original_dialog_nll",
    "perturbed_dialog_nll": "edited_dialog_nll",
    "perturbed_more_unnatural": "edited_more_unnatural",
}
_NOT_CARRIED = ("pair_id", "edit_type", "source_natural_stem")


SUMMED_TABLE = "shards/summed"
"""A large run's `ScoredBatch`es, from which a rerun sums up the parts that have not changed."""
SHOWN_TABLE = "shards/shown"
"""All that a report needs to draw and play any one entry, by its id."""
SHOWN_COLUMNS = ["segments", "speaker_scores", "moments", "timelines", "audio"]
"""What that table takes of an `ITEM`."""
_SHOWN_LABELS = pa.schema(
    {"id": pa.string(), "group": pa.string()}
    | {"edit_s": pa.list_(pa.float64()), "sidecar": pa.list_(pa.string())}
)
WITHOUT_CSV = (SAMPLES_TABLE, SHOWN_TABLE, SUMMED_TABLE)
SCORE_TABLES = ("segment_scores", "pair_scores", *DETAIL_TABLES, *WITHOUT_CSV)


class TableLayout(NamedTuple):
    """What decides the optional tables and columns."""

    output: OutputSettings
    single: bool
    """Whether the run is of one file or pair given on the command line."""
    has_pairs: bool = False
    carried: Sequence[str] = ()
    """The manifest's columns that are carried over."""
    group_by: str | None = None

    @property
    def tables(self) -> list[str]:
        """The names of the tables that users read."""
        unwanted = {
            "pair_scores": not self.has_pairs,
            "frame_scores": not self.output.save_frame_scores,
        }
        return [name for name in SCORE_TABLES if name not in WITHOUT_CSV and not unwanted.get(name)]


def _labels(entry: Entry) -> list[tuple[str | None, ...]]:
    if isinstance(entry, Recording):
        return [(entry.id, None, None, None, None, entry.paths[0])]
    return [
        (clip.id, condition, entry.id, version, entry.edit_type, clip.paths[0])
        for clip, condition, version in (
            (entry.natural, "natural", "original"),
            (entry.edited, "edited", "edited"),
        )
    ]


def segment_table(entries: Sequence[Entry], scores: pa.Table, layout: TableLayout) -> pa.Table:
    """Return rows of `segment_scores`, without the manifest's own columns."""
    labels = [label for entry in entries for label in _labels(entry)]
    columns = {
        name: pa.array([label[index] for label in labels], pa.string())
        for index, name in enumerate(_SEGMENT_LABELS)
    }
    table = pa.table(columns | dict(zip(scores.column_names, scores.columns, strict=True)))
    return table if layout.output.nll_scale else table.drop_columns(SCORE_1_5.name)


def _pair_table(pairs: Sequence[Pair], segments: pa.Table, layout: TableLayout) -> pa.Table:
    natural, edited = (segments.filter(pc.field("version") == v) for v in ("original", "edited"))
    delta = pc.subtract(edited[DIALOG_NLL.name], natural[DIALOG_NLL.name])
    columns = {
        "pair_id": edited["pair_id"],
        "edit_type": edited["edit_type"],
        **{f"original_{name}": natural[name] for name in _PER_CLIP},
        **{f"edited_{name}": edited[name] for name in _PER_CLIP},
        "delta_nll": delta,
        "edited_more_unnatural": pc.greater(delta, 0),
        **{
            f"delta_{score.name}": pc.subtract(edited[score.name], natural[score.name])
            for score in PAIRED_SCORES
            if score is not DIALOG_NLL
        },
        "source_natural_stem": pa.array([pair.source_id for pair in pairs], pa.string()),
    }
    if layout.single:
        columns |= {name: columns[same_as] for name, same_as in _SINGLE_PAIR_NAMES.items()}
    return pa.table(columns)


def shown_labels(entry: Entry, group_by: str | None) -> Row:
    """Return what an entry's row of `SHOWN_TABLE` holds beside its results."""
    if isinstance(entry, Pair):
        place = {"edit_s": entry.stated_edit_s, "sidecar": entry.sidecar[:2]}
        return {"id": entry.id, "group": entry.edit_type, **place}
    return {"id": entry.id, "group": group_by and (entry.columns.get(group_by) or BLANK)}


class ScoredBatch(NamedTuple):
    """All that a run's figures and highlights need of some entries' results."""

    segments: pa.Table
    """A row for each clip, with its `breakdown_kind`."""
    speakers: pa.Table
    """Two rows for each clip, with their samples."""
    moments: pa.Table
    faults: pa.Table
    chances: pa.Table
    """How many rows of `floor` have each combination of the `_CHANCE_KEYS`."""

    def clips(self, positions: Ints) -> Ints:
        """Return its clips' places among all the run's clips, given its entries' positions."""
        n_each = len(self.segments) // len(positions)
        return (n_each * positions[:, None] + np.arange(n_each)).ravel()

    def as_row(self) -> pa.Table:
        """Return one row, in which each cell lists the rows of one table."""
        structs = (table.to_struct_array().combine_chunks() for table in self)
        return pa.table(
            [pa.ListArray.from_arrays([0, len(one)], one) for one in structs], self._fields
        )

    @classmethod
    def of_rows(cls, rows: pa.Table) -> "ScoredBatch":
        """Join the batches that `as_row` gave."""
        return cls(*map(unnested, rows.columns))


_CHANCE_KEYS = ["role", "outcome", "chance", "fault", "follows"]


def _scored_batch(entries: Sequence[Entry], items: pa.Table, layout: TableLayout) -> ScoredBatch:
    segments = segment_table(entries, unnested(items["segments"]), layout)
    chances = unnested(items["floor"]).group_by(_CHANCE_KEYS, use_threads=False)
    return ScoredBatch(
        segments.append_column("breakdown_kind", unnested(items["timelines"])["breakdown_kind"]),
        unnested(items["speaker_scores"]),
        unnested(items["moments"]),
        unnested(items["faults"]).select(["segment_id", "fault", "severity", "longest_stage"]),
        chances.aggregate([([], "count_all")]),
    )


def write_score_tables(
    folder: str,
    entries: Sequence[Entry] | Mapping[int, Entry],
    batches: Iterable[tuple[Ints, pa.Table]],
    layout: TableLayout,
    on_batch: Callable[[Ints, ScoredBatch], None],
    part: str = "",
) -> None:
    """Write the run's tables as CSV and Parquet, or one part of each.

    `batches` are positions in `entries` with their `ITEM` rows; `on_batch` sees each once.
    """
    no_segments = segment_table([], SEGMENT.empty_table(), layout)

    def carried(own: pa.Table) -> CarriedColumns:
        return CarriedColumns(layout.carried, own.schema, _NOT_CARRIED if layout.has_pairs else ())

    for_segments, for_pairs = carried(no_segments), carried(_pair_table([], no_segments, layout))
    for_dialogue = carried(DETAIL_TABLES[DIALOGUE_TABLE].empty_table())
    schemas = {
        "segment_scores": for_segments.schema,
        "pair_scores": for_pairs.schema,
        **DETAIL_TABLES,
        DIALOGUE_TABLE: for_dialogue.schema,
    }
    with ExitStack() as stack:
        append = {
            name: stack.enter_context(table_writer(folder, name, schemas[name], part))
            for name in layout.tables
        }
        append_samples = stack.enter_context(
            table_writer(folder, SAMPLES_TABLE, SAMPLES_ROW, part, csv_name=None)
        )
        shown = pa.schema([*_SHOWN_LABELS, *map(ITEM.field, SHOWN_COLUMNS)])
        append_shown = stack.enter_context(
            table_writer(folder, SHOWN_TABLE, shown, part, csv_name=None)
        )
        for positions, items in batches:
            own = [entries[position] for position in positions.tolist()]
            batch, clips = _scored_batch(own, items, layout), [c for e in own for c in clips_of(e)]
            segments = batch.segments.drop_columns("breakdown_kind")
            append["segment_scores"](for_segments.added_to(segments, clips))
            if pairs := [entry for entry in own if isinstance(entry, Pair)]:
                table = _pair_table(pairs, batch.segments, layout)
                append["pair_scores"](for_pairs.added_to(table, [pair.edited for pair in pairs]))
            append[DIALOGUE_TABLE](for_dialogue.added_to(unnested(items[DIALOGUE_TABLE]), clips))
            for name in append.keys() & DETAIL_TABLES.keys() - {DIALOGUE_TABLE}:
                append[name](unnested(items[name]))
            append_samples(batch.speakers)
            labels = [shown_labels(entry, layout.group_by) for entry in own]
            columns = pa.Table.from_pylist(labels, _SHOWN_LABELS).columns
            append_shown(pa.table(columns + items.select(SHOWN_COLUMNS).columns, shown.names))
            on_batch(positions, batch)
