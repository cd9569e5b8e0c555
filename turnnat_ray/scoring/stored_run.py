"""A finished scoring run, read back from its tables, and the rules that it was measured by."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.tables import read_parquet
from turnnat_ray.scoring.measures.faults import EVIDENCE
from turnnat_ray.scoring.measures.kinds import Figure
from turnnat_ray.scoring.measures.word_source import TRANSCRIPT, WHISPER, WORDS_FROM
from turnnat_ray.scoring.metrics_file import EDITIONS, METRICS_FILE, RecordingMetrics
from turnnat_ray.scoring.rows import DETAIL_TABLES, SAMPLES_FILE, SAMPLES_ROW, SEGMENT
from turnnat_ray.scoring.settings import ScoreSettings
from turnnat_ray.settings import flag_of, plain_key
from turnnat_ray.timing.faults.settings import FaultLimits
from turnnat_ray.vad.settings import VadSettings

SPEECH = "speech"
"""The rule on which every figure rests."""
_SPEECH_SETTINGS = (*VadSettings.model_fields, "suppress_leakage", "allow_mono", "trust_timing")
_BATCH_RECORDINGS = 10_000


def _with_columns(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return the schema's columns; those that a run is too old to have are missing values."""
    return pa.table(
        {c.name: table[c.name] if c.name in table.column_names else pa.nulls(len(table), c.type)
         for c in schema}
    )  # fmt: skip


