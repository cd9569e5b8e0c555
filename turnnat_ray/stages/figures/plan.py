"""Listing the names that `--fail-if` takes, from the declarations or from a finished run."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pkgutil import resolve_name

import pyarrow as pa

from turnnat_ray.engine.record import finished_run, read_record
from turnnat_ray.errors import InputError
from turnnat_ray.io import storage
from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Figures
from turnnat_ray.measure import Measure
from turnnat_ray.report.terminal.listing import listing, paragraph
from turnnat_ray.settings import name_key
from turnnat_ray.stages.catalog import COMMANDS
from turnnat_ray.stages.command import Command
from turnnat_ray.stages.figures.forms import Legend
from turnnat_ray.stages.figures.options import FiguresOptions
from turnnat_ray.stages.outcome import Outcome

COLUMN = 28
MAX_UNFOLDED = 120
MAX_OWNERS = 40
_ENDS = (".ci95_low", ".ci95_high")
_DETAIL = re.compile(r"_var$|_ci95_|c_index_")
"""The pair metrics that only support another."""
_UNITS = {"%": "0 to 1", " s": "seconds", " ms": "milliseconds"}
_UNITS |= {"/min": "per minute", "/s": "per second", " s/min": "seconds per minute"}
_TAKERS = [one for one in COMMANDS.values() if one.legend]
OPENING = (
    "A limit is a name, one of > >= < <= and a number, in quotes: --fail-if 'agent.gap_p90_s>1.2'. "
    "Spaces in names become _. `turnnat figures RUN_DIR` lists a run's own names with their values."
)


class _Stored(Document):
    figures: Figures


def _legend(command: Command) -> Legend:
    return resolve_name(f"turnnat_ray.stages.{command.legend}")


def _matches(name: str, words: Sequence[str]) -> bool:
    return all(name_key(word) in name_key(name) for word in words)


def _meaning(measure: Measure) -> str:
    unit = "a count" if measure.is_count else _UNITS.get(measure.unit, measure.unit.strip())
    notes = "; ".join(filter(None, [unit, measure.better and f"{measure.better} is better"]))
    return f"{measure.label}. {measure.meaning}" + (f" ({notes})" if notes else "")


def _named(word: str) -> list[Command]:
    return [one for one in _TAKERS if word in (one.name, one.group)]


def _explained(commands: Sequence[Command], words: Sequence[str]) -> Outcome:
    lines, meanings = paragraph(OPENING), dict[Measure, str]()
    seen = set[tuple[object, ...]]()
    for first in {one.legend: one for one in commands}.values():
        legend, sections = _legend(first), list[str]()
        for title, measures in legend.measures.items():
            found = {one: _meaning(one) for one in measures if _matches(one.name, words)}
            # `compare` has the figures of `score`, and one list of them is enough.
            if found and (title, *found) not in seen:
                seen.add((title, *found))
                sections += listing(f"{title}:", ((m.name, t) for m, t in found.items()), COLUMN)
            meanings |= found
        if sections or not words:
            names = ", ".join(one.name for one in _TAKERS if one.legend == first.legend)
            lines += [*listing(f"== {names} ==", legend.forms.items(), COLUMN), *sections]
    if not meanings:
        raise InputError(f"--match {' '.join(words)}: no figure has such a name")
    table = pa.table({"name": [one.name for one in meanings], "meaning": [*meanings.values()]})
    return Outcome("", {"figures": table}, display=lines)


def _stored_figures(folder: str) -> Figures:
    record = finished_run(folder, [one.name for one in _TAKERS])
    return _Stored.read(storage.join(folder, _legend(COMMANDS[record.command]).file)).figures


def _number(value: float | None) -> str:
    return "missing" if value is None else str(value) if isinstance(value, int) else f"{value:.4g}"


def _value(figures: Figures, name: str) -> str:
    low, high = (figures.get(name + end) for end in _ENDS)
    ends = "" if low is None else f" [{_number(low)}, {_number(high)}]"
    return _number(figures[name]) + ends


def _owner(name: str) -> str:
    """Return whose figure it is. A threshold has a dot of its own."""
    return re.sub(r"@[\d.e-]+$", "", name).rpartition(".")[0]


def _run_lines(figures: Figures, names: Sequence[str], may_fold: bool) -> Iterator[str]:
    owners = Counter(map(_owner, names) if may_fold and len(names) > MAX_UNFOLDED else ())
    first = next(iter(owners), None)
    shown = [n for n in names if not owners or (_owner(n) == first and not _DETAIL.search(n))]
    column = min(48, max(map(len, shown)) + 4)
    title = "Values as limits test them, so shares run from 0 to 1."
    if any(name + _ENDS[0] in figures for name in shown):
        title += " In brackets are NAME.ci95_low and NAME.ci95_high."
    yield from [*listing(title, ((name, _value(figures, name)) for name in shown), column)][1:]
    if others := [
        f"{one}." for one in owners if one != first and (_owner(one) or None) not in owners
    ]:
        yield ""
        yield from paragraph(
            f"{len(names) - len(shown):,} more, which --match WORD shows. Most start with: "
            + " ".join(others[:MAX_OWNERS] + ["..."] * (len(others) > MAX_OWNERS))
        )


def list_figures(options: FiguresOptions) -> Outcome:
    """List the figures' names. Table: `figures`, with a meaning each or, of a run, a value."""
    if not options.run_dir:
        return _explained(_TAKERS, options.match)
    if _named(options.run_dir) and not read_record(storage.absolute(options.run_dir)):
        return _explained(_named(options.run_dir), options.match)
    figures = _stored_figures(folder := storage.absolute(options.run_dir))
    found = {name: value for name, value in figures.items() if _matches(name, options.match)}
    if not found:
        asked = " and ".join(options.match) or "a name"
        raise InputError(f"none of the {len(figures):,} figures in {folder} has {asked}")
    # An interval's end stands beside its figure, unless it alone was asked for.
    names = [n for n in found if not n.endswith(_ENDS) or n.rpartition(".")[0] not in found]
    table = pa.table({"name": list(found), "value": pa.array(found.values(), pa.float64())})
    lines = list(_run_lines(figures, names, may_fold=not options.match))
    return Outcome(folder, {"figures": table}, {"figures": found}, display=lines)
