"""Who is who in a call: the speakers' names, their channels, and which of them is an agent."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from turnnat_ray.errors import InputError, listed
from turnnat_ray.settings import name_key

CHANNEL_NAMES = ("channel 0", "channel 1")
SPEAKERS_COLUMN = "speakers"
AGENT_NAMES = frozenset({"agent", "assistant", "bot"})
USER_NAMES = frozenset({"user", "caller", "customer", "client", "human", "patient"})


class GivenSpeaker(NamedTuple):
    """One speaker of `--speakers`: the name to use and, after `=`, the name in the file."""

    name: str
    own: str = ""


def parse_given(texts: Sequence[str]) -> list[GivenSpeaker]:
    """Split NAME=OWN only if both halves are written so, as a name may hold that sign."""
    split = [GivenSpeaker(*map(str.strip, text.split("=", 1))) for text in texts]
    return split if all(map(all, split)) else [*map(GivenSpeaker, texts)]


def two_names(texts: tuple[str, ...]) -> tuple[str, ...]:
    """Return the halves of `--speakers` if they name two people; else raise `ValueError`."""
    keys = [name_key(one.name) for one in parse_given(texts)]
    if len(texts) != 2 or not all(texts) or len(set(keys)) != 2:
        raise ValueError(
            f"expected two different names such as caller,agent, not {','.join(texts)!r}"
        )
    return texts


def given_speakers(cell: str | None, default: Sequence[str]) -> list[GivenSpeaker]:
    """Return the two in a manifest's `speakers` cell or, if it is blank, in the option; or none."""
    try:
        texts = two_names(tuple(map(str.strip, cell.split(",")))) if cell else tuple(default)
    except ValueError as error:
        raise InputError(f"{SPEAKERS_COLUMN}: {error}") from None
    return [] if texts == CHANNEL_NAMES else parse_given(texts)


def names_in_stems(stems: Sequence[str]) -> tuple[str, ...]:
    """Name two speakers by the words in which the names of their files differ, if they do.

    >>> names_in_stems(["call-7_user", "call-7_bot"])
    ('user', 'bot')
    """
    words = [re.split(r"[\s._-]+", stem) for stem in stems]
    names = tuple(
        " ".join(word for word in own if word not in other) for own, other in (words, words[::-1])
    )
    return names if all(names) and name_key(names[0]) != name_key(names[1]) else ()


def is_anonymous(name: str) -> bool:
    """Tell a diariser's label, such as A or SPEAKER_01, from a name."""
    return bool(re.fullmatch(r"(speaker|spk|guest)?[ _-]?(\d+[a-z]?|[a-z])", name_key(name)))


def with_role(names: Sequence[str], role_names: Collection[str]) -> int | None:
    """Return the place of the one name that is a word for a role, if exactly one is."""
    found = [place for place, name in enumerate(names) if name_key(name) in role_names]
    return found[0] if len(found) == 1 else None


def place_of(given: GivenSpeaker, own_names: Sequence[str]) -> int | None:
    """Find a speaker among a file's by name or, failing that, by a word for the same role.

    >>> place_of(GivenSpeaker("Caller"), ["assistant", "user"])
    1
    >>> place_of(GivenSpeaker("agent", "a"), "AB")
    0
    """
    keys, key = [*map(name_key, own_names)], name_key(given.own or given.name)
    if key in keys:
        return keys.index(key)
    roles = [] if given.own else [role for role in (AGENT_NAMES, USER_NAMES) if key in role]
    return with_role(own_names, roles[0]) if roles else None


