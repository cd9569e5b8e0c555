"""One speaker's voice in the other's channel, as a steady leak or as an echo.

A leak makes a channel's level follow its partner's, a fixed number of decibels lower and a fixed
time later. Levels show that through a phone line or a codec, and they are already in the cache.

A room blurs a leak's gain, but its level still rises and falls with its source's. Each second of
the partner's speech votes for the delays at which it does, and the best path through the votes
is the echo.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, FRAME_MS, fill, lengths, runs
from turnnat_ray.timing.paths import best_path

LOWEST_DB = -100
# Delays are tried in half frames.
DELAY_STEP_MS = FRAME_MS // 2
MAX_DELAY_MS = 600
# The evidence is the partner's rises and falls over part of a syllable, which a leak repeats.
SLOPE_FRAMES = 4
MIN_SLOPE_DB = 4
MAX_SLOPES = 1500
MATCH_DB = 2
LOWEST_GAIN_DB = -80
# A leak's matches share one gain and one delay; those of two voices are spread over all.
MIN_MATCHES = 20
MIN_MATCHED_SHARE = 0.05
MIN_TIMES_CHANCE = 5

# A channel's own sound stands this far above the leak and its noise, for at least this long.
OWN_MARGIN_DB = 6
MIN_OWN_FRAMES = 2
# Speech fades in and out under the leak, and Silero holds on to it a little longer still.
FADE_FRAMES = (1, 2)
HOLD_FRAMES = (1, 6)
# How fast the leak of a sound dies away in a room, at the slowest.
DECAY_DB_PER_FRAME = 3
DECAY_FRAMES = 10
FLOOR_QUANTILE = 0.2

# Two channels are one signal if their levels keep this close a ratio through loud speech.
ONE_SIGNAL_SPREAD_DB = 3
ONE_SIGNAL_MAX_OFFSET_DB = 12
LOUD_RANGE_DB = 20
MIXED_GAIN_DB = -6


class Leak(NamedTuple):
    """How loud and how late one channel is heard in the other."""

    gain_db: float
    delay_ms: int


Steps = tuple[tuple[int, int | None, int], ...]
"""The source's frames [start, stop) for which each delay in milliseconds holds."""


def decibels(power: Doubles) -> Doubles:
    """Return power in dB, no lower than `LOWEST_DB`."""
    return 10 * np.log10(np.maximum(power, 10 ** (LOWEST_DB / 10)))


def _power(levels: Floats) -> Doubles:
    return np.square(levels, dtype=np.float64)


def _half_frames_db(levels: Floats) -> Doubles:
    """Return the smoothed level at each frame and, between them, half a frame later."""
    power = np.convolve(_power(levels), [1 / 4, 1 / 2, 1 / 4], "same")
    finer = np.convolve(_power(levels), [1 / 16, 7 / 16, 7 / 16, 1 / 16])[2 : 2 + len(levels)]
    return decibels(np.stack([power, finer], axis=1).ravel())


