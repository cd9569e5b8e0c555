"""Matching the starts of speech in a log with those that are heard.

Every way to pair the two lists in order is weighed by how much likelier it makes the log than
chance would. The offset between the clocks mostly stays as it is and now and then steps, and a
logged wait is mostly about as long as the heard one. Summing over all pairings gives each pair's
probability, and the odds that the log is of this call at all. Odds are mostly kept in nats, as
their natural logarithms, so that they add up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Doubles, Ints

MIN_PROBABILITY = 0.9
UNHEARD_SHARE, UNLOGGED_SHARE = 0.08, 0.15
"""How often a logged speech is not heard, and how often a heard reply is not logged."""
STEP_SHARE, STEP_S = 0.15, 1.5
"""How often the offset steps between two speeches, and by how much on average."""
ODD_WAIT_SHARE, WAIT_SPREAD_S = 0.2, 0.15
"""How often the two waits are unrelated, and how far apart they are otherwise."""
TYPICAL_WAIT_S = 2
LINE_DELAYS_S = (0.1, 0.35, 0.6, 0.85, 1.1)
"""How much longer every heard wait may be. A recording at the caller's end adds the network."""
MAX_DRIFT_S, MAX_CANDIDATES, MAX_SKIPPED = 15, 31, 12
"""These only bound the search."""


class Onsets(NamedTuple):
    """When a speaker starts, in order, and how long after the partner; NaN for no reply."""

    starts_s: Doubles
    waits_s: Doubles


class Matching(NamedTuple):
    """The pairs that are sure enough, by their places in the two lists."""

    heard_of_logged: dict[int, int]
    fit_nats: float
    """Above 0 if the log is likelier to be of this speaker than of somebody else."""


def _normal(values: Doubles, spread: float) -> Doubles:
    return np.exp(-0.5 * (values / spread) ** 2) / (spread * (2 * np.pi) ** 0.5)


def _wait_odds(logged_s: Doubles, heard: Onsets, excess_s: Doubles) -> Doubles:
    """Return the odds that a heard wait gives by being `excess_s` longer than a logged one.

    Where a call's waits are all alike, their agreement means little.
    """
    replies_s = heard.waits_s[~np.isnan(heard.waits_s)]
    alike = _normal(logged_s[:, None] - replies_s, 2 * WAIT_SPREAD_S).sum(axis=1)
    by_chance = (alike + np.exp(-logged_s / TYPICAL_WAIT_S)) / (len(replies_s) + TYPICAL_WAIT_S)
    fit = np.nan_to_num(_normal(excess_s, WAIT_SPREAD_S) / by_chance)
    return np.where(np.isnan(logged_s), 1, ODD_WAIT_SHARE + (1 - ODD_WAIT_SHARE) * fit)


Link = Callable[[slice, slice], Doubles]
"""Takes some earlier pairs and some later ones, and gives the nats for each succession."""


def _weigh(
    i: Ints, j: Ints, own: Doubles, first: Doubles, last: Doubles | float, link: Link
) -> Matching:
    """Run the forward-backward algorithm over candidate pairs, which are sorted by `i`.

    `i` and `j` are each pair's places in the logged and the heard list. `own` is the nats that it
    earns, and `first` and `last` are those for starting or ending a pairing with it.
    """
    bounds = [*np.flatnonzero(np.diff(i, prepend=-1)).tolist(), len(i)]
    forward, backward, steps = own + first, np.zeros(len(i)) + last, []
    for row in range(1, len(bounds) - 1):
        before = slice(bounds[max(0, row - MAX_SKIPPED)], bounds[row])
        here = slice(bounds[row], bounds[row + 1])
        odds = np.where(j[before, None] < j[here], link(before, here) + own[here], -np.inf)
        arriving = np.logaddexp.reduce(forward[before, None] + odds, axis=0)
        forward[here] = np.logaddexp(forward[here], arriving)
        steps.append((before, here, odds))
    for before, here, odds in reversed(steps):
        leaving = np.logaddexp.reduce(odds + backward[here], axis=1)
        backward[before] = np.logaddexp(backward[before], leaving)
    total = float(np.logaddexp.reduce(forward + last, initial=0))
    pairs, places = np.unique(np.column_stack([i, j]), axis=0, return_inverse=True)
    is_sure = np.bincount(places.ravel(), np.exp(forward + backward - total)) >= MIN_PROBABILITY
    return Matching(dict(pairs[is_sure].tolist()), total)


