"""The page of `compare`: what got better or worse, and how surely."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from turnnat_ray.figures import describe_sides, why_too_few
from turnnat_ray.measure import Measure, capitalised, format_count, format_list, format_value
from turnnat_ray.report.blocks import Block, Cell, ListItem, Table, format_interval
from turnnat_ray.report.page import Page, Section, Tile, path_end
from turnnat_ray.report.pages.examples import CallPairs, examples_brief, examples_explorer
from turnnat_ray.report.pages.groups import difference_cell, faults_table
from turnnat_ray.report.pages.scored import who_is_who
from turnnat_ray.report.pages.stages import TITLE, stages_sections, what_grew
from turnnat_ray.scoring.measures.catalog import TIMING_SCORE, shown_in
from turnnat_ray.scoring.measures.faults import BY_KIND, NUM_MARKED_WRONG, UNCLEAR_SHARE
from turnnat_ray.scoring.measures.stages import BY_STAGE
from turnnat_ray.stats import NO_ESTIMATE, Estimate, count_of
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.gate import TESTED, Gate, ReleaseVerdict
from turnnat_ray.summary.releases import RunComparison, Side
from turnnat_ray.summary.tally import RANKING_SCORE, UNSCORED_SHARE

SHOWN_WITHHELD = 4
NO_STAGES = Section(
    "stages", TITLE, "Score both runs with the agent's logs (--log) to see which stage changed."
)


def _went(measure: Measure, before: float | None, after: float | None) -> str:
    ends = (format_value(measure, value) for value in (before, after))
    return f"{measure.label} went from {' to '.join(ends)}"


class _Change(NamedTuple):
    measure: Measure
    old: Estimate
    new: Estimate
    difference: Estimate

    @property
    def is_up(self) -> bool:
        return (self.difference.value or 0) > 0

    @property
    def is_worse(self) -> bool:
        return self.is_up == (self.measure.better == "lower")

    @property
    def is_visible(self) -> bool:
        """Whether its interval leaves out zero as it is printed, too."""
        decimals = self.measure.decimals_shown
        return all(round(end, decimals) for end in self.difference.interval or ())

    def __str__(self) -> str:
        change = format_value(self.measure, self.difference.value, signed=True)
        interval = format_interval(self.measure, self.difference, signed=True)
        return (
            f"{_went(self.measure, self.old.value, self.new.value)}: {change} {interval}".rstrip()
        )


def _changes(comparison: RunComparison, measures: Iterable[Measure]) -> list[_Change]:
    every, are_agents = (*comparison.groups, comparison.difference), comparison.difference.agent
    sets = [one.figures | (one.agent or {}) if are_agents else one.figures for one in every]
    changes = (_Change(m, *(one.get(m.name, NO_ESTIMATE) for one in sets)) for m in measures)
    return [one for one in changes if one.measure.better and one.difference.value is not None]


def _labels(names: Collection[str]) -> str:
    return format_list(one.label.lower() for one in TESTED if one.name in names)


def gate_reason(gate: Gate) -> str:
    """Say what the new agent is, as the end of a sentence."""
    if gate.verdict is ReleaseVerdict.UNJUDGED:
        return f"the new agent cannot be judged: {gate.unjudged_reason}"
    if gate.verdict is ReleaseVerdict.WORSE:
        though = f", though better in {_labels(gate.better_in)}" if gate.better_in else ""
        return f"the new agent is worse, in {_labels(gate.worse_in)}{though}"
    if gate.verdict is ReleaseVerdict.BETTER:
        return f"the new agent is better, in {_labels(gate.better_in)}"
    return "the new agent is not clearly better or worse"


def gate_figures(gate: Gate) -> Iterator[Block]:
    """Yield the three figures that decide the verdict on an agent."""
    yield from (ListItem(_went(one, *gate.means[one.name])) for one in TESTED if gate.means)
    if gate.n_ended_early:
        yield (
            f"Of the new calls, {gate.n_ended_early:,} ended early, after under half the exchanges "
            "of the old. They count as no improvement."
        )


def _verdict_on_talk(comparison: RunComparison, clear: Sequence[_Change]) -> str:
    sides = {one.name: one.coverage_of(TIMING_SCORE.name) for one in reversed(comparison.groups)}
    if too_few := why_too_few(sides):
        return f"The new run cannot be judged: it rests on {describe_sides(sides)}, and {too_few}."
    partly = ", in what could be compared" if comparison.withheld else ""
    kinds = {"worse" if one.is_worse else "better" for one in clear}
    verdict = "better in some ways and worse in others" if len(kinds) > 1 else "".join(kinds)
    return f"The new run is {verdict or 'not clearly better or worse'}{partly}."


def _withheld(comparison: RunComparison) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in comparison.withheld.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - SHOWN_WITHHELD} more" if len(names) > SHOWN_WITHHELD else ""
        yield f"Not compared, as {reason}: {', '.join(names[:SHOWN_WITHHELD])}{more}."
    if comparison.withheld.keys() - {UNSCORED_SHARE.name}:
        yield "Score both runs' recordings with the same release and settings to compare those."


def _size(side: Side, figures: GroupFigures) -> str:
    name, n_whole = figures.name, figures.coverage[TIMING_SCORE.name].n_behind
    notes = [f"{side.n_failed:,} failed"] if side.n_failed else []
    if n_whole < side.n_compared:
        n_withheld = side.n_compared - figures.coverage[RANKING_SCORE].n_behind
        notes += [f"{n_withheld:,} mono or not trusted"] if n_withheld else []
        notes += [f"{n_whole:,} fully scored"]
    notes += [f"{side.n_unpaired:,} more have no partner"] if side.n_unpaired else []
    size = format_count(side.n_compared, f"{name} recording")
    return f"{size} ({', '.join(notes)})" if notes else size


def _described(changes: Sequence[_Change], clear: Sequence[_Change]) -> Iterator[Block]:
    # Each of many intervals may leave out zero by chance, and faults fall when calls are lost.
    # So these headings only describe, and the verdict above them judges.
    parts = {
        "Up (the change's 95% interval leaves out zero):": [c for c in clear if c.is_up],
        "Down (the change's 95% interval leaves out zero):": [c for c in clear if not c.is_up],
        "Could be chance:": [c for c in changes if c not in clear and c.difference.value],
    }
    for heading, own in parts.items():
        if own:
            yield from ("", heading)
            yield from (ListItem(str(one)) for one in own)
    yield from ("", *_unchanged(changes))


def _unchanged(changes: Sequence[_Change]) -> Iterator[str]:
    if same := [one.measure.label.lower() for one in changes if not one.difference.value]:
        yield f"Unchanged: {', '.join(same)}."


def _marked(comparison: RunComparison) -> Iterator[str]:
    old, new = (count_of(one.agent or {}, NUM_MARKED_WRONG.name) for one in comparison.groups)
    if old or new:
        faults = format_count(old, "wrong fault")
        yield f"Marks took {faults} out of the old calls, and {new:,} out of the new."


def _basis(comparison: RunComparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    paired = f", paired on {comparison.pair_by}" if comparison.pair_by else ""
    yield from (*_withheld(comparison), *comparison.notes)
    yield f"Compared {' with '.join(map(_size, (old, new), comparison.groups))}{paired}."
    if new.window:
        yield f"The old calls are those {old.window}, and the new ones those {new.window}."
    if (roles := who_is_who(new.casts)) == who_is_who(old.casts):
        yield roles
    else:
        yield from (who_is_who(old.casts, "Old speakers"), who_is_who(new.casts, "New speakers"))


def _tiles(gate: Gate) -> Iterator[Tile]:
    for measure in TESTED if gate.means else ():
        went = " → ".join(format_value(measure, value) for value in gate.means[measure.name])
        verdicts = {"clearly worse": gate.worse_in, "clearly better": gate.better_in}
        note = next((text for text, names in verdicts.items() if measure.name in names), "")
        yield Tile(measure.label, Cell(went, note), measure.explanation)


def _changes_section(changes: Sequence[_Change], clear: Sequence[_Change]) -> Section:
    def row(one: _Change) -> list[Cell]:
        change = difference_cell(one.measure, one.difference)._replace(strong=one in clear)
        ends = (Cell.of(one.measure, end) for end in (one.old, one.new))
        return [Cell(one.measure.label), change, *ends]

    moved = [one for one in changes if one.difference.value]
    rows = [row(one) for one in sorted(moved, key=lambda one: one not in clear)]
    intro = (
        "A marked change has a 95% interval that leaves out zero. Among so many, one may do so by "
        "chance, so only the verdict above judges."
    )
    table = Table("What changed", [*map(Cell, ("Figure", "Change", "Old", "New"))], rows)
    terms = [Cell.heading(one.measure) for one in moved]
    tables, bullets = [table] if rows else [], [*_unchanged(changes)]
    return Section("changes", table.title, intro, tables=tables, bullets=bullets, other_terms=terms)


def comparison_page(comparison: RunComparison, examples: CallPairs) -> Page:
    """Return the page of `compare`."""
    measures: list[Measure] = [*shown_in("differences")]
    if has_agent := any(one.agent for one in comparison.groups):
        measures = [one for one in shown_in("agent groups") if one not in TESTED]
        measures[1:1] = [*(own.rate for own in BY_KIND.values()), UNCLEAR_SHARE]
        stages = _changes(comparison, (own.mean for own in BY_STAGE.values()))
        measures += [one.measure for one in stages if round(one.difference.value or 0, 2)]
    changes = _changes(comparison, [*measures, UNSCORED_SHARE])
    clear = [c for c in changes if comparison.difference.is_clear(c.difference) and c.is_visible]
    verdict = f"{capitalised(gate_reason(comparison.gate))}."
    old, new = comparison.old, comparison.new
    before, after = comparison.groups
    faults, by_stage = faults_table(comparison.groups), [*stages_sections(None, comparison.groups)]
    return Page(
        f"{path_end(new.folder)} {new.window}".strip()
        + f" against {'the calls before' if old.window else path_end(old.folder)}",
        [
            verdict if has_agent else _verdict_on_talk(comparison, clear),
            *what_grew(before, after, comparison.difference),
            *_marked(comparison),
        ],
        [
            *gate_figures(comparison.gate),
            *_described(changes, clear),
            *_basis(comparison),
            *examples_brief(examples),
        ],
        tiles=[*_tiles(comparison.gate)],
        sections=[
            _changes_section(changes, clear),
            *(by_stage or ([NO_STAGES] if has_agent else [])),
            *([Section("faults", faults.title, tables=[faults])] if faults.rows else []),
        ],
        explorer=examples_explorer(examples, [old.folder, new.folder]),
        closing=[Section("basis", "What was compared", bullets=[*_basis(comparison)])],
    )
