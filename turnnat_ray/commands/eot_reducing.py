"""Turning an end-of-turn run's shards into its tables and sums: here, or if large on workers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow.compute as pc

from turnnat_ray.arrays import Ints
from turnnat_ray.commands import costs
from turnnat_ray.commands.eot_steps import PointTables, ScoredPoints
from turnnat_ray.commands.options.end_of_turn import EotOptions
from turnnat_ray.corpus.recording import column_names
from turnnat_ray.engine.parts import (
    cut_into_parts,
    in_spans,
    is_large,
    part_files,
    remove_all_parts,
    write_parts,
)
from turnnat_ray.engine.results import StoredRows
from turnnat_ray.engine.run import Run
from turnnat_ray.engine.shards import cost_s
from turnnat_ray.eot.detectors.logged import LoggedSpec
from turnnat_ray.eot.point_table import PointTable
from turnnat_ray.eot.policies import N_FOLDS
from turnnat_ray.eot.settings import DetectorSettings
from turnnat_ray.eot.tables import (
    CSV_NAMES,
    LONG_TABLES,
    result_writer,
    stored_timelines,
    timeline_files,
)
from turnnat_ray.eot.totals import PolicyTrials, RunTotals, Thresholds
from turnnat_ray.io import storage
from turnnat_ray.io.tables import Row
from turnnat_ray.work import Item

Sums = TypeVar("Sums", RunTotals, PolicyTrials)


@dataclass
class ActorFacts:
    """What a detector's actors said of themselves, and where their time went."""

    had_words: bool = False
    runtimes: set[str] = field(default_factory=set)
    """Each description, as JSON."""
    times_s: dict[str, float | None] = field(
        default_factory=lambda: {"scoring_s": None, "inference_s": None}
    )

    def merge(self, later: "ActorFacts") -> None:
        self.had_words |= later.had_words
        self.runtimes |= later.runtimes
        for key, added_s in later.times_s.items():
            if added_s is not None:
                self.times_s[key] = (self.times_s[key] or 0) + added_s

    @property
    def actors(self) -> list[Any]:
        return [json.loads(runtime) for runtime in sorted(self.runtimes)]


def _actor_facts(answers: StoredRows) -> ActorFacts:
    facts = ActorFacts()
    for _, rows in answers.batches(["had_words", "runtime", *facts.times_s]):
        times_s = {key: pc.sum(rows[key]).as_py() for key in facts.times_s}
        runtimes = set(rows["runtime"].drop_null().to_pylist())
        facts.merge(ActorFacts(bool(pc.any(rows["had_words"]).as_py()), runtimes, times_s))
    return facts


@dataclass(frozen=True)
class _Part:
    """Some neighbouring recordings on which no detector failed."""

    name: str
    """Blank for all of a small run."""
    tables: PointTables
    first_fold: int
    timeline_paths: Mapping[str, str]


class _Reader(NamedTuple):
    """What all parts share."""

    folder: str
    manifest_columns: Sequence[str]
    thresholds: Thresholds
    settings: DetectorSettings
    logged: Sequence[LoggedSpec]
    timelines: bool

    def scored(self, part: _Part) -> Iterator[PointTable]:
        return part.tables.scored(self.logged, self.settings, self.timelines)


def _write_part(part: _Part, reader: _Reader) -> Row:
    about = reader.manifest_columns, reader.thresholds, reader.settings
    with result_writer(reader.folder, *about, part.timeline_paths, part.name) as write:
        for table in reader.scored(part):
            write(table)
    return {"outputs": [*part_files(LONG_TABLES, part.name), *part.timeline_paths.values()]}


def _sum_parts(reader: _Reader, blank: Sums, parts: Sequence[_Part]) -> Sums:
    sums, fold = deepcopy(blank), parts[0].first_fold
    for table in (table for part in parts for table in reader.scored(part)):
        sums.add(table, fold % N_FOLDS)
        fold += bool(table.points)
    return sums


def _parts(
    scored: ScoredPoints, reader: _Reader, timeline_paths: Mapping[str, str]
) -> Iterator[Item[_Part]]:
    recordings, is_whole = scored.recordings, scored.is_whole()
    cuts = {"": np.arange(len(recordings))}
    if is_large(len(recordings)):
        cuts = cut_into_parts([one.id for one in recordings])
    n_points = scored.n_points * is_whole
    folds: Ints = np.cumsum(n_points > 0) - (n_points > 0)
    method = storage.fingerprint(
        reader.manifest_columns,
        vars(reader.thresholds),
        reader.settings.model_dump(mode="json"),
        [one.sha256 for one in reader.logged],
    )
    for name, positions in cuts.items():
        tables = scored.tables(done := positions[is_whole[positions]])
        own = tables.recordings.values()
        paths = {one.id: timeline_paths[one.id] for one in own if timeline_paths}
        cells = [repr(one.columns) for one in own]
        fingerprint = storage.fingerprint(method, name, scored.keys(done), cells, paths)
        part_s = costs.WRITING_A_PART_S + costs.SUMMING_A_POINT_S * n_points[positions].sum()
        yield Item(name, fingerprint, part_s, _Part(name, tables, folds[positions[0]], paths))


class Reduced(NamedTuple):
    """All that an end-of-turn run's summary is made of, beside its totals."""

    trials: PolicyTrials
    facts: dict[str, ActorFacts]
    """By detector, but for the logged ones."""


def reduce_points(
    run: Run,
    scored: ScoredPoints,
    logged: Sequence[LoggedSpec],
    totals: RunTotals,
    thresholds: Thresholds,
    options: EotOptions,
    timelines: bool,
) -> Reduced:
    """Write the run's long tables and timelines, add its points to the totals, and try policies."""
    recordings, settings = scored.recordings, DetectorSettings.part_of(options)
    reader = _Reader(run.folder, column_names(recordings), thresholds, settings, logged, timelines)
    parts = list(_parts(scored, reader, timeline_files(recordings) if timelines else {}))
    stale = stored_timelines(run.folder)
    if is_large(len(recordings)):
        write = partial(_write_part, reader=reader)
        write_parts(run, parts, write, LONG_TABLES, CSV_NAMES, options.csv)
    else:
        remove_all_parts(run, LONG_TABLES)
        _write_part(parts[0].payload, reader)
    for path in stale.difference(*(one.payload.timeline_paths.values() for one in parts)):
        storage.remove(run.path(path))

    tasks = run.tasks(cost_s(parts) * is_large(len(recordings)))
    spans = [[one.payload for one in span] for span in in_spans(parts)]
    totals.merge(tasks.summed(partial(_sum_parts, reader, deepcopy(totals)), spans))
    trials = tasks.summed(partial(_sum_parts, reader, totals.trials()), spans)
    facts = {
        name: tasks.summed(_actor_facts, (one.payload.tables.answers[name] for one in parts))
        for name in scored.answers
    }
    return Reduced(trials, facts)