def _flags(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {flag_of(name): settings.get(name) for name in names}


@dataclass(frozen=True)
class StoredRun:
    """A run of `score`. `settings` and `models` are those of its `run.json`."""

    folder: str
    settings: Mapping[str, Any]
    models: Mapping[str, Any]
    n_failed: int

    def _read(self, name: str) -> pa.Table:
        if not storage.exists(location := storage.join(self.folder, name)):
            raise InputError(f"{location} is missing; score those recordings again")
        return read_parquet(location)

    @cached_property
    def metrics(self) -> RecordingMetrics:
        return RecordingMetrics.read(storage.join(self.folder, METRICS_FILE))

    @cached_property
    def _segments(self) -> pa.Table:
        return self._read("segment_scores.parquet")

    @cached_property
    def segments(self) -> pa.Table:
        """A row for each recording, with today's columns."""
        return _with_columns(self._segments, SEGMENT)

    @cached_property
    def speakers(self) -> pa.Table:
        """Two rows for each recording, with the samples."""
        table = _with_columns(self._read("speaker_scores.parquet"), DETAIL_TABLES["speaker_scores"])
        stored = self._read(SAMPLES_FILE) if self.metrics.editions else table.select([])
        samples = _with_columns(stored, SAMPLES_ROW)
        return pa.table(table.columns + samples.columns, table.column_names + samples.column_names)

    def __len__(self) -> int:
        return len(self._segments)

    def cells(self, column: str) -> list[str | None]:
        """Return a column of the run's manifest, for the recordings that did not fail."""
        names = {plain_key(name): name for name in self._segments.column_names}
        own = {*SEGMENT.names, "condition", "pair_id", "version", "edit_type"}
        carried = {
            key.removeprefix("manifest_"): name for key, name in names.items() if key not in own
        }
        if not (name := ({"id": "segment_id"} | carried).get(plain_key(column))):
            known = ", ".join(carried)
            raise InputError(f"--pair-by: {self.folder} has no column {column!r}; it has {known}")
        return self._segments[name].to_pylist()

    def batches(self) -> Iterator[tuple[np.ndarray, pa.Table, pa.Table]]:
        """Yield some recordings' places, their rows and their speakers' rows."""
        for first in range(0, len(self), _BATCH_RECORDINGS):
            part = self.segments.slice(first, _BATCH_RECORDINGS)
            yield first + np.arange(len(part)), part, self.speakers.slice(2 * first, 2 * len(part))

    def _evidence(self) -> dict[str, str | None]:
        """Say what most recordings were judged from, unless the run does not record it."""
        found = [
            one.partition(" and ") for one in self.segments[EVIDENCE.name].drop_null().to_pylist()
        ]
        sources = Counter(source for source, _, _ in found)
        has_words = 2 * sum(bool(words) for _, _, words in found) > len(found)
        return {
            "the input": max(sorted(sources), key=sources.__getitem__, default=None),
            "the transcripts": ("present" if has_words else "absent") if found else None,
        }

    def per_recording(self, option: str, column: str) -> dict[str, float]:
        """Return an option that a manifest's column outranks, by each recording's id."""
        default, ids = float(self.settings.get(option) or 0), self.cells("id")
        names = [name for name in self._segments.column_names if plain_key(name) == column]
        cells = self._segments[names[0]].to_pylist() if names else [None] * len(ids)
        values = (float(cell.replace(",", ".")) if cell else default for cell in cells)
        return dict(zip(map(str, ids), values, strict=True))

    def _recogniser(self) -> dict[str, str]:
        """Say which Whisper gave any recording its words, and whether it gave most of them."""
        sources = self.segments[WORDS_FROM.name].to_pylist()
        if not (n_heard := sources.count(WHISPER)):
            return {"the recogniser": "none"}
        return {
            "the recogniser": self.models["whisper"]["version"].rpartition("/whisper-")[2],
            "most words": "Whisper's" if n_heard > sources.count(TRANSCRIPT) else "transcripts",
        }

    @cached_property
    def rules(self) -> dict[str, dict[str, Any]]:
        """By the names in `Figure.rests_on`: the parts of each rule, by what users call them."""
        settings, editions, model = self.settings, self.metrics.editions, self.models["fvad"]
        evidence = self._evidence()
        return {
            SPEECH: _flags(settings, *_SPEECH_SETTINGS) | {"the input": evidence["the input"]},
            "model": _flags(settings, *ScoreSettings.model_fields)
            | {"the model": model.get("sha256") or model.get("name")},
            "norms": {"the norms": self.metrics.norms.sha256},
            "word model": {"the word model": self.models.get("words", {}).get("sha256")},
            "words": {"the transcripts": evidence["the transcripts"]} | self._recogniser(),
            **{name: _flags(settings, name) for name in FaultLimits.model_fields},
            **{n: {f"the rules for {n}": f"edition {editions.get(n, 0)}"} for n in EDITIONS},
        }


def _differences(old: StoredRun, new: StoredRun, rules: Sequence[str]) -> Iterator[str]:
    for rule in rules:
        for part, before in old.rules[rule].items():
            after = new.rules[rule].get(part)
            # What an old run does not record is covered by its edition.
            if None not in (before, after) and before != after:
                yield f"{part} ({before!s:.12} in the old run, {after!s:.12} in the new)"


def why_not_comparable(old: StoredRun, new: StoredRun, figure: Figure | None = None) -> str | None:
    """Say how the rules of a figure, or those of all figures, differ between two runs."""
    found = list(_differences(old, new, [SPEECH, *(figure.rests_on if figure else ())]))
    return f"the runs differ in {' and in '.join(found)}" if found else None


def _usual_s(values: Collection[float]) -> str:
    ((commonest, n_times),) = Counter(values).most_common(1)
    return f"{commonest:g} s" if 2 * n_times > len(values) else "various"


def unlike_option(old: StoredRun, new: StoredRun, option: str, column: str) -> str | None:
    """Say how an option in seconds differs in most recordings, by its flag or its column."""
    before, after = (run.per_recording(option, column) for run in (old, new))
    shared = before.keys() & after.keys()
    usual = _usual_s(before.values()), _usual_s(after.values())
    if usual[0] != usual[1]:
        how = f"{usual[0]} in the old run, {usual[1]} in the new"
    elif 2 * (n_changed := sum(before[one] != after[one] for one in shared)) > len(shared):
        how = f"for {n_changed:,} recordings that both have"
    else:
        return None
    return f"the runs differ in {flag_of(option)} ({how})"
