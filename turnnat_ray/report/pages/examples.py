"""Calls of two releases to hear side by side: choosing them, and listing them."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow.compute as pc
from pydantic import Field

from turnnat_ray.corpus.speakers import AGENT
from turnnat_ray.io import storage
from turnnat_ray.io.documents import CompactDocument, Document
from turnnat_ray.report.blocks import Block, ListItem
from turnnat_ray.report.highlights import HIGHLIGHTS_FILE, Highlights, ScoredClip
from turnnat_ray.report.page import Explorer, ExplorerRow
from turnnat_ray.report.pages.scored import sortable, timeline_view
from turnnat_ray.report.picking import SHOWN_MOMENTS
from turnnat_ray.report.shown import scored_clip, shown_rows
from turnnat_ray.scoring.measures.catalog import TIMING_SCORE
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.moments import SCORED_KINDS, Moment, across_kinds
from turnnat_ray.summary.releases import NEW, OLD, StoredRun

EXAMPLES_FILE = "examples.json"
N_WORSENED, N_IMPROVED, PRINTED_EXAMPLES = 10, 5, 3
SHARES_WORSE = {"a usual call": 0.5, "the worst call": 0, "worse than nine in ten": 0.1}
"""Without pairs, calls are matched by the share of their run's calls that are worse."""


class CallPair(Document):
    """A call of each release."""

    name: str
    """What the two have in common: their cell of `--pair-by`, or their place in their runs."""
    scores: tuple[float, float]
    clips: tuple[ScoredClip, ScoredClip]
    """The old one first."""

    def lines(self) -> Iterator[str]:
        """Say what is worst in each call."""
        for side, clip in zip((OLD, NEW), self.clips, strict=True):
            none = "no fault" if clip.n_faults is not None else "nothing stands out"
            which = side if clip.id == self.name else f"{side} ({clip.id})"
            yield f"{which}: {next((one.text for one in clip.worst_moments), none)}"


class CallPairs(CompactDocument):
    """The content of a comparison's `examples.json`."""

    of_agents: bool = False
    are_paired: bool = False
    examples: list[CallPair] = Field(default_factory=list)


def _scores(run: StoredRun, of_agents: bool) -> dict[str, float]:
    """Return the score that ranks a run's recordings, by id. Higher is worse."""
    own = run.speakers.filter(pc.field("role") == AGENT) if of_agents else run.segments
    ids = own["segment_id"].to_pylist() if of_agents else run.cells("id")
    values = own[(COST_PER_TURN if of_agents else TIMING_SCORE).name].to_pylist()
    return {str(name): value for name, value in zip(ids, values, strict=True) if value is not None}


def _paired(
    runs: Sequence[StoredRun], scores: Sequence[Mapping[str, float]], pair_by: str
) -> dict[str, tuple[str, str]]:
    """Return the ids of the pairs that changed most. A scenario's worst call stands for it."""
    old, new = (
        {
            cell: str(name)
            for name, cell in sorted(
                zip(run.cells("id"), run.cells(pair_by), strict=True),
                key=lambda both: own.get(str(both[0]), 0),
            )
            if cell and name in own
        }
        for run, own in zip(runs, scores, strict=True)
    )
    change = {cell: scores[1][new[cell]] - scores[0][old[cell]] for cell in new if cell in old}
    ranked = sorted(change, key=lambda cell: (-change[cell], cell))
    chosen = [*ranked[:N_WORSENED], *ranked[N_WORSENED:][-N_IMPROVED:]]
    return {cell: (old[cell], new[cell]) for cell in chosen}


def _by_rank(scores: Sequence[Mapping[str, float]]) -> dict[str, tuple[str, str]]:
    old, new = (sorted(own, key=lambda name: (-own[name], name)) for own in scores)
    names: dict[tuple[str, str], str] = {}
    for name, share in SHARES_WORSE.items() if old and new else ():
        names.setdefault((old[int(share * len(old))], new[int(share * len(new))]), name)
    return {name: ids for ids, name in names.items()}


