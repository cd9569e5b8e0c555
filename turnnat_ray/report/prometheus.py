"""`metrics.prom`: a run's figures and its outcome, for Prometheus' textfile collector."""

import time
from collections.abc import Iterable, Iterator, Mapping

from turnnat_ray.figures import Figures, difference_name
from turnnat_ray.report.blocks import LimitVerdict

PROMETHEUS_FILE = "metrics.prom"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_HELP = {
    "last_run_timestamp_seconds": "When the run ended.",
    "exit_code": "What the run exited with; 0 is success.",
    "items": "Recordings or pairs that the run judged, that failed, or that wait for the next.",
    "limit_failed": "1 if a limit of --fail-if was crossed or could not be judged.",
    "figure": "A figure of the run; `turnnat figures` explains each. NaN if it is missing.",
}
_Sample = tuple[Mapping[str, str], float | None]


def _figure_samples(figures: Figures) -> Iterator[_Sample]:
    """Leave out the differences between more than two groups, which grow with their square."""
    n_groups = len({row.group for row in figures.by_name.values() if row.minus})
    for name, row in figures.by_name.items():
        if not row.minus or n_groups <= 2:
            group = difference_name(row.group, row.minus) if row.minus else row.group
            figure = name.removeprefix(row._replace(measure="").name).lstrip(".")
            yield {"group": group, "speaker": row.speaker, "figure": figure}, row.value


def _lines(name: str, run: Mapping[str, str], samples: Iterable[_Sample]) -> Iterator[str]:
    for number, (own, value) in enumerate(samples):
        if not number:
            yield f"# HELP turnnat_{name} {_HELP[name]}\n# TYPE turnnat_{name} gauge\n"
        labels = (
            f'{key}="{text.translate(_ESCAPES)}"' for key, text in {**run, **own}.items() if text
        )
        yield f"turnnat_{name}{{{','.join(labels)}}} {'NaN' if value is None else value}\n"


def exposition(
    command: str,
    folder: str,
    exit_code: int,
    n_items: Mapping[str, int] = {},
    verdicts: Mapping[str, LimitVerdict] = {},
    figures: Figures | None = None,
) -> str:
    """Return the file's text. `n_items` are by state, and `verdicts` by limit."""
    samples: dict[str, Iterable[_Sample]] = {
        "last_run_timestamp_seconds": [({}, round(time.time()))],
        "exit_code": [({}, exit_code)],
        "items": (({"state": state}, n) for state, n in n_items.items()),
        "limit_failed": (({"limit": text}, int(one.has_failed)) for text, one in verdicts.items()),
        "figure": _figure_samples(figures) if figures else (),
    }
    run = {"command": command, "folder": folder}
    return "".join(line for name, own in samples.items() for line in _lines(name, run, own))
