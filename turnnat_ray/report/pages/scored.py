"""What the pages of scored recordings and of scored pairs share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from turnnat_ray.corpus.speakers import AGENT, CHANNEL_NAMES, role_of
from turnnat_ray.measure import (
    MISSING,
    Measure,
    clock,
    format_count,
    format_share,
    format_value,
    norms_label,
)
from turnnat_ray.report.blocks import Block, Cell, ListItem, Table
from turnnat_ray.report.charts import Chart, HistogramAxis, Outline, colour, histogram_chart, shares
from turnnat_ray.report.highlights import (
    BIN_S,
    N_BINS,
    NOTE_LABELS,
    GapCounts,
    Highlights,
    ScoredClip,
)
from turnnat_ray.report.page import (
    Explorer,
    Page,
    Problem,
    Section,
    StageBar,
    TimelineView,
    name_of,
    path_end,
)
from turnnat_ray.report.pages.stages import SHADES
from turnnat_ray.scoring.measures.catalog import (
    PAIRED_SCORES,
    RECORDING_SCORES,
    SPEAKER_SCORES,
    USUAL_FIGURES,
    shown_in,
)
from turnnat_ray.scoring.measures.faults import ALL_KINDS, BY_KIND
from turnnat_ray.scoring.measures.kinds import CallMeasure
from turnnat_ray.scoring.measures.latency import SLOW_GAP, USUAL_GAP
from turnnat_ray.scoring.measures.timing_surprise import JUDGED_S
from turnnat_ray.scoring.measures.turn_cost import COST_PER_TURN
from turnnat_ray.scoring.moments import BY_WORDS, Moment
from turnnat_ray.settings import flag_of
from turnnat_ray.stats import Estimate, value_of
from turnnat_ray.summary.distance import DISTANCE
from turnnat_ray.summary.figure_sets import GroupFigures
from turnnat_ray.summary.metrics import NormsUsed, RecordingMetrics, RunMetrics, SpeakerRoles
from turnnat_ray.timing.floor.chances import FaultKind
from turnnat_ray.timing.logged.stages import PART_NAMED

SHOWN_ROLE_SETS = 3


def _speaker(cast: SpeakerRoles, channel: int) -> str:
    """Say who is on a channel: the role, and the names that add something to it."""
    role = role_of(channel, cast.agent)
    obvious = {role, CHANNEL_NAMES[channel], str(channel)}
    given = filter(None, (cast.own_names[channel], cast.names[channel]))
    distinct = {name.casefold(): name for name in given if name.casefold() not in obvious}
    names = " or ".join(f'"{name}"' for name in distinct.values())
    if role is None:
        return f"{CHANNEL_NAMES[channel]} is {names}" if names else ""
    return f"{CHANNEL_NAMES[channel]} is the {role}" + (f" ({names})" if names else "")


def _who_is_who(cast: SpeakerRoles) -> str:
    parts = [
        _speaker(cast, 0),
        _speaker(cast, 1),
        "neither is an agent" if cast.agent is None else "",
    ]
    return ", ".join(filter(None, parts))


def who_is_who(casts: Sequence[SpeakerRoles], lead: str = "Speakers") -> str:
    """Say in a sentence which speaker has which role."""
    alike: Counter[str] = Counter()
    for cast in casts:
        alike[_who_is_who(cast)] += cast.n
    shown = [
        text + (f", in {format_count(n, 'recording')}" if len(alike) > 1 else "")
        for text, n in alike.most_common(SHOWN_ROLE_SETS)
    ]
    shown += ["the rest are in speaker_scores.csv"] if len(alike) > SHOWN_ROLE_SETS else []
    hint = " (--agent names one)" if casts and all(c.agent is None for c in casts) else ""
    return f"{lead}: {'; '.join(shown) or 'not recorded'}{hint}."


def worth_showing(
    measures: Sequence[CallMeasure], rows: Iterable[Mapping[str, object]]
) -> list[CallMeasure]:
    """Leave out the measures that need words, where no row has a value of them."""
    present = {
        name
        for row in rows
        for name, cell in row.items()
        if (cell.value if isinstance(cell, Estimate) else cell) is not None
    }
    return [one for one in measures if not one.needs_words or one.name in present]


def why_no_turn_surprise(highlights: Highlights, n_clips: int) -> list[str]:
    """Return a sentence for each reason that some of a run's clips lack the word scores."""
    return [
        f"No turn_surprise{'' if n == n_clips else ' for ' + format_count(n, 'recording')}, "
        f"as {reason}."
        for reason, n in highlights.without_turn_surprise.items()
    ]


