"""Which side of each call is the agent's, by the voices that recur from call to call.

Arrays of prints are [calls, 2, dimensions], with the user's first and the agent's second. The
*witnesses* are the calls that each call is set against: all of a small run, or a sample.
"""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.voices.prints import unit

SAME_VOICE_FROM = 0.85
"""Between two calls. The prints are of whole sides, and so far surer than an utterance's."""
MIN_WITNESSES, MIN_WITNESS_SHARE, MIN_SHARE_IF_CLOSE = 2, 0.05, 0.25
"""Among many callers, a few sound like somebody else by chance, and as often in either role."""
MAX_WITNESSES, CALLS_PER_PASS = 300, 2000
MIN_LEAD_IN_SAMENESS = 0.1


class Votes(NamedTuple):
    """For each call, how many witnesses share a voice with it: in the same role, or the other."""

    straight: Ints
    crossed: Ints
    is_known_agent: Bools
    """Whether other calls, too, mostly have its agent's voice as the agent's."""
    n_witnesses: int

    @property
    def are_swapped(self) -> Bools:
        """The calls that as many witnesses have the other way round as have them this way."""
        shares = np.where(self.crossed >= 2 * self.straight, MIN_WITNESS_SHARE, MIN_SHARE_IF_CLOSE)
        n_least = np.maximum(MIN_WITNESSES, shares * self.n_witnesses)
        return (self.crossed >= np.maximum(self.straight, n_least)) & ~self.is_known_agent

    @property
    def are_outvoted(self) -> Bools:
        """Those of them that are the fewer, and so can be turned round."""
        return self.are_swapped & (self.crossed > self.straight)


def witnesses_among(prints: Floats) -> Floats:
    """Draw the calls that the others are set against, the same whatever their order."""
    prints = prints[prints.any(axis=(1, 2))]
    order = np.argsort(np.modf(1000 * np.abs(prints).sum(axis=(1, 2)))[0], kind="stable")
    return prints[order[:MAX_WITNESSES]]


def count_votes(prints: Floats, witnesses: Floats) -> Votes:
    """Set each call against each witness, by the likest two of their four voices."""
    known, votes = unit(witnesses), [np.zeros((4, 0), np.int64)]
    for start in range(0, len(prints), CALLS_PER_PASS):
        users, agents = unit(prints[start : start + CALLS_PER_PASS]).swapaxes(0, 1)
        as_user, as_agent = agents @ known[:, 0].T, agents @ known[:, 1].T
        straight = np.maximum(users @ known[:, 0].T, as_agent)
        crossed = np.maximum(users @ known[:, 1].T, as_user)
        is_same = np.maximum(straight, crossed) >= SAME_VOICE_FROM
        found = [is_same & (straight >= crossed), is_same & (straight < crossed)]
        found += [as_user >= SAME_VOICE_FROM, as_agent >= SAME_VOICE_FROM]
        votes.append(np.array([np.count_nonzero(one, axis=1) for one in found]))
    n_straight, n_crossed, n_as_user, n_as_agent = np.concatenate(votes, axis=1)
    return Votes(n_straight, n_crossed, n_as_agent > np.maximum(n_as_user, 1), len(known))


def recurring_side(prints: Floats) -> int | None:
    """Return the side whose voice is clearly more the same from call to call, if either's is."""
    if len(known := unit(witnesses_among(prints))) <= MIN_WITNESSES:
        return None
    pairs = ~np.eye(len(known), dtype=bool)
    shares = [np.mean((own @ own.T)[pairs] >= SAME_VOICE_FROM) for own in known.swapaxes(0, 1)]
    return int(np.argmax(shares)) if max(shares) >= 2 * min(shares) + MIN_LEAD_IN_SAMENESS else None


def are_each_others_callers(old: Floats, new: Floats) -> bool:
    """Tell whether most calls of either run have the roles of the other's the other way round."""
    each = count_votes(old, new), count_votes(new, old)
    return any(2 * np.sum(one.crossed > one.straight) > len(one.crossed) for one in each)
