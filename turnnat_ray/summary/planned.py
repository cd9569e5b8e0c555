"""The figures that a run of `score` or `compare` will have, as far as is known before it starts."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import permutations

from turnnat_ray.corpus.recording import Recording
from turnnat_ray.corpus.speakers import AGENT, AGENT_NAMES, CHANNEL_NAMES, with_role
from turnnat_ray.errors import InputError
from turnnat_ray.figures import (
    ANY_NAME,
    Figure,
    Figures,
    PlannedFigures,
    difference_name,
    require_distinct_names,
)
from turnnat_ray.scoring.measures.catalog import AGENT_FIGURES
from turnnat_ray.settings import name_key
from turnnat_ray.summary.distance import DISTANCE, DISTANCE_PARTS
from turnnat_ray.summary.groups import MAX_NAMED_SPEAKERS
from turnnat_ray.summary.tally import AGENT_RANKING, BOTH, THE_AGENT, Whose, measures_for

NAMING_AN_AGENT = "No speaker is known as the agent; --agent or --speakers caller,agent names one."


def with_agent(names: Collection[str], agent: str | None, others: Collection[str] = ()) -> set[str]:
    """Add "agent" to speakers' names if `--agent`, one of them or one of the `others` names one."""
    has_agent = agent or any(name_key(name) in AGENT_NAMES for name in (*names, *others))
    return {*names, AGENT} if has_agent else set(names)


def require_distinct_owners(everyone: set[str], by_group: Mapping[str, set[str]]) -> None:
    """Raise if two speakers, groups or differences would have figures of the same name."""
    sets = [(name, f"the group {name!r}", own) for name, own in by_group.items()]
    sets += [
        (difference_name(one, other), f"the difference {one!r} - {other!r}", own & others)
        for (one, own), (other, others) in permutations(by_group.items(), 2)
    ]
    owners = [(speaker, f"the speaker {speaker!r}") for speaker in sorted(everyone)]
    for start, owner, names in sets:
        owners += [(start, owner), *((f"{start}.{n}", f"{n!r} in {owner}") for n in sorted(names))]
    require_distinct_names(owners)


def planned_figures(
    groups: Sequence[str],
    speakers: Collection[str],
    users: Collection[str] = (),
    reference: str | None = None,
    has_whole_run: bool = True,
) -> PlannedFigures:
    """Return the figures of some groups and speakers. Those in `users` are never the agent."""
    has_agent = AGENT in speakers
    owners = [BOTH, *(THE_AGENT if n == AGENT else Whose("speakers", n) for n in speakers)]
    measures = [
        (whose.name, measure.name)
        for whose in owners
        for measure in measures_for(whose, has_agent and whose.name not in users)
    ]
    pairs = [two for two in permutations(groups, 2) if reference in (None, *two) or ANY_NAME in two]
    sets = [*((name, "") for name in ([""] if has_whole_run else []) + [*groups]), *pairs]
    rows = [Figure(group, *one, None, minus=minus) for group, minus in sets for one in measures]
    if reference:
        others = (name for name in groups if name != reference)
        rows += [
            Figure(n, "", one.name, None) for n in others for one in (DISTANCE, *DISTANCE_PARTS)
        ]
    lacking = () if has_agent else (AGENT, *(one.name for one in (*AGENT_FIGURES, AGENT_RANKING)))
    listed = {"speakers": speakers, "groups": groups if has_whole_run else ()}
    return PlannedFigures(Figures(rows), listed, dict.fromkeys(lacking, NAMING_AN_AGENT))


def stated_speakers(
    recordings: Sequence[Recording], agent: str | None
) -> tuple[set[str], set[str]]:
    """Return the names that the options and the rows give, and those of them that no agent has."""
    stated, agents = set[str](), set[str]()
    for recording in {one.stated_speakers: one for one in recordings}.values():
        with suppress(InputError):  # A bad cell costs its own row, later.
            names = [one.name for one in recording.given_speakers] or CHANNEL_NAMES
            place = None if agent else with_role(names, AGENT_NAMES)
            stated.update(names)
            agents.update(names if place is None else [names[place]])
    return stated, stated - agents


def possible_speakers(
    stated: set[str], in_files: Sequence[set[str] | None], are_all_seen: bool, agent: str | None
) -> set[str]:
    """Return every name that a speaker may get, given the names that a sample of files hold."""
    are_all_seen = are_all_seen and None not in in_files
    own = set[str]().union(*filter(None, in_files))
    # A file's names count where none are given, and they bring the channels' figures along.
    are_given = stated.isdisjoint(CHANNEL_NAMES)
    speakers = with_agent(stated if are_given else stated | own, agent, own)
    if own or not are_all_seen or len(stated) > MAX_NAMED_SPEAKERS:
        speakers.update(CHANNEL_NAMES)
    if not are_all_seen:
        speakers.add(AGENT if are_given else ANY_NAME)
    return speakers