def _speakers(group: GroupFigures) -> Mapping[str, Mapping[str, Estimate]]:
    """Put the agent first if it is none of the speakers, as when it changes channel."""
    if not group.agent or any(
        own.items() <= group.agent.items() for own in group.speakers.values()
    ):
        return group.speakers
    return {"the agent": group.agent, **group.speakers}


def _with_role(name: str, own: Mapping[str, Estimate], group: GroupFigures) -> str:
    is_agent = group.agent and own.items() <= group.agent.items() and ALL_KINDS.n_faults.name in own
    return f"{name} (agent)" if is_agent and AGENT not in name.casefold() else name


def speakers_table(groups: Sequence[GroupFigures], norms: NormsUsed) -> Table:
    """Return a row for each group's each speaker, and one for the human norms."""
    everyone = (own for group in groups for own in group.speakers.values())
    measures = worth_showing([*USUAL_FIGURES, *SPEAKER_SCORES], everyone)
    rows = [
        [
            Cell((f"{group.name}: " if len(groups) > 1 else "") + _with_role(name, own, group)),
            *(Cell.of(measure, own.get(measure.name)) for measure in measures),
        ]
        for group in groups
        for name, own in _speakers(group).items()
    ]
    human = (Cell(format_value(measure, norms.figures.get(measure.name))) for measure in measures)
    rows.append([Cell(norms.name), *human])
    return Table("Speakers", [Cell("Speaker"), *map(Cell.heading, measures)], rows)


def fault_cell(kind: FaultKind, agent: Mapping[str, Estimate]) -> Cell:
    """Show how many faults of a kind an agent made, and out of how many chances."""
    n, n_chances, share, _ = (value_of(agent, one.name) for one in BY_KIND[kind])
    if n is None:
        return Cell(MISSING, "not judged")
    if n_chances == 0:
        return Cell(MISSING, f"no {kind.chance_noun}")
    of_all = f"of {n_chances:,.0f}" if n_chances else ""
    return (
        Cell(f"{n:,.0f}", f"{of_all} ({format_share(share)})")
        if n and share
        else Cell(f"{n:,.0f}" if n else "none", of_all)
    )


def gap_charts(gaps: GapCounts, human_name: str) -> list[Chart]:
    """Plot each group's speakers against the human gaps, on one scale."""
    names = list(dict.fromkeys(name for speakers in gaps.groups.values() for name in speakers))
    lines = {
        group: [Outline(n, colour(names.index(n)), own) for n, own in speakers.items() if any(own)]
        for group, speakers in gaps.groups.items()
    }
    every = [gaps.human, *(line.counts for own in lines.values() for line in own)]
    bins = HistogramAxis(
        [BIN_S * place for place in range(N_BINS + 1)],
        {0: "0", 1: "1", 2: "2", 3: "3", 4: "4+"},
        "seconds of silence before a reply",
        max(max(shares(counts)) for counts in every),
    )
    return [
        histogram_chart(
            group if len(lines) > 1 else "Share of replies", bins, own, (human_name, gaps.human)
        )
        for group, own in lines.items()
        if own
    ]


