"""The answer of `score`: how the agent, or the talk, did."""

import math
import re
from collections.abc import Iterator, Mapping

from turnnat_ray.report.answers.groups import groups_answer
from turnnat_ray.report.formats import format_count, format_list, format_rate, format_value
from turnnat_ray.report.highlights import Highlights, ScoredClip
from turnnat_ray.report.moments import BY_WORDS
from turnnat_ray.scoring.measures.faults import BY_KIND, FAULTS_PER_MIN, NUM_FAULTS
from turnnat_ray.scoring.measures.latency import LONGEST_GAP, REPLIES, SLOW_GAP, USUAL_GAP
from turnnat_ray.scoring.measures.timing_surprise import (
    FINDINGS,
    FINDINGS_PER_MIN,
    HUMAN_PERCENTILE,
)
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN, LONG_WAITS
from turnnat_ray.scoring.metrics_file import NormsUsed, RecordingMetrics
from turnnat_ray.stats import NO_ESTIMATE, Estimate
from turnnat_ray.timing.faults.kinds import FaultKind

MIN_REPLIES_FOR_A_TENTH = 10
_TALK_VERDICTS = (
    (25, "smoother than most people's"),
    (75, "much like people's"),
    (95, "less smooth than most people's"),
    (math.inf, "far less smooth than people's"),
)
"""Each holds below its human percentile."""

Figures = Mapping[str, Estimate]


def _value(figures: Figures, name: str) -> float | None:
    """A run that was stored before a measure existed lacks it."""
    return figures.get(name, NO_ESTIMATE).value


def _seconds(time_s: float | None) -> str:
    return format_value(USUAL_GAP, time_s)


def has_figures(metrics: RecordingMetrics) -> bool:
    """Tell whether anything of a run could be judged."""
    replies = (_value(own, REPLIES.name) for own in metrics.headline.speakers.values())
    return bool(metrics.overall.n) or any(count is not None for count in replies)


def real_moments(clip: ScoredClip) -> list[str]:
    """Return a recording's worst moments, without those that are too ordinary to be findings."""
    n_real = clip.n_faults or max(len(clip.findings), clip.scores.get(FINDINGS.name) or 0)
    return clip.timeline.worst_moments[:n_real]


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


def _is_slow(agent: Figures, norms: NormsUsed) -> bool:
    """Tell whether its usual reply would be a slow one among people."""
    usual_s, limit_s = _value(agent, USUAL_GAP.name), norms.figures.get(SLOW_GAP.name)
    return usual_s is not None and limit_s is not None and usual_s > limit_s


def _no_faults(metrics: RecordingMetrics, agent: Figures, is_whole: bool) -> str:
    if hidden := [
        k.label.lower() for k, (n, _) in BY_KIND.items() if _value(agent, n.name) is None
    ]:
        return f"The agent made no faults that mono audio shows; it hides {format_list(hidden)}."
    if not is_whole:
        return "The agent made no faults in what could be judged."
    if not _value(agent, REPLIES.name):
        return "The agent made no faults, but it never had a turn to reply to."
    if n_waits := round(_value(agent, LONG_WAITS.name) or 0):
        return f"The agent made no faults, but it left {format_count(n_waits, 'turn')} waiting."
    if _is_slow(agent, metrics.norms):
        return "The agent made no faults, but it is slower than people."
    return "The agent's timing is good: it made no faults."


def _counted(kind: FaultKind, count: int) -> str:
    plural = kind.label.lower()
    if not plural.endswith("s"):
        return f"{format_count(count, 'spell')} of {plural}"
    return f"{count:,} {re.sub('ies$', 'y', plural).removesuffix('s') if count == 1 else plural}"


def _faults(metrics: RecordingMetrics, agent: Figures, is_whole: bool) -> str:
    counts = {kind: _value(agent, count.name) for kind, (count, _) in BY_KIND.items()}
    found = {kind: round(n) for kind, n in counts.items() if n}
    if all(n is None for n in counts.values()):
        return "The agent's faults could not be judged."
    if not found:
        return _no_faults(metrics, agent, is_whole)
    total, per_min = sum(found.values()), _value(agent, FAULTS_PER_MIN.name)
    kinds = format_list(
        _counted(kind, found[kind]) for kind in sorted(found, key=lambda k: -found[k])
    )
    # The rate leaves out mono recordings, whose faults are among these.
    has_rate = per_min and total == round(_value(agent, NUM_FAULTS.name) or 0)
    # Runs of 0.1.0, which have no costs, counted silent minutes too.
    minute = "a minute of speech" if COST_PER_TURN.name in agent else "a minute"
    rate = f", or {format_rate(per_min)} {minute}" if per_min and has_rate else ""
    subject = "In all groups together the agent" if len(metrics.groups or ()) > 1 else "The agent"
    return f"{subject} made {format_count(total, 'timing fault')}{rate}: {kinds}."


