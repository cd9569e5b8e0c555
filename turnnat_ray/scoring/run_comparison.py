"""Two stored runs, set against each other; the content of `comparison.json`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from turnnat_ray.errors import InputError
from turnnat_ray.io.documents import Document
from turnnat_ray.limits import Figures
from turnnat_ray.scoring.casts import Cast
from turnnat_ray.scoring.compare import Comparison
from turnnat_ray.scoring.conversation import SCORE_FROM_COLUMN
from turnnat_ray.scoring.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.scoring.gate import Calls, Gate, judge_release
from turnnat_ray.scoring.groups import BLANK, Groups
from turnnat_ray.scoring.measures.catalog import AGENT_FIGURES, FIGURES
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.stored_run import StoredRun, unlike_option, why_not_comparable
from turnnat_ray.scoring.tally import RANKING_SCORE, TURN_RANKING_SCORE, UNSCORED_SHARE

COMPARISON_FILE = "comparison.json"
OLD, NEW = "old", "new"


class Side(Document):
    """One of the two runs."""

    folder: str
    n_failed: int
    n_compared: int
    """Its recordings in the figures, with failed ones unless they are paired."""
    n_unpaired: int
    casts: list[Cast]


class RunComparison(Document):
    """Each run's figures, and the new one's less the old one's."""

    old: Side
    new: Side
    pair_by: str | None
    figures: Figures
    groups: list[GroupFigures]
    """The old, then the new."""
    difference: GroupDifference
    withheld: dict[str, str]
    """The measures that were not subtracted, each with the reason."""
    gate: Gate
    notes: list[str]
    """Other ways in which the runs are unlike."""


def _n_dropped(old: StoredRun, new: StoredRun) -> int:
    """Count the calls that a new run lacks, if its ids show that it repeats the old one's."""
    old_ids, new_ids = set(old.cells("id")), set(new.cells("id"))
    is_repeat = 2 * len(old_ids & new_ids) > len(new_ids)
    return max(0, len(old_ids) - len(new_ids) - new.n_failed) if is_repeat else 0


def _groups(runs: Sequence[StoredRun], pair_by: str | None) -> Groups:
    # A failed recording has no row, and so no partner; unpaired, it counts as unscored.
    sizes = [len(run) + (0 if pair_by else run.n_failed) for run in runs]
    labels = [OLD] * sizes[0] + [NEW] * sizes[1]
    prompts = [cell or BLANK for run in runs for cell in run.cells(pair_by)] if pair_by else None
    groups = Groups.of_labels((OLD, NEW), labels, prompts, False, pair_by)
    # Scenarios that were added to a test suite are no loss of the old run's.
    n_absent = groups.n_absent[NEW] if pair_by else _n_dropped(*runs)
    groups = replace(groups, n_absent={NEW: n_absent})
    for run, first in zip(runs, (0, sizes[0]), strict=True):
        for places, segments, speakers in run.batches():
            groups.add(first + places, segments, speakers)
    return groups


def _withheld(old: StoredRun, new: StoredRun, has_agent: Sequence[bool]) -> dict[str, str]:
    reasons = {figure.name: why_not_comparable(old, new, figure) for figure in FIGURES}
    for name in (figure.name for figure in AGENT_FIGURES):
        if not any(has_agent):
            del reasons[name]
        elif not all(has_agent):
            reasons[name] = reasons[name] or f"the {NEW if has_agent[0] else OLD} run has no agent"
    return {name: reason for name, reason in reasons.items() if reason}


def _gate(old: StoredRun, new: StoredRun, pair_by: str | None) -> Gate:
    """With pairing, every prompt of the old run counts, whether or not the new one has it."""

    def calls_of(run: StoredRun) -> Calls:
        if not pair_by:
            n_lost = run.n_failed + (_n_dropped(old, new) if run is new else 0)
            return Calls.of(run.segments, run.speakers, n_lost)
        places = {cell: n for n, cell in enumerate(dict.fromkeys(filter(None, old.cells(pair_by))))}
        prompts = np.array([places.get(cell or "", -1) for cell in run.cells(pair_by)])
        return Calls.of(run.segments, run.speakers).by_prompt(prompts, len(places))

    return judge_release(calls_of(old), calls_of(new), are_paired=bool(pair_by))


def compare_stored(old: StoredRun, new: StoredRun, pair_by: str | None) -> RunComparison:
    """Subtract every figure that both runs measured by the same rules."""
    prompts = unlike_option(old, new, "score_from", SCORE_FROM_COLUMN)
    if reason := why_not_comparable(old, new) or prompts:
        raise InputError(f"no figure can be compared, as {reason}; score both alike")
    groups = _groups((old, new), pair_by)
    comparison = Comparison(groups)
    (difference,), each = comparison.differences(), comparison.figures()
    withheld = _withheld(old, new, [own.agent is not None for own in each])
    withheld |= {
        f.name: difference.withheld[f.name]
        for f in FIGURES
        if f.name in difference.withheld.keys() - withheld
    }
    if pair_by and (old.n_failed or new.n_failed):
        withheld[UNSCORED_SHARE.name] = "recordings that failed cannot be paired"
    for run, own in zip((old, new), each, strict=True):
        if not run.metrics.editions:  # It stored nothing to measure these from.
            own.withhold({f.name for f in FIGURES if "latency" in f.rests_on})
    difference.withhold({*withheld, *([RANKING_SCORE, TURN_RANKING_SCORE] if withheld else [])})
    sides = [
        Side(
            folder=run.folder,
            n_failed=run.n_failed,
            n_compared=own.n,
            n_unpaired=len(run) - own.n if pair_by else 0,
            casts=run.metrics.casts,
        )
        for run, own in zip((old, new), each, strict=True)
    ]
    offsets = unlike_option(old, new, "track_offset_s", "track_offset_s")
    unjudged = withheld.get(COST_PER_TURN.name)
    agents = (run.metrics.headline.agent for run in (old, new))
    if any(own and COST_PER_TURN.name not in own for own in agents):
        unjudged = "an earlier version of turnnat-ray scored a run; score its calls again"
    if not any(own.agent for own in each):
        unjudged = "neither run has an agent; name it with --agent or --speakers caller,agent"
    return RunComparison(
        old=sides[0],
        new=sides[1],
        pair_by=pair_by,
        figures=each[0].named(OLD) | each[1].named(NEW) | difference.named_both_ways(),
        groups=each,
        difference=difference,
        withheld=withheld,
        gate=Gate.unjudged(unjudged) if unjudged else _gate(old, new, pair_by),
        notes=[f"Note that {offsets}, which moves every reply time."] if offsets else [],
    )
