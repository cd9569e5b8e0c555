"""A leak that comes late, through a room, or with a delay that steps during the call.

A room blurs a leak's gain, but its level still rises and falls with its source's. Each second of
the partner's speech votes for the delays at which it does, and the best path through the votes
is the echo.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS
from turnnat_ray.vad.leakage import Leak, Steps, decibels

N_DELAYS = 2100 // FRAME_MS
PIECE_FRAMES = FRAME_HZ
SLOPE_RANGE_DB = -5, 8
"""A room slows the falls, and a gated line makes every rise huge."""
LOUD_QUANTILE, SOURCE_RANGE_DB = 0.9, 30
# A vote is a correlation above that of chance, times the seconds of speech that it rests on.
CHANCE_CORRELATION, ECHO_CORRELATION = 0.25, 0.55
MIN_VOTES, MIN_VOTES_PER_S = 1.7, 0.01
FINDING_STEP_VOTES, FOLLOWING_STEP_VOTES = 0.8, 0.3
"""What a change of delay costs, before and after the echo is known to be there."""
MIN_STEP_VOTES = 0.5
SAME_DELAY_FRAMES = 2


def _slopes(level_db: Doubles) -> Doubles:
    slopes = np.diff(level_db, prepend=level_db[0], append=level_db[-1])
    return np.clip(slopes[1:] + slopes[:-1], *SLOPE_RANGE_DB)


def _pieces(values: Doubles) -> Doubles:
    return np.pad(values, (0, -len(values) % PIECE_FRAMES)).reshape(-1, PIECE_FRAMES)


def _products(source: Doubles, heard: Doubles) -> Doubles:
    """Return [pieces, delays]: the sum of `source` times what is `heard` that much later."""
    pieces = _pieces(source)
    padded = np.pad(heard, (0, pieces.size + N_DELAYS - 1 - len(heard)))
    later = sliding_window_view(sliding_window_view(padded, PIECE_FRAMES), N_DELAYS, axis=0)
    products: Doubles = np.einsum("pf,pfd->pd", pieces, later[::PIECE_FRAMES])
    return products


def _best_path(votes: Doubles, step_cost: float) -> tuple[Ints, float]:
    """Return a column for each row, such that the votes less the steps' cost are most."""
    totals, stays, leaders = np.zeros(votes.shape[1]), np.zeros(votes.shape, bool), []
    for row, stayed in zip(votes, stays, strict=True):
        leaders.append(leader := int(totals.argmax()))
        np.greater_equal(totals, stepped := totals[leader] - step_cost, out=stayed)
        totals = np.maximum(totals, stepped) + row
    path = [int(totals.argmax())]
    for stayed, leader in zip(stays[:0:-1], leaders[:0:-1], strict=True):
        path.append(path[-1] if stayed[path[-1]] else leader)
    return np.array(path[::-1]), float(totals.max())


def _steps(pieces: Ints, delays: Ints, votes: Doubles) -> Steps:
    """Let each delay hold from the last piece that had the one before, to the first of the next."""
    number = np.r_[0, np.cumsum(np.abs(np.diff(delays)) > SAME_DELAY_FRAMES)]
    totals = np.bincount(number, votes)
    is_backed = totals[number] >= min(MIN_STEP_VOTES, totals.max())
    pieces, delays = pieces[is_backed], delays[is_backed]
    # A delay that drifts is followed in steps too.
    firsts = [0]
    for index, delay in enumerate(delays.tolist()):
        if abs(delay - delays[firsts[-1]]) > SAME_DELAY_FRAMES:
            firsts.append(index)
    changes = np.array(firsts[1:], int)
    starts = [0, *(PIECE_FRAMES * pieces[changes - 1]).tolist()]
    stops = [*(PIECE_FRAMES * (pieces[changes] + 1)).tolist(), None]
    return tuple(zip(starts, stops, (FRAME_MS * delays[firsts]).tolist(), strict=True))


def _compare(own: Floats, partner: Floats, speaks: Bools) -> tuple[Doubles, Doubles, Doubles]:
    """Return the correlations and gains in dB as [pieces, delays], and each piece's seconds."""
    own_power, partner_power = (np.square(one, dtype=np.float64) for one in (own, partner))
    partner_db = decibels(partner_power)
    least_db = np.quantile(partner_db[speaks], LOUD_QUANTILE) - SOURCE_RANGE_DB
    source, heard = _slopes(np.maximum(partner_db, least_db)) * speaks, _slopes(decibels(own_power))
    weights = (source != 0).astype(np.float64)
    spreads = _pieces(source**2).sum(axis=1)[:, None] * _products(weights, heard**2)
    correlations = _products(source, heard) / np.sqrt(spreads + 1e-9)
    source_power = _pieces(weights * partner_power).sum(axis=1)[:, None]
    gains_db = decibels(_products(weights, own_power) / (source_power + 1e-20))
    # Without a delay, only the levels tell which is the source.
    correlations[:, : SAME_DELAY_FRAMES + 1] *= gains_db[:, : SAME_DELAY_FRAMES + 1] < 0
    return correlations, gains_db, _pieces(weights).sum(axis=1) / FRAME_HZ


def find_echo(own: Floats, partner: Floats, partner_speaks: Bools) -> tuple[Leak, Steps] | None:
    """Return the usual gain and delay of `partner` in the levels `own`, and the delay's steps."""
    if partner_speaks.sum() < PIECE_FRAMES:
        return None
    correlations, gains_db, spoken_s = _compare(own, partner, partner_speaks)
    pieces = np.flatnonzero(spoken_s)
    votes = (correlations - CHANCE_CORRELATION) * spoken_s[:, None]
    # The added column is "no echo", which a call may have for most of its length.
    _, total = _best_path(np.pad(votes[pieces], ((0, 0), (0, 1))), FINDING_STEP_VOTES)
    if total < MIN_VOTES + MIN_VOTES_PER_S * spoken_s.sum():
        return None
    # The speaker's own talk hides the echo, which is no vote against its delay.
    delays, _ = _best_path(np.maximum(votes[pieces], 0), FOLLOWING_STEP_VOTES)
    if not (is_clear := correlations[pieces, delays] >= ECHO_CORRELATION).any():
        return None
    pieces, delays = pieces[is_clear], delays[is_clear]
    usual = int(np.bincount(delays, spoken_s[pieces]).argmax())
    leak = Leak(float(np.median(gains_db[pieces, delays])), FRAME_MS * usual)
    return leak, _steps(pieces, delays, votes[pieces, delays])
