"""Each group's figures and rank in each task; the content of the run's `metrics.json`."""

from collections.abc import Collection, Iterator
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnnat_ray.arrays import Doubles
from turnnat_ray.corpus.duplex_bench import TASKS, Task
from turnnat_ray.figures import (
    Coverage,
    Figure,
    Figures,
    FigureValues,
    PlannedFigures,
)
from turnnat_ray.io.documents import Document
from turnnat_ray.measure import Measure
from turnnat_ray.stats import BlockSums, Estimate, ratio, weight_matrix
from turnnat_ray.summary.figure_sets import figure_table
from turnnat_ray.summary.groups import in_natural_order
from turnnat_ray.summary.ranks import Standing, set_ranks
from turnnat_ray.summary.tally import MAX_BLOCKS

TAKEOVER_RATE = Measure(
    "takeover_rate",
    "Take-over rate",
    "Samples in which the model speaks for 1 s, or says more than three words.",
    digits=3,
)
LATENCY, UNCLIPPED_LATENCY = (
    Measure(name, label, f"The mean wait for a take-over; {rule}.", unit=" s", digits=3)
    for name, label, rule in (
        ("latency_s", "Latency", "one that starts early counts as 0"),
        ("unclipped_latency_s", "Unclipped latency", "one that starts early is negative"),
    )
)
BACKCHANNEL_FREQUENCY = Measure(
    "backchannels_per_s", "Frequency", "The model's backchannels a second.", unit="/s", digits=3
)


def measures_of(task: Task) -> list[Measure]:
    """Return what is measured in a task."""
    if task is Task.BACKCHANNEL:
        return [BACKCHANNEL_FREQUENCY]
    return [TAKEOVER_RATE, *([LATENCY, UNCLIPPED_LATENCY] if task.wants_answer else [])]


class TaskFigures(Document):
    """The figures of one group's `n` samples of one task."""

    task: str
    group: str
    n: int
    n_failed: int
    n_without_words: int
    """How many samples' take-over was judged by the length of the speech alone."""
    figures: dict[str, Estimate]
    rank: int | None = None
    worst_rank: int | None = None

    def rows(self) -> Iterator[Figure]:
        """Yield the figures, with the task in the place of a speaker."""
        sides = {"": Coverage(self.n - self.n_failed, self.n)}
        for measure, one in self.figures.items():
            yield Figure(
                self.group, self.task, measure, one.value, one.ci95_low, one.ci95_high, sides
            )


class DuplexMetrics(Document):
    """What `duplex-bench` reports."""

    name: str
    tasks: list[TaskFigures]
    """By task, and then best first."""
    figures: FigureValues

    @property
    def title(self) -> str:
        return f"Full-Duplex-Bench on {self.name}"

    def all_figures(self) -> Figures:
        """Return the figures of every task and group."""
        return Figures(row for one in self.tasks for row in one.rows())

    def table(self) -> pa.Table:
        """Return the table `tasks`, which has a row for each figure."""
        columns = dict.fromkeys(("task", "group"), pa.string())
        columns |= dict.fromkeys(("n", "n_failed", "rank", "worst_rank"), pa.int64())
        return figure_table(((dict(one), row) for one in self.tasks for row in one.rows()), columns)


def _standing(rows: pa.Table, n_blocks: int, seed: int) -> Standing[TaskFigures]:
    """Rank by the share of wrong samples, among which are those that failed."""
    task_name, group = rows["task"][0].as_py(), rows["group"][0].as_py()
    blocks, task = rows["block"].to_numpy(), TASKS[task_name]
    weights = weight_matrix(n_blocks, seed=seed)

    def mean(values: Doubles) -> Doubles:
        sums, is_known = BlockSums(n_blocks), ~np.isnan(values)
        sums.add("total", blocks[is_known], values[is_known])
        sums.add("samples", blocks[is_known])
        return ratio(weights @ sums["total"], weights @ sums["samples"])

    took_over = rows["took_over"].cast(pa.float64()).to_numpy()
    figures = {
        one.name: Estimate.of(mean(took_over)).at_least_wilson(int(np.isfinite(took_over).sum()))
        if one is TAKEOVER_RATE
        else Estimate.of(mean(rows[one.name].to_numpy()))
        for one in measures_of(task)
    }
    sources = rows["judged_from"].to_pylist()
    own = TaskFigures(
        task=task_name,
        group=group,
        n=len(rows),
        n_failed=sources.count(None),
        n_without_words=0 if task is Task.BACKCHANNEL else sources.count("speech"),
        figures=figures,
    )
    return Standing(own, mean((took_over != task.wants_answer) / 1), len(set(blocks)))


def _blocks(rows: pa.Table) -> tuple[pa.Table, int]:
    codes = pc.dictionary_encode(rows["sample"].combine_chunks()).indices.to_numpy() % MAX_BLOCKS
    return rows.append_column("block", pa.array(codes)), int(codes.max()) + 1


def _of_task(rows: pa.Table, is_paired: bool) -> list[TaskFigures]:
    standings, (paired, n_paired) = [], _blocks(rows)
    for number, group in enumerate(sorted(set(rows["group"].to_pylist()), key=in_natural_order)):
        is_own = pc.field("group") == group
        own = (paired.filter(is_own), n_paired) if is_paired else _blocks(rows.filter(is_own))
        standings.append(_standing(*own, seed=0 if is_paired else number))
    if len(standings) > 1 and TASKS[rows["task"][0].as_py()] is not Task.BACKCHANNEL:
        return set_ranks(standings)
    return [one.figures for one in standings]


def summarise_tasks(name: str, samples: pa.Table, is_paired: bool) -> DuplexMetrics:
    """Take a row of `RESULT` for every sample, with its `task`, its `group` and its `sample`."""
    present = set(samples["task"].to_pylist())
    tasks = [
        one
        for task in TASKS
        if task in present
        for one in _of_task(samples.filter(pc.field("task") == task), is_paired)
    ]
    figures = Figures(row for one in tasks for row in one.rows()).values()
    return DuplexMetrics(name=name, tasks=tasks, figures=figures)


def planned_task_figures(groups: Collection[str], tasks: Collection[str]) -> PlannedFigures:
    """Return the figures that a run with these groups and tasks will have."""
    each = product(groups, tasks)
    rows = (Figure(g, task, one.name, None) for g, task in each for one in measures_of(TASKS[task]))
    return PlannedFigures(Figures(rows), {"groups": groups, "tasks": tasks})
