"""Which speaker, if either, is a voice agent."""

from collections.abc import Sequence

from turnnat_ray.corpus.speakers import AGENT_NAMES, CHANNEL_NAMES, with_role
from turnnat_ray.errors import InputError
from turnnat_ray.settings import name_key

AGENT, USER = "agent", "user"


def role_of(channel: int, agent: int | None) -> str | None:
    """Return a channel's role; None where there is no agent."""
    return None if agent is None else AGENT if channel == agent else USER


def _chosen(names: Sequence[str], own_names: Sequence[str], wanted: str) -> int:
    for known in (names, CHANNEL_NAMES, ("0", "1"), own_names):
        if name_key(wanted) in (keys := [*map(name_key, known)]):
            return keys.index(name_key(wanted))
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
