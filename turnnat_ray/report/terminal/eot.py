"""What the end-of-turn commands print."""

from collections.abc import Iterator

from turnnat_ray.eot.advice import advise
from turnnat_ray.eot.held_out import CUTOFF_RATE, MEAN_WAIT
from turnnat_ray.eot.metrics import AUC, MISSED_END_RATE
from turnnat_ray.eot.narrative import figures_in_words
from turnnat_ray.eot.summary import EotSummary
from turnnat_ray.eot.tables import DERIVED_FILE
from turnnat_ray.io import storage
from turnnat_ray.report.answers.eot import eot_answer
from turnnat_ray.report.eot_views import (
    budgets_table,
    settings_table,
    slice_tables,
    thresholds_table,
)
from turnnat_ray.report.views import Printed, Verbatim

SLICED = (MISSED_END_RATE, CUTOFF_RATE, MEAN_WAIT)


def _notes(summary: EotSummary, folder: str) -> Iterator[str]:
    in_tables = {line for name in summary.detectors for line in figures_in_words(name, summary)}
    yield from (line for line in summary.reading if line not in in_tables)
    if n_warned := summary.n_recordings_with_warnings:
        yield f"{n_warned:,} recording(s) have warnings; see recordings.csv."
    if summary.labels == "rule-derived":
        yield f"Correct the labels in {storage.join(folder, DERIVED_FILE)} and pass it as --points."


def eot_display(summary: EotSummary, folder: str) -> Iterator[Printed]:
    """Yield the output of `eot evaluate` or `eot all`, which ends with the code to paste."""
    yield from eot_answer(summary)
    passages = advise(summary)
    if passages and summary.recommendation:
        yield settings_table(summary, summary.recommendation).as_text([CUTOFF_RATE])
        yield from (sentence for passage in passages[:-1] for sentence in passage.sentences)
    if summary.n_points:
        yield from (thresholds_table(summary).as_text([AUC]), budgets_table(summary).as_text())
    # The slices by the turn's length were not asked for, and are left to the report.
    asked_for = summary.model_copy(update={"slices": [s for s in summary.slices if s.column]})
    yield from (table.as_text() for table in slice_tables(asked_for, SLICED, with_intervals=False))
    yield from ("", *_notes(summary, folder))
    if any(passage.code for passage in passages[:-1]):
        yield "The code for each detector's settings is in reading.md."
    for passage in passages[-1:]:
        yield from (Verbatim(f"\n# {at}\n{lines}\n") for at, lines in passage.code.items())
