"""The names of Full-Duplex-Bench's figures."""

from collections.abc import Collection
from dataclasses import replace

from turnnat_ray.corpus.duplex_bench import TASKS, Task
from turnnat_ray.measure import Measure
from turnnat_ray.scoring.duplex.summary import LATENCY, TAKEOVER_RATE, measures_of
from turnnat_ray.scoring.metrics_file import METRICS_FILE
from turnnat_ray.stages.figures.forms import Legend, Names, Part


def _with_directions(task: Task) -> list[Measure]:
    """A take-over is right in some tasks and wrong in others."""
    rate = replace(TAKEOVER_RATE, unit="%", better="higher" if task.wants_answer else "lower")
    directed = {TAKEOVER_RATE: rate, LATENCY: replace(LATENCY, better="lower")}
    return [directed.get(one, one) for one in measures_of(task)]


DUPLEX = Legend(
    METRICS_FILE,
    {
        "[GROUP.]TASK.FIGURE": "TASK is a task's folder, such as candor_turn_taking, or a "
        "manifest's cell. GROUP is a model's folder, or a value of --group-by."
    },
    {f"Of the task {task}": _with_directions(task) for task in Task},
)


def duplex_names(groups: Collection[str] | None = None, tasks: Collection[str] = TASKS) -> Names:
    """`groups` is None where they are not known yet."""
    owners = Part(groups or [""], is_open=groups is None)
    forms = [(owners, Part([task]), Part.of(measures_of(TASKS[task]))) for task in tasks]
    return Names(forms, {"groups": groups or (), "tasks": tasks})
