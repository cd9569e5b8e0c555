"""Writing a scoring run's tables, one batch of items at a time."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.recording import CarriedColumns, Entry, Pair, Recording, clips_of
from turnnat_ray.io import storage
from turnnat_ray.io.tables import parquet_writer, remove_table, table_writer, unnested
from turnnat_ray.scoring.measures.catalog import PAIRED_COLUMNS, PAIRED_SCORES
from turnnat_ray.scoring.measures.dialog_nll import DIALOG_NLL, SCORE_1_5
from turnnat_ray.scoring.rows import (
    DETAIL_TABLES,
    DIALOGUE_TABLE,
    SAMPLES_FILE,
    SAMPLES_ROW,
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


class TableLayout(NamedTuple):
    """What decides the optional tables and columns."""

    output: OutputSettings
    single: bool
    """Whether the run is of one file or pair given on the command line."""
    left_out: Sequence[str] = ()
    """The manifest's columns that are not carried over."""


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


class ScoredBatch(NamedTuple):
    """Some entries' results: a row of `items` each, and rows per clip and per speaker."""

    positions: Ints
    """Its entries' positions in the plan."""
    items: pa.Table
    segments: pa.Table
    speakers: pa.Table
    timelines: pa.Table
    faults: pa.Table


def write_score_tables(
    folder: str,
    entries: Sequence[Entry],
    batches: Iterable[tuple[Ints, pa.Table]],
    layout: TableLayout,
    on_batch: Callable[[ScoredBatch], None],
) -> list[str]:
    """Write the run's tables as CSV and Parquet, and return their names.

    `batches` are positions in `entries` with their `ITEM` rows; `on_batch` sees each once.
    """
    has_pairs = isinstance(entries[0], Pair)
    no_segments = segment_table([], SEGMENT.empty_table(), layout)

    def carried(own: pa.Table) -> CarriedColumns:
        recordings = (clips_of(entry)[-1] for entry in entries)
        skipped = [*(_NOT_CARRIED if has_pairs else ()), *layout.left_out]
        return CarriedColumns(recordings, own.schema, skipped)

    for_segments, for_pairs = carried(no_segments), carried(_pair_table([], no_segments, layout))
    for_dialogue = carried(DETAIL_TABLES[DIALOGUE_TABLE].empty_table())
    every = {
        "segment_scores": for_segments.schema,
        "pair_scores": for_pairs.schema,
        **DETAIL_TABLES,
        DIALOGUE_TABLE: for_dialogue.schema,
    }
    unwanted = {"pair_scores": not has_pairs, "frame_scores": not layout.output.save_frame_scores}
    with ExitStack() as stack:
        append = {
            name: stack.enter_context(table_writer(folder, name, schema))
            for name, schema in every.items()
            if not unwanted.get(name)
        }
        append_samples = stack.enter_context(
            parquet_writer(storage.join(folder, SAMPLES_FILE), SAMPLES_ROW)
        )
        for positions, items in batches:
            batch = [entries[position] for position in positions]
            segments = segment_table(batch, unnested(items["segments"]), layout)
            clips = [clip for entry in batch for clip in clips_of(entry)]
            append["segment_scores"](for_segments.added_to(segments, clips))
            if pairs := [entry for entry in batch if isinstance(entry, Pair)]:
                table = _pair_table(pairs, segments, layout)
                append["pair_scores"](for_pairs.added_to(table, [pair.edited for pair in pairs]))
            append[DIALOGUE_TABLE](for_dialogue.added_to(unnested(items[DIALOGUE_TABLE]), clips))
            for name in append.keys() & DETAIL_TABLES.keys() - {DIALOGUE_TABLE}:
                append[name](unnested(items[name]))
            speakers, timelines = unnested(items["speaker_scores"]), unnested(items["timelines"])
            append_samples(speakers.select(SAMPLES_ROW.names).cast(SAMPLES_ROW))
            faults = unnested(items["faults"])
            on_batch(ScoredBatch(positions, items, segments, speakers, timelines, faults))

    for name in every.keys() - append.keys():
        remove_table(folder, name)
    return list(append)
