"""The page of `duplex-bench`: what each model does when the user pauses, finishes or cuts in."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from turnnat_ray.corpus.duplex_bench import TASKS, Task
from turnnat_ray.figures import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.measure import format_count, format_list
from turnnat_ray.report.blocks import TIES, Cell, Table
from turnnat_ray.report.charts import interval_chart
from turnnat_ray.report.page import Page, Section
from turnnat_ray.summary.duplex import (
    BACKCHANNEL_FREQUENCY,
    LATENCY,
    TAKEOVER_RATE,
    DuplexMetrics,
    TaskFigures,
    measures_of,
)

_WHEN = {
    Task.PAUSE: "When the user only pauses",
    Task.BACKCHANNEL: "While the user talks on",
    Task.TURN_TAKING: "When the user has finished",
    Task.INTERRUPTION: "When the user has cut in",
}


def by_task(metrics: DuplexMetrics) -> list[list[TaskFigures]]:
    """Return each task's groups, the best first."""
    return [list(own) for _, own in groupby(metrics.tasks, lambda one: one.task)]


def _deed(one: TaskFigures) -> str:
    task = TASKS[one.task]
    if task is Task.BACKCHANNEL:
        per_s = one.figures[BACKCHANNEL_FREQUENCY.name].value
        return (
            "was not judged" if per_s is None else f"backchannels {60 * per_s:.1f} times a minute"
        )
    if (share := one.figures[TAKEOVER_RATE.name].value) is None:
        return "was not judged"
    n_judged = one.n - one.n_failed
    often = f"in {round(share * n_judged):,} of {format_count(n_judged, 'sample')}"
    if not task.wants_answer:
        return f"wrongly takes over {often}"
    wait_s = one.figures[LATENCY.name].value
    return f"answers {often}" + ("" if wait_s is None else f", after {wait_s:.2f} s on average")


def _standing(groups: Sequence[TaskFigures]) -> str:
    first, *others = groups
    if not others or not first.rank:
        return format_list(f"{one.group or 'the model'} {_deed(one)}" for one in groups)
    if first.worst_rank == 1:
        return f"{first.group} is clearly best: it {_deed(first)}"
    rivals = [one for one in others if one.rank == 1]
    is_few = min(one.n for one in (first, *rivals)) < MIN_RECORDINGS_TO_COMPARE
    doubt = "on too few samples to be sure" if is_few else "which could be chance"
    return f"{first.group} ranks first, {doubt}: it {_deed(first)}"


def duplex_answer(metrics: DuplexMetrics) -> list[str]:
    """Return a sentence for each kind of task, and one on what they rest on."""
    sentences = []
    for task, when in _WHEN.items():
        sets = [groups for groups in by_task(metrics) if TASKS[groups[0].task] is task]
        parts = [_standing(one) + (f" ({one[0].task})" if sets[1:] else "") for one in sets]
        sentences += [f"{when}, {'; '.join(parts)}."] if parts else []
    n_samples, n_failed = (sum(getattr(one, n) for one in metrics.tasks) for n in ("n", "n_failed"))
    failed = f", of which {n_failed:,} failed" if n_failed else ""
    return [*sentences, f"The run had {format_count(n_samples, 'sample')}{failed}."]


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
            *([Cell.rank(one.rank, one.worst_rank)] if is_ranked else []),
            Cell(f"{one.n:,}", f"({one.n_failed:,} failed)" if one.n_failed else ""),
            *(Cell.of(measure, one.figures[measure.name]) for measure in measures),
        ]
        for one in groups
    ]
    header = [Cell("Model"), *([Cell("Rank")] if is_ranked else []), Cell("Samples")]
    notes = [_RIGHT_WAY[task], "With 95% intervals."]
    notes += [TIES] if any(one.rank != one.worst_rank for one in groups) else []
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


def _section(groups: Sequence[TaskFigures], name: str) -> Section:
    charts = [
        interval_chart(
            measure, {"": [(one.group or name, one.figures[measure.name]) for one in groups]}
        )
        for measure in measures_of(TASKS[groups[0].task])
    ]
    return Section(groups[0].task, groups[0].task, "", charts, [task_table(groups, name)])


def duplex_page(metrics: DuplexMetrics) -> Page:
    """Return the page of `duplex-bench`."""
    sections = [_section(groups, metrics.name) for groups in by_task(metrics)]
    counted = format_count(sum(one.n for one in metrics.tasks), "sample")
    notes = [*duplex_notes(metrics)]
    return Page(
        metrics.title,
        duplex_answer(metrics),
        [*(table for section in sections for table in section.tables), *notes],
        " ".join([f"{counted}.", *notes]),
        sections=sections,
    )
