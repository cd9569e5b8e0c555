"""Which speaker, if either, is a voice agent."""

from collections.abc import Sequence

from turnnat_ray.errors import InputError
from turnnat_ray.scoring.settings import CHANNEL_NAMES

AGENT, USER = "agent", "user"
AGENT_NAMES = frozenset({AGENT, "assistant", "bot"})


def role_of(channel: int, agent: int | None) -> str | None:
    """Return a channel's role; None where there is no agent."""
    return None if agent is None else AGENT if channel == agent else USER


def named_like_an_agent(names: Sequence[str]) -> int | None:
    """Return the channel of the one speaker with an agent's name, if exactly one has."""
    found = [channel for channel, name in enumerate(names) if name.casefold() in AGENT_NAMES]
    return found[0] if len(found) == 1 else None


def _chosen(names: Sequence[str], own_names: Sequence[str], wanted: str) -> int:
    for known in (names, CHANNEL_NAMES, ("0", "1"), own_names):
        if wanted.casefold() in (folded := [name.casefold() for name in known]):
            return folded.index(wanted.casefold())
    known = " and ".join(own_names if own_names and tuple(names) == CHANNEL_NAMES else names)
    raise InputError(f"--agent {wanted}: the speakers are {known}; give one of them, or 0 or 1")


def agent_channel(names: Sequence[str], own_names: Sequence[str], wanted: str | None) -> int | None:
    """Find the agent by `--agent`, else by the given names, else by an annotation's own.

    >>> agent_channel(["caller", "Bot"], [], None), agent_channel(["a", "b"], [], "0")
    (1, 0)
    """
    if wanted is None:
        given = named_like_an_agent(names)
        return named_like_an_agent(own_names) if given is None else given
    channel = _chosen(names, own_names, wanted)
    if names[1 - channel] == AGENT:
        raise InputError(
            f"--agent {wanted}: the other speaker is named agent, and both would have "
            "figures named agent.*; rename that one with --speakers"
        )
    return channel
