"""The scoring reducer: shards become tables, one batch of items at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray import storage
from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.recording import Pair, Recording
from turnnat_ray.engine.results import Results
from turnnat_ray.stages.items import CarriedColumns
from turnnat_ray.stages.options.score import OutputSettings
from turnnat_ray.stages.score_rows import DETAIL_TABLES, ITEM, SEGMENT
from turnnat_ray.stages.score_worker import clips_of
from turnnat_ray.tables import table_writer

_SEGMENT_LABELS = ("segment_id", "condition", "pair_id", "version", "edit_type", "audio_path")
_PER_CLIP = (
    "segment_id",
    "audio_path",
    "all_frame_mean_nll",
    "mean_nll",
    "tail_nll",
    "dialog_nll",
    "num_units",
    "timing_surprise",
)
# What `score-pair` calls them in the reference.
_SINGLE_PAIR_NAMES = {
    "perturbation_type": "edit_type",
    "natural_audio_path": "original_audio_path",
    "perturbed_audio_path": "edited_audio_path",
    "natural_dialog_nll": "original_dialog_nll",
    "perturbed_dialog_nll": "edited_dialog_nll",
    "perturbed_more_unnatural": "edited_more_unnatural",
}
_NOT_CARRIED = ("pair_id", "edit_type", "source_natural_stem")


class Layout(NamedTuple):
    output: OutputSettings
    single: bool
    """Whether the run is of one file or pair given on the command line."""


def _labels(entry: Recording | Pair) -> list[tuple[str | None, ...]]:
    if isinstance(entry, Recording):
        return [(entry.id, None, None, None, None, entry.paths[0])]
    return [
        (clip.id, condition, entry.id, version, entry.edit_type, clip.paths[0])
        for clip, condition, version in (
            (entry.natural, "natural", "original"),
            (entry.edited, "edited", "edited"),
        )
    ]


def _flatten(column: pa.ChunkedArray) -> pa.Table:
    return pa.Table.from_struct_array(pc.list_flatten(column.combine_chunks()))


def _segment_table(
    entries: Sequence[Recording | Pair], scores: pa.Table, layout: Layout
) -> pa.Table:
    labels = [label for entry in entries for label in _labels(entry)]
    columns = {
        name: pa.array([label[index] for label in labels], pa.string())
        for index, name in enumerate(_SEGMENT_LABELS)
    }
    table = pa.table(columns | dict(zip(scores.column_names, scores.columns, strict=True)))
    return table.drop_columns("score_1_5") if layout.output.score_nll_low is None else table


def _pair_table(pairs: Sequence[Pair], segments: pa.Table, layout: Layout) -> pa.Table:
    natural, edited = (segments.filter(pc.field("version") == v) for v in ("original", "edited"))
    delta = pc.subtract(edited["dialog_nll"], natural["dialog_nll"])
    columns = {
        "pair_id": edited["pair_id"],
        "edit_type": edited["edit_type"],
        **{f"original_{name}": natural[name] for name in _PER_CLIP},
        **{f"edited_{name}": edited[name] for name in _PER_CLIP},
        "delta_nll": delta,
        "edited_more_unnatural": pc.greater(delta, 0),
        "delta_timing_surprise": pc.subtract(edited["timing_surprise"], natural["timing_surprise"]),
        "source_natural_stem": pa.array([pair.source_id for pair in pairs], pa.string()),
    }
    if layout.single:
        columns |= {name: columns[same_as] for name, same_as in _SINGLE_PAIR_NAMES.items()}
    return pa.table(columns)


class Batch(NamedTuple):
    positions: Ints
    """Of its entries in the plan."""
    items: pa.Table
    segments: pa.Table
    speakers: pa.Table


def write_score_tables(
    folder: str,
    entries: Sequence[Recording | Pair],
    results: Results,
    layout: Layout,
    on_batch: Callable[[Batch], None],
) -> list[str]:
    """Write the run's tables as CSV and Parquet, and return their names."""
    has_pairs = isinstance(entries[0], Pair)
    no_segments = _segment_table([], SEGMENT.empty_table(), layout)

    def carried(own: pa.Table) -> CarriedColumns:
        recordings = (clips_of(entry)[-1] for entry in entries)
        return CarriedColumns(recordings, own.schema, _NOT_CARRIED if has_pairs else ())

    for_segments, for_pairs = carried(no_segments), carried(_pair_table([], no_segments, layout))
    every = {
        "segment_scores": for_segments.schema,
        "pair_scores": for_pairs.schema,
        **DETAIL_TABLES,
    }
    unwanted = {"pair_scores": not has_pairs, "frame_scores": not layout.output.save_frame_scores}
    with ExitStack() as stack:
        append = {
            name: stack.enter_context(table_writer(folder, name, schema))
            for name, schema in every.items()
            if not unwanted.get(name)
        }
        for positions, items in results.batches(ITEM.names):
            batch = [entries[position] for position in positions]
            segments = _segment_table(batch, _flatten(items["segments"]), layout)
            clips = [clip for entry in batch for clip in clips_of(entry)]
            append["segment_scores"](for_segments.added_to(segments, clips))
            if pairs := [entry for entry in batch if isinstance(entry, Pair)]:
                table = _pair_table(pairs, segments, layout)
                append["pair_scores"](for_pairs.added_to(table, [pair.edited for pair in pairs]))
            for name in append.keys() & DETAIL_TABLES.keys():
                append[name](_flatten(items[name]))
            on_batch(Batch(positions, items, segments, _flatten(items["speaker_scores"])))

    for name in every.keys() - append.keys():
        remove_table(folder, name)
    return list(append)


def remove_table(folder: str, name: str) -> None:
    """Remove an earlier run's table, which would pass for this one's."""
    if storage.exists(parquet := storage.join(folder, f"{name}.parquet")):
        storage.remove(parquet)
        storage.remove(storage.with_suffix(parquet, ".csv"))