SHOWN_ROWS = 5
PRINTED_MOMENTS = 3
_JARGON = list(
    dict.fromkeys(
        [DISTANCE, COST_PER_TURN, *RECORDING_SCORES, *SPEAKER_SCORES, USUAL_GAP, SLOW_GAP]
    )
)


def with_legend(table: Table) -> Table:
    """Explain below a table those of its measures whose names do not tell what they are."""
    labels = {cell.text for cell in (*table.header, *(row[0] for row in table.rows))}
    return table.explaining(one for one in _JARGON if one.label in labels)


def scores_table(
    metrics: RunMetrics, clips: Sequence[tuple[str, ScoredClip]], n_all: int
) -> Iterator[Block]:
    """Yield a table of some named clips' scores, if they have any. `n_all` clips were scored."""
    shown = clips[:SHOWN_ROWS]
    measures = worth_showing(shown_in("recordings"), (clip.scores for _, clip in shown))
    if all(clip.scores[one.name] is None for _, clip in shown for one in measures):
        return
    yield with_legend(
        Table(
            f"{len(shown)} worst of {n_all:,}" if len(shown) < n_all else "Scores",
            [Cell("Recording"), *map(Cell.heading, measures)],
            [
                [Cell(name), *(Cell(format_value(one, clip.scores[one.name])) for one in measures)]
                for name, clip in shown
            ],
            caption=f"Lower is more natural. Model: {metrics.model_id}.",
        )
    )


def closing_notes(metrics: RunMetrics, highlights: Highlights) -> Iterator[str]:
    """Yield who is who, and what is amiss with any recordings."""
    if metrics.casts:
        yield who_is_who(metrics.casts)
    yield from why_no_turn_surprise(highlights, metrics.n_clips)
    for column, notes in highlights.notes.items():
        ids_by_text = defaultdict(list)
        for note in notes.rows[:SHOWN_ROWS]:
            ids_by_text[note.text].append(note.id)
        for text, ids in ids_by_text.items():
            yield f"{NOTE_LABELS[column]}: {', '.join(ids)}: {text}"
        if notes.n > SHOWN_ROWS:
            yield f"...and {notes.n - SHOWN_ROWS:,} more in segment_scores.csv"


NLL_AXIS_NATS = 16
SHOWN_SCORES = [score for score in PAIRED_SCORES if score.shown_in]


def _why_no_moments(scored: ScoredClip) -> str:
    if scored.scores[JUDGED_S.name] is None:
        return "Nothing was judged here."
    shown = " that mono audio can show" if scored.scores.get("withheld") else ""
    if scored.n_faults is None:
        return f"Nothing here{shown} stands out from human talk."
    return f"The agent made no fault here{shown}."


def timeline_view(scored: ScoredClip, title: str) -> TimelineView:
    """Return the timeline of a clip."""
    timeline, scores = scored.timeline, scored.scores
    measures = worth_showing(SHOWN_SCORES, [scores]) if scored.n_faults is None else []
    notes = [f"{one.label} {format_value(one, scores.get(one.name))}" for one in measures]
    notes += [scores["unscored_reason" if scores[JUDGED_S.name] is None else "breakdown"]]
    notes += [scores.get("withheld", "")]
    if timeline.end_s - timeline.start_s < scores["duration_s"] - 1:
        notes += [f"only {clock(timeline.start_s)} to {clock(timeline.end_s)} is drawn"]
    curve = {
        "name": "how surprised the model is by the next 2 s (NLL)",
        "values": timeline.curve,
        "hz": timeline.curve_hz,
        "step": timeline.curve_step,
        "no_value": timeline.no_value,
    }
    return TimelineView(
        title,
        " · ".join(filter(None, notes)),
        (timeline.start_s, timeline.end_s),
        scored.audio,
        list(zip(scored.speakers, timeline.speech_frames, strict=True)),
        timeline.phrases,
        {"label": "surprise", "most": NLL_AXIS_NATS, "curves": [curve], "marks": [], "points": []},
        _why_no_moments(scored),
        judged_from_s=timeline.judged_from_s,
        stages=[
            StageBar(PART_NAMED[name].label, SHADES[PART_NAMED[name]], (start_s, end_s))
            for name, start_s, end_s in timeline.stages
        ],
    )


