"""What `compare` prints: in sentences, what got better or worse, and how surely."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from turnnat_ray.measure import Measure
from turnnat_ray.report.agent_views import who_is_who
from turnnat_ray.report.formats import format_count, format_interval, format_value
from turnnat_ray.report.views import Printed
from turnnat_ray.scoring.figure_sets import FigureSet
from turnnat_ray.scoring.measures.catalog import shown_in
from turnnat_ray.scoring.measures.faults import BY_KIND
from turnnat_ray.scoring.ranks import MIN_BLOCKS_TO_DECIDE
from turnnat_ray.scoring.run_comparison import RunComparison, Side
from turnnat_ray.scoring.tally import UNSCORED_SHARE
from turnnat_ray.stats import NO_ESTIMATE, Estimate

SHOWN_WITHHELD = 4


class _Change(NamedTuple):
    measure: Measure
    old: Estimate
    new: Estimate
    difference: Estimate

    @property
    def is_worse(self) -> bool:
        return ((self.difference.value or 0) > 0) == (self.measure.better == "lower")

    @property
    def is_visible(self) -> bool:
        """Whether its interval leaves out zero as it is printed, too."""
        digits = self.measure.digits + 2 * (self.measure.unit == "%")
        return all(round(end, digits) for end in self.difference.interval or ())

    def __str__(self) -> str:
        before, after = (format_value(self.measure, one.value) for one in (self.old, self.new))
        change = format_value(self.measure, self.difference.value, signed=True)
        interval = format_interval(self.measure, self.difference, signed=True)
        return f"  {self.measure.label} went from {before} to {after}: {change} {interval}".rstrip()


def _has_agent(comparison: RunComparison) -> bool:
    return comparison.difference.agent is not None


def _changes(comparison: RunComparison) -> Iterator[_Change]:
    def estimates(one: FigureSet) -> Mapping[str, Estimate]:
        return one.figures | (one.agent or {}) if _has_agent(comparison) else one.figures

    measures = shown_in("agent groups" if _has_agent(comparison) else "differences")
    if _has_agent(comparison):
        measures[1:1] = [rate for _, rate in BY_KIND.values()]
    sets = [estimates(one) for one in (*comparison.groups, comparison.difference)]
    for measure in (*measures, UNSCORED_SHARE):
        change = _Change(measure, *(one.get(measure.name, NO_ESTIMATE) for one in sets))
        if measure.better and change.difference.value is not None:
            yield change


def _verdicts(comparison: RunComparison) -> Iterator[str]:
    changes = list(_changes(comparison))
    clear = [c for c in changes if comparison.difference.is_clear(c.difference) and c.is_visible]
    moved = [one for one in changes if one not in clear and one.difference.value]
    worse, better = ([one for one in clear if one.is_worse == side] for side in (True, False))
    subject = "The new agent" if _has_agent(comparison) else "The new run"
    partly = ", in what could be compared" if comparison.withheld else ""
    if not comparison.difference.enough_recordings:
        needed = f"{MIN_BLOCKS_TO_DECIDE} {'pairs' if comparison.pair_by else 'in each run'}"
        yield f"There are too few recordings to be sure of any change: that takes {needed}."
    elif clear:
        verdict = "better in some ways and worse in others" if worse and better else None
        yield f"{subject} is {verdict or ('worse' if worse else 'better')}{partly}."
    else:
        yield f"{subject} is not clearly better or worse{partly}."
    parts: dict[str, Sequence[_Change]] = {
        "Clearly worse (the change's 95% interval leaves out zero):": worse,
        "Clearly better (the change's 95% interval leaves out zero):": better,
        "Could be chance:": moved,
    }
    for heading, own in parts.items():
        if own:
            yield from ("", heading, *map(str, own))
    yield ""
    if same := [one.measure.label.lower() for one in changes if not one.difference.value]:
        yield f"Unchanged: {', '.join(same)}."


def _withheld(comparison: RunComparison) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in comparison.withheld.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - SHOWN_WITHHELD} more" if len(names) > SHOWN_WITHHELD else ""
        yield f"Not compared, as {reason}: {', '.join(names[:SHOWN_WITHHELD])}{more}."
    if comparison.withheld.keys() - {UNSCORED_SHARE.name}:
        yield "Score both runs' recordings with the same release and settings to compare those."


def _size(side: Side, name: str) -> str:
    notes = [f"{side.n_failed:,} failed"] if side.n_failed else []
    notes += [f"{side.n_unpaired:,} more have no partner"] if side.n_unpaired else []
    size = format_count(side.n_compared, f"{name} recording")
    return f"{size} ({', '.join(notes)})" if notes else size


def comparison_display(comparison: RunComparison) -> Iterator[Printed]:
    """Yield the output of `compare`."""
    old, new = comparison.old, comparison.new
    yield from _verdicts(comparison)
    yield from _withheld(comparison)
    paired = f", paired on {comparison.pair_by}" if comparison.pair_by else ""
    yield f"Compared {_size(old, 'old')} with {_size(new, 'new')}{paired}."
    if (cast := who_is_who(new.casts)) == who_is_who(old.casts):
        yield cast
    else:
        yield from (who_is_who(old.casts, "Old speakers"), who_is_who(new.casts, "New speakers"))
