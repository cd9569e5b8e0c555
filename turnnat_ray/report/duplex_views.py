"""What `duplex-bench` prints, and its report shows."""

from collections.abc import Iterator, Sequence

from turnnat_ray.corpus.duplex_bench import TASKS, Task
from turnnat_ray.report.answers.duplex import by_task, duplex_answer
from turnnat_ray.report.formats import format_count
from turnnat_ray.report.views import TIES, Cell, Printed, Table
from turnnat_ray.scoring.duplex.summary import DuplexMetrics, TaskFigures, measures_of

_RIGHT_WAY = {
    Task.PAUSE: "The user only pauses, so a lower take-over rate is better.",
    Task.BACKCHANNEL: "The user talks on. More is not always better, so there is no rank.",
    Task.TURN_TAKING: "The user has finished, so a higher take-over rate is better.",
    Task.INTERRUPTION: "The user has cut in, so a higher take-over rate after that is better.",
}
LEFT_OUT = (
    "Left out: the rating of answers to interruptions, which needs a language model as its judge, "
    "and the backchannels' take-over rate and timing."
)


def task_table(groups: Sequence[TaskFigures], name: str) -> Table:
    """Return a row for each model. `name` stands for one that has none."""
    task, is_ranked = TASKS[groups[0].task], bool(groups[0].rank)
    measures = measures_of(task)
    rows = [
        [
            Cell(one.group or name),
            *[Cell.rank(one.rank, one.worst_rank)] * is_ranked,
            Cell(f"{one.n:,}", f"({one.n_failed:,} failed)" if one.n_failed else ""),
            *(Cell.of(measure, one.figures[measure.name]) for measure in measures),
        ]
        for one in groups
    ]
    header = [Cell("Model"), *[Cell("Rank")] * is_ranked, Cell("Samples")]
    notes = [_RIGHT_WAY[task], "With 95% intervals."]
    notes += [TIES] * any(one.rank != one.worst_rank for one in groups)
    if is_ranked and any(one.n_failed for one in groups):
        notes.append("A failed sample counts against its model's rank.")
    return Table(groups[0].task, [*header, *map(Cell.heading, measures)], rows, 1, " ".join(notes))


def duplex_notes(metrics: DuplexMetrics) -> Iterator[str]:
    """Yield what the figures do not cover."""
    if n_samples := sum(one.n_without_words for one in metrics.tasks):
        yield (
            f"In {format_count(n_samples, 'sample')} the model has no transcript, so only 1 s of "
            "speech counted as a take-over (judged_from in takeovers.csv)."
        )
    if any(TASKS[one.task] in (Task.BACKCHANNEL, Task.INTERRUPTION) for one in metrics.tasks):
        yield LEFT_OUT


def duplex_display(metrics: DuplexMetrics) -> Iterator[Printed]:
    """Yield the answer, and a table for each task."""
    yield from duplex_answer(metrics)
    yield from (task_table(groups, metrics.name).as_text() for groups in by_task(metrics))
    yield from duplex_notes(metrics)
