"""The answer of `duplex-bench`: what each model does when the user pauses, finishes or cuts in."""

from collections.abc import Sequence
from itertools import groupby

from turnnat_ray.corpus.duplex_bench import TASKS, Task
from turnnat_ray.limits import MIN_RECORDINGS_TO_COMPARE
from turnnat_ray.report.formats import format_count, format_list
from turnnat_ray.scoring.duplex.summary import (
    BACKCHANNEL_FREQUENCY,
    LATENCY,
    TAKEOVER_RATE,
    DuplexMetrics,
    TaskFigures,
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
        sentences += [f"{when}, {'; '.join(parts)}."] * bool(parts)
    n_samples, n_failed = (sum(getattr(one, n) for one in metrics.tasks) for n in ("n", "n_failed"))
    failed = f", of which {n_failed:,} failed" if n_failed else ""
    return [*sentences, f"The run had {format_count(n_samples, 'sample')}{failed}."]