def names_by_channel(
    given: Sequence[GivenSpeaker], own_names: Sequence[str], has_channels: bool
) -> tuple[str, ...]:
    """Return the names of channels 0 and 1. Names in the file outrank the order of `given`."""
    if not given:
        are_names = len(own_names) == 2 and not all(name.isdigit() for name in own_names if name)
        named = zip(own_names, CHANNEL_NAMES, strict=False)
        return tuple(own or channel for own, channel in named) if are_names else CHANNEL_NAMES
    are_swapped = set()
    for stated_place, one in enumerate(given):
        place = place_of(one, own_names)
        if place is None and one.own and (place := place_of(one, ("0", "1"))) is None:
            raise InputError(
                f"no speaker is named {one.own!r}, as --speakers says; they are "
                f"{listed([*filter(None, own_names)] or ['0', '1'])}"
            )
        if place is not None:
            are_swapped.add(place != stated_place)
    first, second = (one.name for one in given)
    if len(are_swapped) == 2 or not (are_swapped or has_channels):
        a, b = own_names or "01"
        raise InputError(
            f"which of {a} and {b} is {second}? Say --speakers '{first}={a},{second}={b}' "
            f"or '{first}={b},{second}={a}'"
        )
    return (second, first) if True in are_swapped else (first, second)


def user_place(given: Sequence[GivenSpeaker]) -> int | None:
    """Return the user's channel, if the names by channel say who is the agent or the user.

    >>> user_place(parse_given(["Agent", "Ann"])), user_place(parse_given(["Ann", "Bo"]))
    (1, None)
    """
    names = names_by_channel(given, (), has_channels=True)
    agent = with_role(names, AGENT_NAMES)
    return with_role(names, USER_NAMES) if agent is None else 1 - agent


AGENT, USER = "agent", "user"
AUTO = "auto"
"""The value of `--agent` that lets the voices of a run decide."""
NO_AGENT, SWAPPED_SIDES = -1, -2
"""In place of an agent's channel: none is known, or the call is withheld for its sides."""


def role_of(channel: int, agent: int | None) -> str | None:
    """Return a channel's role; None where there is no agent."""
    return None if agent is None else AGENT if channel == agent else USER


def _chosen(names: Sequence[str], own_names: Sequence[str], wanted: str) -> int:
    for known in (names, CHANNEL_NAMES, ("0", "1"), own_names):
        if name_key(wanted) in (keys := [*map(name_key, known)]):
            return keys.index(name_key(wanted))
    if wanted == AUTO:
        raise InputError("--agent auto sets calls against each other, which only score does")
    known = " and ".join(names)
    raise InputError(f"--agent {wanted}: the speakers are {known}; give one of them, or 0 or 1")


def agent_channel(names: Sequence[str], own_names: Sequence[str], wanted: str | None) -> int | None:
    """Find the agent by `--agent`, else by the given names, else by an annotation's own.

    >>> agent_channel(["caller", "Bot"], [], None), agent_channel(["a", "b"], [], "0")
    (1, 0)
    """
    if wanted is None:
        given = with_role(names, AGENT_NAMES)
        return with_role(own_names, AGENT_NAMES) if given is None else given
    channel = _chosen(names, own_names, wanted)
    if name_key(names[1 - channel]) == AGENT:
        raise InputError(
            f"--agent {wanted}: the other speaker is named agent, and both would have "
            "figures named agent.*; rename that one with --speakers"
        )
    return channel


def _tied_to_agent(
    given: list[GivenSpeaker], own_names: Sequence[str], agent: str | None
) -> list[GivenSpeaker]:
    """Let `--speakers caller,agent --agent B` say that B is the one to be called agent."""
    place = with_role([one.name for one in given], AGENT_NAMES)
    is_own = agent is not None and name_key(agent) in map(name_key, own_names)
    if place is None or not is_own or any(one.own for one in given):
        return given
    return [one._replace(own=agent or "") if n == place else one for n, one in enumerate(given)]


def resolve_speakers(
    given: list[GivenSpeaker],
    own_names: Sequence[str],
    has_channels: bool,
    wanted_agent: str | None,
) -> tuple[tuple[str, ...], int | None]:
    """Return the speakers' names by channel, and the agent's channel if there is an agent.

    `given` is what the user says, `own_names` what the files say, and `wanted_agent` is `--agent`.
    """
    if not has_channels:
        given = _tied_to_agent(given, own_names, wanted_agent)
    names = names_by_channel(given, own_names, has_channels)
    return names, agent_channel(names, own_names, wanted_agent)