def sortable(
    measure: Measure, value: float | None, signed: bool = False
) -> tuple[str, float | None]:
    """Return a cell of the explorer's list: its text, and what it sorts by."""
    return format_value(measure, value, signed), value


def norms_note(metrics: RunMetrics) -> str:
    """Say which people the run was set against."""
    norms = norms_label(metrics.norms.name, metrics.norms.description)
    return f"Human norms: {norms}; --norms takes your own."


def moment_list(heading: str, moments: Sequence[Moment], with_ids: bool) -> list[Block]:
    """List some moments with their quotes, under a heading that is left out if there are none."""
    items = [
        ListItem(f"{one.id}: {one.text}" if with_ids else one.text, one.quote) for one in moments
    ]
    return ["", heading, *items] if items else []


def worst_findings(clips: Sequence[tuple[str, ScoredClip]], is_alone: bool) -> list[Block]:
    """List one clip's worst moments, or the worst moment of each of a few named clips."""
    n_each = PRINTED_MOMENTS if is_alone else 1
    moments = [one._replace(id=name) for name, clip in clips for one in clip.worst_moments[:n_each]]
    heading = "Worst moments (all events are in events.csv):"
    return moment_list(heading, moments[:PRINTED_MOMENTS], with_ids=not is_alone)


def word_findings(moments: Iterable[Moment], is_alone: bool) -> list[Block]:
    """List the worst few entries after words that seldom end a turn."""
    found = sorted((one for one in moments if one.kind == BY_WORDS.name), key=lambda m: -m.severity)
    heading = "By the words (word_finding in events.csv has all):"
    return moment_list(heading, found[:PRINTED_MOMENTS], with_ids=not is_alone)


def with_run_facts(
    page: Page,
    metrics: RunMetrics,
    highlights: Highlights,
    groups: Sequence[GroupFigures],
    counted: str,
) -> Page:
    """Add what every scoring run's page has: its subtitle, the speakers and the problems."""
    norms = norms_label(metrics.norms.name, metrics.norms.description)
    # Figures that pool two people answer nobody's first question, so they move to the speakers.
    is_pooled = isinstance(metrics, RecordingMetrics) and not metrics.headline.agent
    speakers = Section(
        "speakers",
        "Speakers",
        f"Reply gaps and the usual figures, against {norms}. A reply that overlaps has no gap, so "
        "the charts leave it out.",
        gap_charts(highlights.gaps, metrics.norms.name),
        [speakers_table(groups, metrics.norms)],
        bullets=why_no_turn_surprise(highlights, metrics.n_clips),
        tiles=page.tiles if is_pooled else (),
    )
    facts = [counted, f"model: {metrics.model_id}", f"human norms: {norms}"]
    return replace(
        page,
        subtitle=" · ".join([*facts, who_is_who(metrics.casts)] if metrics.casts else facts),
        tiles=() if is_pooled else page.tiles,
        closing=[speakers, *page.closing],
        problems=[
            Problem(NOTE_LABELS[kind], note.id, note.text)
            for kind, notes in highlights.notes.items()
            for note in notes.rows
        ],
        origin=path_end(metrics.manifest or ""),
        limits_s={flag_of(name): limit_s for name, limit_s in metrics.limits or ()},
        n_problems=sum(notes.n for notes in highlights.notes.values()),
    )


def page_title(manifest: str | None, explorer: Explorer) -> str:
    """Name a scoring run after its manifest, or after its one recording or pair."""
    return f"Turn-taking in {name_of(manifest) if manifest else explorer.rows[0].id}"
