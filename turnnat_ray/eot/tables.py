"""An end-of-turn run's tables and timelines, written a recording at a time."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Ints
from turnnat_ray.corpus.recording import AudioReference, CarriedColumns, Recording
from turnnat_ray.eot.context import US_PER_S
from turnnat_ray.eot.metrics import score_columns
from turnnat_ray.eot.mistakes import MISTAKES
from turnnat_ray.eot.point_table import PointTable, user_audio
from turnnat_ray.eot.points import EOT, HOLD, SCORE_POINT_US, UNCLEAR
from turnnat_ray.eot.policies import Policy
from turnnat_ray.eot.requests import grid_us
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.summary import SUMMARY_FILE, EotSummary
from turnnat_ray.eot.totals import EotTotals, Thresholds, language_of
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.storage import clashing, file_id
from turnnat_ray.io.tables import (
    Row,
    csv_writer,
    read_table,
    row_writer,
    table_files,
    table_writer,
    unnested,
    write_table,
)
from turnnat_ray.stats import Estimate

DERIVED_FILE = "derived-points.csv"
DERIVED_HASH_FILE = "shards/derived-points.sha256"
EOT_TABLES = ("points", "predictions", "recordings", "metrics", "tradeoff", "slices", "mistakes")
EOT_FILES = [
    *table_files("recordings", "predictions", "tradeoff", "metrics", "slices", "mistakes"),
    *("points.parquet", SUMMARY_FILE),
]
LONG_TABLES = ("points", "predictions", "recordings")
"""Those that grow with the corpus."""
CSV_NAMES = {"points": "predictions", "recordings": "recordings"}

_TEXT, _NUMBER, _COUNT = pa.string(), pa.float64(), pa.int64()
_POINT = [("id", _TEXT), ("time_s", _NUMBER), ("label", _TEXT)]
_SILENCE = [("silence_start_s", _NUMBER), ("silence_end_s", _NUMBER)]
_DERIVED = pa.schema([*_POINT, *_SILENCE, ("reason", _TEXT)])
_SPAN = [
    ("id", _TEXT), ("language", _TEXT), ("span_index", _COUNT), ("timestamp", _NUMBER),
    ("silence_dur", _NUMBER), ("p_eot", _NUMBER), ("label", _TEXT),
]  # fmt: skip
_RECORDING = pa.schema([
    ("id", _TEXT), ("audio_path", _TEXT), ("second_audio_path", _TEXT), ("user_channel", _COUNT),
    ("duration_s", _NUMBER), ("n_eot", _COUNT), ("n_hold", _COUNT), ("n_unclear", _COUNT),
    ("timeline", _TEXT), ("sha256", _TEXT), ("second_sha256", _TEXT), ("warnings", _TEXT),
    ("audio_source", _TEXT),
])  # fmt: skip
_METRICS = pa.schema(
    {"detector": _TEXT, "metric": _TEXT}
    | dict.fromkeys(("threshold", *Estimate.model_fields), _NUMBER)
)
_SLICES = pa.schema(
    dict.fromkeys(("by", "slice", "detector"), _TEXT)
    | {"n_eot": _COUNT, "n_hold": _COUNT, "metric": _TEXT}
    | dict.fromkeys(Estimate.model_fields, _NUMBER)
)
_TRADEOFF = pa.schema(
    {"detector": _TEXT} | dict.fromkeys(Policy.model_fields, _NUMBER) | {"on_front": pa.bool_()}
)


def _seconds(time_us: int | None) -> float | None:
    return None if time_us is None else time_us / US_PER_S


def _score(scores: Mapping[int, float], time_us: int) -> float | None:
    return None if math.isnan(score := scores.get(time_us, math.nan)) else score


def _point_rows(table: PointTable) -> Iterator[Row]:
    for point in table.all_points:
        yield point._asdict() | {
            "id": table.recording.id,
            "time_s": _seconds(point.time_us),
            "silence_start_s": _seconds(point.silence_start_us),
            "silence_end_s": _seconds(point.silence_end_us),
        }


def protect_derived_points(folder: str) -> None:
    """Refuse a run that would write over labels that someone has corrected."""
    derived, recorded = storage.join(folder, DERIVED_FILE), storage.join(folder, DERIVED_HASH_FILE)
    if storage.exists(derived) and not (
        storage.exists(recorded)
        and storage.read_bytes(recorded).decode() == storage.sha256(derived)
    ):
        raise InputError(
            f"{derived} was edited; use it with --points, or move it away to derive points anew"
        )


def write_derived_points(
    folder: str, ids: pa.Array, batches: Iterable[tuple[Ints, pa.Table]]
) -> None:
    """List every silence, unclear ones too, in a file that `--points` takes once corrected.

    `batches` are positions among the `ids`, with their `all_points`.
    """
    with csv_writer(location := storage.join(folder, DERIVED_FILE), _DERIVED) as append:
        for positions, rows in batches:
            points, owners = unnested(rows[0]), pc.list_parent_indices(rows[0].combine_chunks())
            columns = {"id": ids.take(positions).take(owners)} | {
                name: pc.divide(points[name.removesuffix("s") + "us"], float(US_PER_S))
                if name.endswith("_s")
                else points[name]
                for name in _DERIVED.names[1:]
            }
            append(pa.table(columns, _DERIVED))
    storage.write_bytes(storage.join(folder, DERIVED_HASH_FILE), storage.sha256(location).encode())


def timeline_files(recordings: Sequence[Recording]) -> dict[str, str]:
    """Return the path of each recording's timeline from the run's folder, by its id."""
    clashes = clashing(recording.id for recording in recordings)
    return {
        one.id: f"recordings/{storage.safe_name(file_id(one.id, clashes))}/score-timeline.json"
        for one in recordings
    }


def stored_timelines(folder: str) -> set[str]:
    """Return the paths of the timelines that an earlier run wrote."""
    with suppress(InputError, pa.ArrowInvalid):
        table = read_table(folder, "recordings", ["timeline"])
        return {path for column in table.columns for path in column.drop_null().to_pylist()}
    return set()


def _write_timeline(location: str, table: PointTable, about: Mapping[str, Any]) -> None:
    points = table.points
    times_us = sorted({*grid_us(table), *(point.time_us for point in points)})
    timeline = {
        "id": table.recording.id,
        **about,
        "duration_s": _seconds(table.duration_us),
        "time_s": [_seconds(time_us) for time_us in times_us],
        "p_eot": {key: [_score(own, t) for t in times_us] for key, own in table.scores.items()},
        "points": [{"time_s": _seconds(point.time_us), "label": point.label} for point in points],
    }
    storage.write_json(location, timeline)


def _recording_row(table: PointTable) -> Row:
    labels = [point.label for point in table.all_points]
    return {
        "id": table.recording.id,
        **dict(zip(("audio_path", "second_audio_path"), table.recording.paths, strict=False)),
        "audio_source": json.dumps(AudioReference.of(user_audio(table.recording)).to_json()),
        **dict(zip(("sha256", "second_sha256"), table.sha256, strict=False)),
        **{f"n_{label}": labels.count(label) for label in (EOT, HOLD, UNCLEAR)},
        "duration_s": _seconds(table.duration_us),
        "warnings": "; ".join(table.warnings),
    }


@contextmanager
def result_writer(
    folder: str,
    manifest_columns: Sequence[str],
    thresholds: Thresholds,
    settings: DetectorSettings,
    timeline_paths: Mapping[str, str],
    part: str = "",
) -> Iterator[Callable[[PointTable], None]]:
    """Yield a function that writes one recording's results, and any timeline that has a path."""
    columns = score_columns(thresholds.names)
    score_fields = [(column, _NUMBER) for column in columns.values()]
    carried = CarriedColumns(manifest_columns, _RECORDING, skip=("id",))
    schemas = (
        pa.schema([*_POINT, *score_fields, *_SILENCE, ("rule_label", _TEXT)]),
        pa.schema([*_SPAN, *score_fields[1:]]),
        carried.schema,
    )
    with ExitStack() as stack:
        add_points, add_spans, add_row = (
            stack.enter_context(
                row_writer(own, table_writer(folder, name, own, part, CSV_NAMES.get(name)))
            )
            for name, own in zip(LONG_TABLES, schemas, strict=True)
        )

        def write(table: PointTable) -> None:
            language = language_of(table.recording, settings)
            about = {
                "user_channel": table.recording.user_channel(settings.user_channel),
                "thresholds": thresholds.of_all([language]),
            }

            def at(time_us: int) -> Row:
                return {column: _score(table.scores[n], time_us) for n, column in columns.items()}

            add_points(r | at(r["time_us"]) for r in _point_rows(table) if r["label"] != UNCLEAR)
            add_spans(
                {
                    "id": table.recording.id,
                    "language": language,
                    "span_index": index,
                    "timestamp": _seconds(time_us),
                    "silence_dur": _seconds(point.silence_us(time_us)),
                    "label": point.label,
                    **at(time_us),
                }
                for index, point in enumerate(table.points)
                # eot-bench knows only silences, and refuses one with no score at its score point.
                if point.silence_start_us is not None
                and at(point.silence_start_us + SCORE_POINT_US)["p_eot"] is not None
                for time_us in point.scored_times_us(settings.scans)
                if point.silence_us(time_us) is not None
            )
            row = _recording_row(table) | about
            if path := timeline_paths.get(table.recording.id):
                row["timeline"] = path
                _write_timeline(storage.join(folder, path), table, about)
            own = pa.Table.from_pylist([row], _RECORDING)
            add_row(carried.added_to(own, [table.recording]).to_pylist())

        yield write


def write_totals(folder: str, summary: EotSummary, totals: EotTotals) -> None:
    """Write what is known once every recording is counted."""
    policies = totals.policies.items()
    tradeoff = [{"detector": name, **dict(one)} for name, own in policies for one in own]
    metrics = [
        {"detector": detector, "metric": measure.name, "threshold": threshold, **dict(estimate)}
        for detector, measure, threshold, estimate in summary.estimates()
    ]
    slices = [
        {"by": one.column or "turn length", "slice": one.name, "detector": name, "metric": metric}
        | {"n_eot": own.n_eot, "n_hold": own.n_hold, **dict(estimate)}
        for one in summary.slices
        for name, own in one.detectors.items()
        for metric, estimate in own.figures.items()
    ]
    write_table(folder, "slices", pa.Table.from_pylist(slices, _SLICES))
    write_table(folder, "mistakes", pa.Table.from_pylist(totals.mistakes, MISTAKES))
    write_table(folder, "tradeoff", pa.Table.from_pylist(tradeoff, _TRADEOFF))
    write_table(folder, "metrics", pa.Table.from_pylist(metrics, _METRICS))
    summary.write(storage.join(folder, SUMMARY_FILE))
