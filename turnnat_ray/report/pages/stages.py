"""Where the time of an agent's replies goes, and which stage grew between two sets of calls."""

from collections.abc import Iterator, Mapping, Sequence

from turnnat_ray.measure import format_count, format_list, format_value
from turnnat_ray.report.blocks import Block, Cell, Table, format_estimate
from turnnat_ray.report.charts import PALETTE, stacked_chart
from turnnat_ray.report.page import Section
from turnnat_ray.scoring.measures import stages
from turnnat_ray.scoring.measures.latency import REPLIES, USUAL_GAP
from turnnat_ray.scoring.measures.stages import BY_STAGE
from turnnat_ray.stats import count_of, value_of
from turnnat_ray.summary.figure_sets import GroupDifference, GroupFigures
from turnnat_ray.timing.logged.stages import ENDPOINTING, LLM, STT, TOOL, TTS, UNEXPLAINED

TITLE = "Where the time goes"
LEAST_NAMED_S = 0.05
"""A sentence names no part, and no change, that is smaller than this."""
MOST_REPLIES = 0.8
"""If logs explain a smaller share of the replies, the answer says how many they do."""
SHADES = {
    ENDPOINTING: "series-3",
    STT: "soft",
    LLM: "series-4",
    TOOL: "ink",
    TTS: "series-5",
    UNEXPLAINED: "human",
}
"""Names in the palette, whose first three colours stand for the speakers and their audio."""


def stages_answer(run: GroupFigures) -> Iterator[str]:
    """Name the two longest stages of the usual reply, and set the waits for a tool apart."""
    agent = run.agent or {}
    if (usual_s := value_of(agent, stages.USUAL_MATCHED_GAP.name)) is None:
        return
    parts_s = {stage: value_of(agent, own.usual.name) or 0 for stage, own in BY_STAGE.items()}
    longest = sorted(parts_s, key=lambda stage: -parts_s[stage])[:2]
    named = [stage for stage in longest if parts_s[stage] >= LEAST_NAMED_S]
    timed = (stage for stage in named if stage is not UNEXPLAINED)
    parts = [f"{s.noun}{'' if n else ' takes'} {parts_s[s]:.1f} s" for n, s in enumerate(timed)]
    if UNEXPLAINED in named:
        parts.append(f"the log leaves {parts_s[UNEXPLAINED]:.1f} s unexplained")
    where, of_all_s = "", value_of(agent, USUAL_GAP.name) or 0
    n_matched = count_of(agent, stages.MATCHED.name)
    is_partial = n_matched < MOST_REPLIES * count_of(agent, REPLIES.name)
    if is_partial or abs(usual_s - of_all_s) > LEAST_NAMED_S:
        where = f" in the {format_count(n_matched, 'wait')} that a log explains"
    if parts:
        yield f"Of the usual {usual_s:.1f} s{where}, {format_list(parts)}."
    with_s, without_s = (
        value_of(agent, m.name) for m in (stages.GAP_WITH_TOOL, stages.GAP_WITHOUT_TOOL)
    )
    if with_s is not None and without_s is not None:
        waits = format_count(count_of(agent, stages.WITH_TOOL.name), "wait")
        yield (
            f"With a tool call ({waits}), a reply takes {with_s:.1f} s on average, and without "
            f"one {without_s:.1f} s."
        )


def what_grew(old: GroupFigures, new: GroupFigures, difference: GroupDifference) -> Iterator[str]:
    """Name the stage that grew most or, if none did, shrank most. `difference` is new less old."""
    changes = {s: (difference.agent or {}).get(own.mean.name) for s, own in BY_STAGE.items()}
    clear = {
        stage: (change.value, change)
        for stage, change in changes.items()
        if change and change.value and abs(change.value) >= LEAST_NAMED_S
        if difference.is_clear(change)
    }
    if not clear:
        return
    has_grown = any(change_s > 0 for change_s, _ in clear.values())
    stage = (max if has_grown else min)(clear, key=lambda one: clear[one][0])
    mean = BY_STAGE[stage].mean
    before, after = (format_value(mean, value_of(one.agent or {}, mean.name)) for one in (old, new))
    yield (
        f"The part of a reply's wait that {'grew' if has_grown else 'shrank'} most is "
        f"{'the time in tools' if stage is TOOL else stage.noun}: from {before} ({old.name}) to "
        f"{after} ({new.name}) on average, {format_estimate(mean, clear[stage][1], signed=True)}."
    )


def _logged(groups: Sequence[GroupFigures]) -> list[GroupFigures]:
    return [one for one in groups if count_of(one.agent or {}, stages.MATCHED.name)]


def _table(groups: Sequence[GroupFigures]) -> Table:
    """One set of calls gets three figures of each stage, and each of several its mean."""
    is_alone = len(groups) == 1
    rows = [
        [
            Cell(stage.label),
            *(
                Cell.of(measure, (group.agent or {}).get(measure.name))
                for group in groups
                for measure in (own if is_alone else [own.mean])
            ),
        ]
        for stage, own in BY_STAGE.items()
    ]
    header = ["Mean", "p50", "p90"] if is_alone else [one.name for one in groups]
    caption = "A stage that runs beside another counts only for the time that it adds."
    return Table(TITLE, [*map(Cell, ("Stage", *header))], rows, caption=caption)


def _matches(run: GroupFigures) -> Iterator[str]:
    agent = run.agent or {}
    if value_of(agent, stages.MATCHED.name) is None:
        return
    n_matched, n_others = (
        count_of(agent, stages.MATCHED.name),
        count_of(agent, stages.UNMATCHED.name),
    )
    yield f"Replies matched with the log: {n_matched:,} of {n_matched + n_others:,} (turns.csv)."
    if n_dropped := count_of(agent, stages.DROPPED.name):
        yield f"Replies that were begun and dropped without a sound: {n_dropped:,} (floor.csv)."


def stages_brief(run: GroupFigures, groups: Sequence[GroupFigures]) -> Iterator[Block]:
    """Yield what the terminal shows of the stages; nothing if no call has a log."""
    yield from [_table(logged)] if (logged := _logged(groups)) else ()
    yield from _matches(run)


def stages_sections(run: GroupFigures | None, groups: Sequence[GroupFigures]) -> Iterator[Section]:
    """Yield the report's section on the stages, if any reply was matched with a log."""
    if not (logged := _logged(groups)):
        return
    bars: Mapping[str, Sequence[float]] = {
        one.name if groups[1:] else "": [
            value_of(one.agent or {}, own.mean.name) or 0 for own in BY_STAGE.values()
        ]
        for one in logged
    }
    parts = [(stage.label, PALETTE[SHADES[stage]][0]) for stage in BY_STAGE]
    yield Section(
        "stages",
        TITLE,
        "The wait before a reply as the user heard it, divided by the agent's own log.",
        [stacked_chart("The mean wait for a reply", parts, bars)],
        [_table(logged)],
        bullets=[*_matches(run)] if run else [],
    )
