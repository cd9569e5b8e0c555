"""The page of `score`: how the agent, or the talk, did."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from turnnat_ray.measure import MISSING, clock, format_count, format_list, format_value
from turnnat_ray.report.blocks import Block, Cell
from turnnat_ray.report.highlights import Highlights
from turnnat_ray.report.page import Page, ThingToFix, Tile
from turnnat_ray.report.pages.dialogue import dialogue_section
from turnnat_ray.report.pages.explorer import counts_sections, recording_explorer
from turnnat_ray.report.pages.groups import group_section, groups_answer, groups_brief
from turnnat_ray.report.pages.marks import marks_answer, marks_brief, marks_section
from turnnat_ray.report.pages.priorities import advice_blocks, advice_on, example_moments
from turnnat_ray.report.pages.scored import (
    closing_notes,
    norms_note,
    page_title,
    scores_table,
    speakers_table,
    with_legend,
    with_run_facts,
    word_findings,
    worst_findings,
    worth_showing,
)
from turnnat_ray.report.pages.stages import stages_answer, stages_brief, stages_sections, what_grew
from turnnat_ray.report.pages.trends import trend_answer, trend_section
from turnnat_ray.scoring.measures.catalog import SPEAKER_SCORES, shown_in
from turnnat_ray.scoring.measures.faults import (
    ALL_KINDS,
    BY_KIND,
    NUM_CHANCES,
    NUM_UNCLEAR,
    UNCLEAR_SHARE,
)
from turnnat_ray.scoring.measures.latency import LONGEST_GAP, REPLIES, SLOW_GAP, USUAL_GAP
from turnnat_ray.scoring.measures.timing_surprise import (
    FINDINGS_PER_MIN,
    HUMAN_PERCENTILE,
)
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN, LONG_WAITS
from turnnat_ray.scoring.moments import FAULT_NAMES, TIMING_FINDINGS
from turnnat_ray.stats import Estimate, count_of, value_of
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.metrics import NormsUsed, RecordingMetrics
from turnnat_ray.timing.floor.chances import FALSE_STOP, TALK_OVER

MIN_REPLIES_FOR_A_TENTH = 10
MIN_CHANCES, MAX_UNCLEAR_SHARE = 5, 0.1
"""An agent is called good only after this many chances, of which at most this share are unclear."""
PLATFORMS = "five commercial platforms 1.3 to 1.7 s at the caller's end"
"""Their lowest and highest median (openbenchmarks-labs/voice-agent-latency, August 2026)."""
_TALK_VERDICTS = (
    (25, "smoother than most people's"),
    (75, "much like people's"),
    (95, "less smooth than most people's"),
    (math.inf, "far less smooth than people's"),
)
"""Each holds below its human percentile."""

Estimates = Mapping[str, Estimate]


def _seconds(time_s: float | None) -> str:
    return format_value(USUAL_GAP, time_s)


def has_figures(metrics: RecordingMetrics) -> bool:
    """Tell whether anything of a run could be judged."""
    replies = (value_of(own, REPLIES.name) for own in metrics.headline.speakers.values())
    return bool(metrics.overall.n) or any(count is not None for count in replies)


def _n_noted(highlights: Highlights, column: str) -> int:
    return highlights.notes[column].n if column in highlights.notes else 0


def _gaps(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[str]:
    """Say how much of the run the other sentences do not rest on."""
    n_planned = metrics.headline.n
    n_failed = n_planned - metrics.num_segments
    n_partial, n_broken = (_n_noted(highlights, one) for one in ("withheld", "breakdown"))
    if n_planned == 1 and n_broken:
        yield f"This is no whole conversation: {highlights.notes['breakdown'].rows[0].text}."
    elif n_planned == 1 and n_partial:
        yield "Not everything could be judged in this recording."
    elif n_failed or n_partial or n_broken:
        parts = {
            "failed": n_failed,
            "could not be judged in full": n_partial,
            "held no whole conversation": n_broken,
        }
        listed = format_list(f"{n:,} {what}" for what, n in parts.items() if n)
        yield f"Of the {n_planned:,} recordings, {listed}."


def _nothing_judged(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[str]:
    n_planned = metrics.headline.n
    yield (
        "The recording could not be judged."
        if n_planned == 1
        else f"None of the {n_planned:,} recordings could be judged."
    )
    columns = ("withheld", "unscored_reason", "breakdown")
    notes = (highlights.notes[one].rows for one in columns if one in highlights.notes)
    if note := next((rows[0] for rows in notes if rows), None):
        yield f"The reason{'' if n_planned == 1 else f' for {note.id}'}: {note.text}."
    elif not metrics.num_segments:
        yield f"{'It' if n_planned == 1 else 'They all'} failed."
    else:
        yield "There is too little talk."


def _is_slow(agent: Estimates, norms: NormsUsed) -> bool:
    """Tell whether its usual reply would be a slow one among people."""
    usual_s, limit_s = value_of(agent, USUAL_GAP.name), norms.figures.get(SLOW_GAP.name)
    return usual_s is not None and limit_s is not None and usual_s > limit_s


def _in_chances(agent: Estimates) -> str:
    """Say how many chances the agent had, and how many of them could not be settled."""
    n_chances, n_unclear = count_of(agent, NUM_CHANCES.name), count_of(agent, NUM_UNCLEAR.name)
    unclear = f" ({n_unclear:,} unclear)" if n_unclear else ""
    return f" in {format_count(n_chances, 'chance')}{unclear}" if n_chances else ""


def _no_faults(metrics: RecordingMetrics, agent: Estimates, is_whole: bool) -> str:
    counts = {
        kind: own.n_faults.name for kind, own in BY_KIND.items() if own.n_faults.name in agent
    }
    if hidden := [k.label.lower() for k, name in counts.items() if value_of(agent, name) is None]:
        return f"The agent made no faults that mono audio shows; it hides {format_list(hidden)}."
    if not is_whole:
        return "The agent made no faults in what could be judged."
    if not value_of(agent, REPLIES.name):
        return "The agent made no faults, but it never had a turn to reply to."
    none = f"made no faults{_in_chances(agent)}"
    if n_waits := count_of(agent, LONG_WAITS.name):
        return f"The agent {none}, but it left {format_count(n_waits, 'turn')} waiting."
    if (value_of(agent, UNCLEAR_SHARE.name) or 0) > MAX_UNCLEAR_SHARE:
        return f"The agent {none}, but too much is unclear to call it good; floor.csv says why."
    if _is_slow(agent, metrics.norms):
        return f"The agent {none}, but it is slower than people."
    if count_of(agent, ALL_KINDS.n_chances.name) < MIN_CHANCES:
        return f"The agent {none}, which is too little to call it good."
    kinds = (k for k in (TALK_OVER, FALSE_STOP) if not count_of(agent, BY_KIND[k].n_chances.name))
    untried = format_list((kind.chance_noun for kind in kinds), "or")
    though = f", though no {untried} was tried" if untried else ""
    return f"The agent's timing is good: it {none}{though}."


def _faults(metrics: RecordingMetrics, agent: Estimates, is_whole: bool) -> str:
    counts = {kind: value_of(agent, own.n_faults.name) for kind, own in BY_KIND.items()}
    found = {kind: round(n) for kind, n in counts.items() if n}
    if all(n is None for n in counts.values()):
        return "The agent's faults could not be judged."
    if not found:
        return _no_faults(metrics, agent, is_whole)
    kinds = format_list(
        f"{found[kind]:,} {kind.nouns[found[kind] != 1]}"
        for kind in sorted(found, key=lambda k: -found[k])
    )
    total = format_count(sum(found.values()), "timing fault")
    subject = "In all groups together the agent" if len(metrics.groups or ()) > 1 else "The agent"
    return f"{subject} made {total}{_in_chances(agent)}: {kinds}."


def _agents_replies(agent: Estimates, norms: NormsUsed) -> Iterator[str]:
    if (usual_s := value_of(agent, USUAL_GAP.name)) is None:
        yield "It gave no reply after a silence, so it has no reply time."
        return
    n_replies, own = count_of(agent, REPLIES.name), f"It usually replies after {_seconds(usual_s)}"
    if n_replies == 1:
        own = f"Its one reply came after {_seconds(usual_s)}"
    elif n_replies < MIN_REPLIES_FOR_A_TENTH:
        own += f", and at the slowest after {_seconds(value_of(agent, LONGEST_GAP.name))}"
    else:
        own += f", and one time in ten after more than {_seconds(value_of(agent, SLOW_GAP.name))}"
    human_s = norms.figures.get(USUAL_GAP.name)
    yield own + (f"; people usually take {_seconds(human_s)}, and {PLATFORMS}." if human_s else ".")


def _cost(agent: Estimates) -> Iterator[str]:
    if (cost := value_of(agent, COST_PER_TURN.name)) is not None:
        shown = format_value(COST_PER_TURN, cost)
        yield f"Its waits and faults cost {shown} a turn, on a scale from 0 to 1."


def _what_grew_between_two_groups(metrics: RecordingMetrics) -> Iterator[str]:
    if len(named := {one.name: one for one in metrics.groups or ()}) == 2:
        for one in metrics.differences or ():
            yield from what_grew(named[one.minus], named[one.group], one)


def _talk(metrics: RecordingMetrics) -> Iterator[str]:
    if (percentile := value_of(metrics.headline.figures, HUMAN_PERCENTILE.name)) is None:
        yield "The timing as a whole could not be set against people's."
        return
    verdict = next(text for below, text in _TALK_VERDICTS if percentile < below)
    subject = "it is" if metrics.headline.n == 1 else "on average a recording is"
    yield (
        f"The timing is {verdict}: {subject} more unusual than "
        f"{min(99, round(percentile))}% of the talk in {metrics.norms.name}."
    )


def _peoples_replies(metrics: RecordingMetrics) -> Iterator[str]:
    headline = metrics.headline
    each = {name: value_of(own, USUAL_GAP.name) for name, own in headline.speakers.items()}
    if (both_s := value_of(headline.figures, USUAL_GAP.name)) is None:
        return
    human_s = metrics.norms.figures.get(USUAL_GAP.name)
    human = f"; in {metrics.norms.name} they come after {_seconds(human_s)}" if human_s else ""
    own = _seconds(both_s)
    if len(each) == 2 and None not in each.values():
        own = format_list(f"{_seconds(usual_s)} from {name}" for name, usual_s in each.items())
    yield f"Replies usually come after {own}{human}."


def _worst_moment(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[str]:
    has_agent, index = bool(metrics.headline.agent), highlights.index
    kinds = FAULT_NAMES if has_agent else TIMING_FINDINGS
    if worst := next((one for one in index.moments if one.kind in kinds), None):
        subject = "The worst" if has_agent else "The worst moment"
        subject = "One of the worst moments" if index.is_partial else subject
        where = "" if metrics.headline.n == 1 else f" in {worst.id}"
        yield f"{subject} is at {clock(worst.start_s)}{where}: {worst.action}."
    elif not has_agent and value_of(metrics.headline.figures, FINDINGS_PER_MIN.name) == 0:
        yield "No moment stands out."


def recordings_answer(metrics: RecordingMetrics, highlights: Highlights) -> list[str]:
    """Say how any groups compare, how the agent or the talk did, and where it is worst."""
    if not has_figures(metrics):
        return list(_nothing_judged(metrics, highlights))
    gaps, groups = list(_gaps(metrics, highlights)), groups_answer(metrics)
    if agent := metrics.headline.agent:
        verdict = [_faults(metrics, agent, is_whole=not gaps)]
        was_timed = value_of(agent, REPLIES.name) is not None
        timing = (
            _agents_replies(agent, metrics.norms),
            stages_answer(metrics.headline),
            _cost(agent),
        )
        replies = [*chain(*timing)] if was_timed else []
        groups += _what_grew_between_two_groups(metrics)
    else:
        # Groups that differ would average out to a verdict that fits none of them.
        verdict, replies = [] if groups else list(_talk(metrics)), list(_peoples_replies(metrics))
    worst = _worst_moment(metrics, highlights)
    marked = marks_answer(metrics.marks) if metrics.marks else ()
    sentences = [*groups, *verdict, *marked, *([] if groups else replies), *worst, *gaps]
    return sentences if sentences[1:] else [*sentences, "There is too little talk to say more."]


def _tiles(headline: GroupFigures) -> list[Tile]:
    view, prefix = (
        (shown_in("agent headline"), "Agent: ") if headline.agent else (shown_in("headline"), "")
    )
    figures = headline.agent or headline.figures
    return [
        Tile(prefix + one.label, Cell.of(one, figures.get(one.name)), one.explanation)
        for one in worth_showing(view, [figures])
    ]


def _speakers(metrics: RecordingMetrics) -> Iterator[Block]:
    """Yield the speakers' plain figures beside people's, without those that none of them has."""
    table = speakers_table([metrics.headline], metrics.norms).transposed()
    scores = {one.label for one in SPEAKER_SCORES}
    rows = [
        row
        for row in table.rows
        if row[0].text not in scores and any(cell.text != MISSING for cell in row[1:-1])
    ]
    has_intervals = any(cell.note for row in rows for cell in row)
    if rows:
        yield with_legend(
            replace(table, rows=rows, caption="With 95% intervals." if has_intervals else "")
        )


def _brief(
    metrics: RecordingMetrics, highlights: Highlights, advice: Sequence[ThingToFix]
) -> Iterator[Block]:
    if not has_figures(metrics):
        yield from ("", *closing_notes(metrics, highlights))
        return
    clips = [(clip.id, clip) for clip in highlights.recordings]
    agent, is_alone = metrics.headline.agent, metrics.headline.n == 1
    if metrics.groups:
        yield from groups_brief(metrics, has_faults=bool(advice))
    yield from advice_blocks(advice) if agent else worst_findings(clips, is_alone)
    yield from marks_brief(metrics.marks) if metrics.marks else ()
    yield from word_findings(highlights.index.moments, is_alone)
    yield from stages_brief(metrics.headline, metrics.groups or [metrics.headline])
    if not metrics.groups:
        yield from _speakers(metrics)
        yield from () if agent else scores_table(metrics, clips, metrics.num_segments)
    yield from ("", norms_note(metrics), *closing_notes(metrics, highlights))


def recordings_page(
    metrics: RecordingMetrics, highlights: Highlights, manifest: str | None
) -> Page:
    """Return the page of `score`."""
    explorer = recording_explorer(metrics, highlights)
    advice = advice_on(highlights, metrics.num_segments)
    # The groups' own sentences answer for the column that they are grouped by.
    trends = [one for one in highlights.trends if one.column != metrics.group_by or one.points[2:]]
    trends = [] if metrics.pair_by else trends  # Unpaired, they could contradict those.
    page = Page(
        page_title(manifest or metrics.manifest, explorer),
        [*recordings_answer(metrics, highlights), *chain(*map(trend_answer, trends))],
        list(_brief(metrics, highlights, advice)),
        advice=advice,
        tiles=_tiles(metrics.headline),
        sections=[
            *counts_sections(metrics, explorer),
            *([marks_section(metrics.marks)] if metrics.marks else []),
            *([group_section(metrics, metrics.groups)] if metrics.groups else []),
            *stages_sections(metrics.headline, metrics.groups or [metrics.headline]),
            *(trend_section(one, number) for number, one in enumerate(highlights.trends, 1)),
        ],
        explorer=replace(explorer, examples=example_moments(highlights)),
        closing=[dialogue_section(metrics)] if metrics.fto_counts else [],
    )
    counted = format_count(metrics.num_segments, "recording")
    return with_run_facts(page, metrics, highlights, metrics.groups or [metrics.headline], counted)