def find_leak(own: Floats, partner: Floats, partner_speaks: Bools) -> Leak | None:
    """Tell whether the levels `own` hold a quieter, perhaps later copy of `partner`."""
    delays, span = np.arange(MAX_DELAY_MS // DELAY_STEP_MS + 1), 2 * SLOPE_FRAMES
    times = 2 * np.flatnonzero(partner_speaks)
    times = times[times + span + delays[-1] < 2 * len(own)]
    if len(times) < MIN_MATCHES:
        return None
    own_db, partner_db = _half_frames_db(own), _half_frames_db(partner)
    times = times[np.abs(partner_db[times + span] - partner_db[times]) >= MIN_SLOPE_DB]
    times = times[:: len(times) // MAX_SLOPES + 1]
    before, after = (own_db[at + delays[:, None]] - partner_db[at] for at in (times, times + span))
    gains_db = (before + after) / 2
    matches = (np.abs(after - before) <= MATCH_DB) & (gains_db < MATCH_DB)
    matches &= gains_db >= LOWEST_GAIN_DB

    # Count the matches by delay and by whole decibel of gain, then in windows of gain.
    n_bins, width = MATCH_DB - LOWEST_GAIN_DB + 1, 2 * MATCH_DB
    bins = (gains_db - LOWEST_GAIN_DB).astype(np.int64)
    cells = (bins + n_bins * delays[:, None])[matches]
    binned = np.bincount(cells, minlength=n_bins * len(delays)).reshape(-1, n_bins)
    counts = sliding_window_view(binned, width, axis=1).sum(axis=2)
    delay, low = np.unravel_index(counts.argmax(), counts.shape)
    chance = 1 + float(np.median(counts.max(axis=1)))
    if counts.max() < max(MIN_MATCHES, MIN_MATCHED_SHARE * len(times), MIN_TIMES_CHANCE * chance):
        return None
    agreeing = matches[delay] & (bins[delay] >= low) & (bins[delay] < low + width)
    return Leak(float(np.median(gains_db[delay, agreeing])), int(delay) * DELAY_STEP_MS)


def is_one_signal(levels: Floats, speaks: Bools, leaks: Sequence[Leak | None]) -> bool:
    """Tell whether both voices are in both channels, even after lossy coding or a gain."""
    if all(leak and leak.gain_db > MIXED_GAIN_DB for leak in leaks):
        return True
    speech_db = decibels(_power(levels[:, speaks[0] | speaks[1]]))
    if speech_db.shape[1] < MIN_MATCHES:
        return False
    louder_db = speech_db.max(axis=0)
    first, second = speech_db[:, louder_db >= np.quantile(louder_db, 0.95) - LOUD_RANGE_DB]
    low, middle, high = np.quantile(first - second, [0.02, 0.5, 0.98])
    return bool(high - low < ONE_SIGNAL_SPREAD_DB and abs(middle) < ONE_SIGNAL_MAX_OFFSET_DB)


def _delayed(values: Doubles, n_frames: int) -> Doubles:
    shifted = np.pad(values, (max(0, n_frames), max(0, -n_frames)))
    return shifted[max(0, -n_frames) :][: len(values)]


def _noise_level(levels: Floats) -> float:
    return float(np.quantile(levels, FLOOR_QUANTILE))


def leaked_power(partner: Floats, leak: Leak, steps: Steps) -> Doubles:
    """Return the most power that a leak of the levels `partner` should have in each frame."""
    source, faded = np.pad(_power(partner), (1, 0)), np.zeros(len(partner) + 1)
    for lag in range(-1, DECAY_FRAMES):
        gain_db = leak.gain_db - DECAY_DB_PER_FRAME * max(0, lag - 1)
        np.maximum(faded, 10 ** (gain_db / 10) * _delayed(source, lag), out=faded)
    leaked = np.zeros(len(faded))
    for start, stop, delay_ms in steps or [(0, None, leak.delay_ms)]:
        later, part = leaked[start + delay_ms // FRAME_MS :], faded[start:stop]
        n_frames = min(len(later), len(part))
        np.maximum(later[:n_frames], part[:n_frames], out=later[:n_frames])
    return leaked[1:]


def _own_spans(own: Floats, leaked: Doubles) -> Ints:
    noise = max(_noise_level(own) ** 2, 10 ** (LOWEST_DB / 10))
    spans = runs(_power(own) > 10 ** (OWN_MARGIN_DB / 10) * (leaked + noise))
    return spans[lengths(spans) >= MIN_OWN_FRAMES]


def own_sound(
    levels: Floats,
    leaks: Sequence[Leak | None],
    steps: Sequence[Steps],
    margins: tuple[int, int] = HOLD_FRAMES,
) -> Bools:
    """Return [2, frames]: where a channel holds more than its leak, widened by `margins`."""
    kept, (n_before, n_after) = np.ones(levels.shape, bool), margins
    for channel, leak in enumerate(leaks):
        if leak:
            leaked = leaked_power(levels[1 - channel], leak, steps[channel])
            spans = _own_spans(levels[channel], leaked)
            kept[channel] = fill(spans + np.array([-n_before, n_after]), levels.shape[1])
    return kept


def muting_gains(levels: Floats, leaks: Sequence[Leak | None], steps: Sequence[Steps]) -> Floats:
    """Return [2, frames] gains that turn what is only leak down to the channel's noise."""
    noise = np.array([[_noise_level(own)] for own in levels], np.float32)
    is_muted = ~own_sound(levels, leaks, steps, FADE_FRAMES) & (levels > noise)
    return np.divide(noise, levels, out=np.ones_like(levels), where=is_muted)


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


def _steps(pieces: Ints, delays: Ints, votes: Doubles) -> Steps:
    """Return the stretches in which the echo's delay is constant.

    Neighbours overlap, as the moment of a change is known only to lie between two pieces.
    """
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
    _, total = best_path(np.pad(votes[pieces], ((0, 0), (0, 1))), FINDING_STEP_VOTES)
    if total < MIN_VOTES + MIN_VOTES_PER_S * spoken_s.sum():
        return None
    # The speaker's own talk hides the echo, which is no vote against its delay.
    delays, _ = best_path(np.maximum(votes[pieces], 0), FOLLOWING_STEP_VOTES)
    if not (is_clear := correlations[pieces, delays] >= ECHO_CORRELATION).any():
        return None
    pieces, delays = pieces[is_clear], delays[is_clear]
    usual = int(np.bincount(delays, spoken_s[pieces]).argmax())
    leak = Leak(float(np.median(gains_db[pieces, delays])), FRAME_MS * usual)
    return leak, _steps(pieces, delays, votes[pieces, delays])