def _agents_replies(agent: Figures, norms: NormsUsed) -> Iterator[str]:
    if (usual_s := _value(agent, USUAL_GAP.name)) is None:
        yield "It gave no reply after a silence, so it has no reply time."
        return
    n_replies = _value(agent, REPLIES.name) or 0
    human_s, human_slow_s = (norms.figures.get(one.name) for one in (USUAL_GAP, SLOW_GAP))
    own, human = f"It usually replies after {_seconds(usual_s)}", _seconds(human_s)
    if n_replies == 1:
        own = f"Its one reply came after {_seconds(usual_s)}"
    elif n_replies < MIN_REPLIES_FOR_A_TENTH:
        own += f", and at the slowest after {_seconds(_value(agent, LONGEST_GAP.name))}"
    else:
        own += f", and one time in ten after more than {_seconds(_value(agent, SLOW_GAP.name))}"
        yield own + (f"; people take {human} and {_seconds(human_slow_s)}." if human_s else ".")
        return
    yield own + (f"; people usually take {human}." if human_s else ".")


def _cost(agent: Figures) -> Iterator[str]:
    if (cost := _value(agent, COST_PER_TURN.name)) is not None:
        shown = format_value(COST_PER_TURN, cost)
        yield f"Its waits and faults cost {shown} a turn, on a scale from 0 to 1."


def _talk(metrics: RecordingMetrics) -> Iterator[str]:
    if (percentile := _value(metrics.headline.figures, HUMAN_PERCENTILE.name)) is None:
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
    each = {name: _value(own, USUAL_GAP.name) for name, own in headline.speakers.items()}
    if (both_s := _value(headline.figures, USUAL_GAP.name)) is None:
        return
    human_s = metrics.norms.figures.get(USUAL_GAP.name)
    human = f"; in {metrics.norms.name} they come after {_seconds(human_s)}" if human_s else ""
    own = _seconds(both_s)
    if len(each) == 2 and None not in each.values():
        own = format_list(f"{_seconds(usual_s)} from {name}" for name, usual_s in each.items())
    yield f"Replies usually come after {own}{human}."


def _at(moment: str, recording: str | None) -> str:
    """Place a moment, whose sentence starts with its time."""
    time, what = moment.split(" ", 1)
    return f"at {time}{f' in {recording}' if recording else ''}: {what}."


def _worst_moment(metrics: RecordingMetrics, highlights: Highlights) -> Iterator[str]:
    is_alone = metrics.headline.n == 1
    if metrics.headline.agent:
        for fault in highlights.worst_faults[:1]:
            yield f"The worst is {_at(fault.text, None if is_alone else fault.id)}"
    elif highlights.index and (
        timed := [m for m in highlights.index.moments if m.kind != BY_WORDS.name]
    ):
        yield f"The worst moment is {_at(timed[0].text, None if is_alone else timed[0].id)}"
    elif clip := next(filter(real_moments, highlights.recordings), None):
        # A run without an index kept recordings by their scores, not by their single moments.
        place = _at(real_moments(clip)[0], None if is_alone else clip.id)
        yield f"One of the worst moments is {place}"
    elif _value(metrics.headline.figures, FINDINGS_PER_MIN.name) == 0:
        yield "No moment stands out."


def recordings_answer(metrics: RecordingMetrics, highlights: Highlights) -> list[str]:
    """Say how any groups compare, how the agent or the talk did, and where it is worst."""
    if not has_figures(metrics):
        return list(_nothing_judged(metrics, highlights))
    gaps, groups = list(_gaps(metrics, highlights)), groups_answer(metrics)
    if agent := metrics.headline.agent:
        verdict = [_faults(metrics, agent, is_whole=not gaps)]
        was_timed = _value(agent, REPLIES.name) is not None
        replies = [*_agents_replies(agent, metrics.norms), *_cost(agent)] if was_timed else []
    else:
        # Groups that differ would average out to a verdict that fits none of them.
        verdict, replies = [] if groups else list(_talk(metrics)), list(_peoples_replies(metrics))
    worst = _worst_moment(metrics, highlights)
    sentences = [*groups, *verdict, *([] if groups else replies), *worst, *gaps]
    return sentences if sentences[1:] else [*sentences, "There is too little talk to say more."]
