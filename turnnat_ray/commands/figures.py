"""`figures`: listing the names that `--fail-if` takes."""

from collections.abc import Sequence

import pyarrow as pa

from turnnat_ray.commands.ending import NO_CALLS
from turnnat_ray.commands.options.judging import FiguresOptions
from turnnat_ray.commands.outcome import Outcome
from turnnat_ray.engine.record import finished_run, read_record
from turnnat_ray.errors import InputError
from turnnat_ray.figures import FigureValues
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.report.pages.figures import (
    FIGURE_HELP,
    explained_figures,
    figure_values,
    holds_words,
)


class _Stored(Document):
    figures: FigureValues


def _explained(commands: Sequence[str], words: Sequence[str]) -> Outcome:
    lines, meanings = explained_figures(commands, words)
    if not meanings:
        raise InputError(f"--match {' '.join(words)}: no figure has such a name")
    table = pa.table({"name": [one.name for one in meanings], "meaning": [*meanings.values()]})
    return Outcome("", {"figures": table}, display=lines)


def list_figures(options: FiguresOptions) -> Outcome:
    """List the figures' names. Table: `figures`, with a meaning each or, of a run, a value."""
    if not options.run_dir:
        return _explained(list(FIGURE_HELP), options.match)
    folder = storage.absolute(options.run_dir)
    named = [name for name in FIGURE_HELP if options.run_dir in (name, name.split()[0])]
    if named and not read_record(folder):
        return _explained(named, options.match)

    if (record := finished_run(folder, list(FIGURE_HELP))).note == NO_CALLS:
        raise InputError(f"the run in {folder} has no figures. {NO_CALLS}")
    file = FIGURE_HELP[record.command].file
    figures = _Stored.read(storage.join(folder, file)).figures
    found = {name: value for name, value in figures.items() if holds_words(name, options.match)}
    if not found:
        asked = " and ".join(options.match) or "a name"
        raise InputError(f"none of the {len(figures):,} figures in {folder} has {asked}")
    table = pa.table({"name": list(found), "value": pa.array(found.values(), pa.float64())})
    lines = list(figure_values(figures, found, may_fold=not options.match))
    return Outcome(folder, {"figures": table}, {"figures": found}, display=lines)