def _clips(run: StoredRun, ids: Sequence[str]) -> dict[str, ScoredClip]:
    """Return recordings by id, without their voices if the run's own report has none."""
    if rows := shown_rows(run.folder):
        clips = [scored_clip(row, 0, SHOWN_MOMENTS) for row in rows.read(ids)]
    else:  # A run that an earlier release stored has the timelines of its worst recordings.
        is_stored = storage.exists(location := storage.join(run.folder, HIGHLIGHTS_FILE))
        clips = Highlights.read(location).recordings if is_stored else []
    has_voices = all(run.settings.get(name, True) for name in ("report", "report_audio"))
    return {one.id: one if has_voices else one.model_copy(update={"audio": None}) for one in clips}


def pick_examples(runs: Sequence[StoredRun], pair_by: str | None, of_agents: bool) -> CallPairs:
    """Take the old run and the new one."""
    scores = [_scores(run, of_agents) for run in runs]
    chosen = _paired(runs, scores, pair_by) if pair_by else _by_rank(scores)
    old, new = (_clips(run, [ids[n] for ids in chosen.values()]) for n, run in enumerate(runs))
    examples = [
        CallPair(name=name, scores=(scores[0][one], scores[1][other]), clips=(old[one], new[other]))
        for name, (one, other) in chosen.items()
        if one in old and other in new
    ]
    return CallPairs(of_agents=of_agents, are_paired=bool(pair_by), examples=examples)


def examples_brief(found: CallPairs) -> Iterator[Block]:
    """Yield the few examples that the terminal names, each with its two calls' worst moments."""
    shown = found.examples
    if found.are_paired:
        changed = (one for one in shown if round(one.scores[1] - one.scores[0], 2))
        shown = sorted(changed, key=lambda one: -abs(one.scores[1] - one.scores[0]))
    if shown:
        yield from ("", "The calls that changed most:" if found.are_paired else "Examples:")
    yield from (ListItem(one.name, "; ".join(one.lines())) for one in shown[:PRINTED_EXAMPLES])


def _row(example: CallPair, found: CallPairs) -> ExplorerRow:
    measure, (before, after) = COST_PER_TURN if found.of_agents else TIMING_SCORE, example.scores
    worst = [[(one.start_s, one.end_s) for one in c.worst_moments[:1]] for c in example.clips]
    clips = []
    for side, clip, own, others in zip((OLD, NEW), example.clips, worst, worst[::-1], strict=True):
        # A call without a fault is heard where the other has its worst.
        focus_s = next((one for one in own or others if one[0] < clip.timeline.end_s), None)
        clips.append(timeline_view(clip, f"{side.title()}: {clip.id}")._replace(focus_s=focus_s))
    cells = [sortable(measure, before), sortable(measure, after)]
    cells += [sortable(measure, after - before, signed=True)]
    return ExplorerRow(example.name, "", [(example.name,) * 2, *cells], clips, found.of_agents)


def examples_explorer(found: CallPairs, folders: Sequence[str]) -> Explorer:
    """List the examples, each with both its calls. `folders` are those of the two runs."""
    moments: list[Moment] = [
        moment._replace(id=example.name, group="", side=side)
        for example in found.examples
        for side, clip in enumerate(example.clips)
        for moment in clip.moments
    ]
    label = (COST_PER_TURN if found.of_agents else TIMING_SCORE).label
    return Explorer(
        "Hear both",
        f"The calls whose {label.lower()} rose most, and then those where it fell most."
        if found.are_paired
        else f"The calls are matched by their rank in {label.lower()}. With --pair-by, each would "
        "stand beside the same scenario.",
        ["Example", f"{label}: {OLD}", f"{label}: {NEW}", "Change"],
        [_row(one, found) for one in found.examples],
        len(found.examples),
        across_kinds(moments),
        SCORED_KINDS,
        has_agent=found.of_agents,
        row_noun="example",
        sides=(OLD, NEW),
        excerpt_folders=folders,
    )