_HEARD = np.log((1 - UNHEARD_SHARE) / UNHEARD_SHARE)


def match_by_clock(
    logged: Onsets, heard: Onsets, precision_s: float, duration_s: float
) -> Matching:
    """Match a log whose times are counted from about when the recording starts."""
    if not (len(logged.starts_s) and len(heard.starts_s)):
        return Matching({}, 0)
    every_s = heard.starts_s - logged.starts_s[:, None]
    ordered_s = np.sort(every_s, axis=None)
    n_near = ordered_s.searchsorted(ordered_s + 3 * precision_s) - np.arange(len(ordered_s))
    commonest_s = ordered_s[n_near.argmax()]
    i, j = np.nonzero(np.minimum(abs(every_s), abs(every_s - commonest_s)) <= MAX_DRIFT_S)
    offsets_s, excess_s = every_s[i, j], heard.waits_s[j] - logged.waits_s[i]
    is_likely = (abs(offsets_s - commonest_s) <= 3 * precision_s) & ~np.isnan(excess_s)
    delay_s = np.clip(np.median([*excess_s[is_likely], LINE_DELAYS_S[0]]), 0, LINE_DELAYS_S[-1])
    excess_s -= delay_s

    # A wait that differs from the logged one has three readings: the log misplaced the user's end,
    # this one reply reached the line late, or the clocks stepped within the wait. Each reading is
    # a candidate of its own, with the offset before it and the offset after it.
    odd = np.flatnonzero(abs(excess_s) > 2 * WAIT_SPREAD_S)
    rare, late = STEP_SHARE / 2 * np.exp(-abs(excess_s) / STEP_S), odd[excess_s[odd] > 0]
    at_stop_s = offsets_s - excess_s
    readings = (
        (i, j, _wait_odds(logged.waits_s[i] + delay_s, heard, excess_s), offsets_s, offsets_s),
        [column[late] for column in (i, j, rare, at_stop_s, at_stop_s)],
        [column[odd] for column in (i, j, rare, at_stop_s, offsets_s)],
    )
    columns = [np.concatenate(column) for column in zip(*readings, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    i, j, odds, before_s, after_s = (column[order] for column in columns)

    def link(before: slice, here: slice) -> Doubles:
        change_s = before_s[here] - after_s[before, None]
        stepped = np.exp(-abs(change_s) / STEP_S) / (2 * STEP_S)
        return np.log((1 - STEP_SHARE) * _normal(change_s, precision_s) + STEP_SHARE * stepped)

    first = np.log((_normal(before_s, STEP_S) + 1 / (2 * MAX_DRIFT_S + duration_s)) / 2)
    with np.errstate(divide="ignore"):
        own = np.log(odds * duration_s / len(heard.starts_s)) + _HEARD
        found = _weigh(i, j, own, first, 0, link)
    # The recording may hold only a part of the call.
    n_expected = min(every_s.shape)
    return found._replace(fit_nats=found.fit_nats + n_expected * np.log(UNHEARD_SHARE))


def match_by_order(logged: Onsets, heard: Onsets) -> Matching:
    """Match a log that has no clock, by the pattern of its waits."""
    places = np.flatnonzero(heard.waits_s >= 0)
    n_logged, n_heard = len(logged.waits_s), len(places)
    if not (n_logged and n_heard):
        return Matching({}, 0)
    even = np.arange(n_logged)[:, None] * n_heard / n_logged
    i, j = np.nonzero(abs(np.arange(n_heard) - even) <= MAX_CANDIDATES / 2)
    unlogged = np.log(UNLOGGED_SHARE)

    def link(before: slice, here: slice) -> Doubles:
        return np.multiply(j[here] - j[before, None] - 1, unlogged)

    def with_delay(delay_s: float) -> Matching:
        logged_s = logged.waits_s[i] + delay_s
        own = np.log(_wait_odds(logged_s, heard, heard.waits_s[places[j]] - logged_s)) + _HEARD
        return _weigh(i, j, own, j * unlogged, (n_heard - 1 - j) * unlogged, link)

    pairs, fit_nats = max(map(with_delay, LINE_DELAYS_S), key=lambda one: one.fit_nats)
    fit_nats += n_logged * np.log(UNHEARD_SHARE) - max(0, n_heard - n_logged) * unlogged
    return Matching({own: int(places[other]) for own, other in pairs.items()}, fit_nats)
