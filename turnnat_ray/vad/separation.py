"""Which of a channel's speech is its speaker's own."""

import numpy as np

from turnnat_ray.arrays import Bools, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, fill, join_close, lengths, runs
from turnnat_ray.timing.edges import CLOSURE_FRAMES
from turnnat_ray.vad.background import FAINTEST_DB, Line, counts, widened

# An own sound stands well clear of the rest somewhere, and lasts while it is above it at all.
CLEAR_OF_TALK_DB, CLEAR_OF_SOUND_DB, CLEAR_OF_ECHO_DB = 8, 4, 9
ALWAYS_CLEAR_UNDER_DB = 6
ABOVE_DB = 2
HIDES_END_FROM_DB, HIDDEN_FRAMES_PER_DB, MAX_HIDDEN_FRAMES = 32, 0.2, 5
"""Speech fades out, so the nearer the rest comes to it, the more of its end is hidden."""
DETECTOR_HOLD_FRAMES, MAX_TAIL_FRAMES = 5, 15
PADDING_FRAMES = 2, 5
UTTERANCE_BREAK_FRAMES = 14

FAINT_DB, FAINT_WORD_DB, FAINT_BACKCHANNEL_DB = 16, 24, 30
BLIP_FRAMES, BLIP_UNDER_DB, SURE_PROBABILITY = 19, 6, 0.9
BACKCHANNEL_REACH_FRAMES, TRAILING_FRAMES = (10, 40), 30
RIPPLE = 0.02
"""The share of its decibels over the noise that a muted frame keeps: a constant is a dead line."""


def _own_sound(line: Line) -> Bools:
    """Return where the speaker is heard above the background and the echo."""
    level_db, n_frames = line.level_db, len(line.active)
    rest_db = np.maximum(line.background_db, line.echo_db)
    is_above = level_db > np.maximum(rest_db, line.noise_db) + ABOVE_DB
    is_above &= (level_db > line.speech_db - FAINTEST_DB) & widened(
        line.active, CLOSURE_FRAMES, CLOSURE_FRAMES
    )
    clear_db = np.maximum(line.talk_db + CLEAR_OF_TALK_DB, line.sound_db + CLEAR_OF_SOUND_DB)
    clear_db = np.minimum(clear_db, line.speech_db - ALWAYS_CLEAR_UNDER_DB)
    is_clear = level_db > np.maximum(clear_db, line.echo_db + CLEAR_OF_ECHO_DB)
    spans = join_close(runs(is_above), CLOSURE_FRAMES)
    spans = spans[counts(is_clear & is_above & line.active, spans) > 0]

    hiding_db = HIDES_END_FROM_DB - line.speech_db + rest_db.take(spans[:, 1], mode="clip")
    spans[:, 1] += np.rint(HIDDEN_FRAMES_PER_DB * hiding_db).clip(0, MAX_HIDDEN_FRAMES).astype(int)
    own = fill(spans, n_frames)
    # Under music or typing, the detector hears more of a word's end than the levels show.
    is_spoken = ~widened(~line.active, DETECTOR_HOLD_FRAMES, 0)
    is_tail = is_spoken & widened(own, 0, MAX_TAIL_FRAMES) & (line.sound_db > line.talk_db)
    return fill(join_close(runs(own | is_tail), UTTERANCE_BREAK_FRAMES), n_frames)


def _stray(line: Line, active: Bools, partner_talks: Bools) -> Ints:
    """Return the utterances that are too faint or too brief for what they would count as."""
    if not len(spans := join_close(runs(active), UTTERANCE_BREAK_FRAMES)):
        return spans
    (starts, ends), (n_before, n_after) = spans.T, BACKCHANNEL_REACH_FRAMES
    peaks_db = np.maximum.reduceat(np.where(active, line.level_db, -np.inf), starts)
    under_db = line.speech_db - peaks_db
    is_sure = np.maximum.reduceat(line.probabilities * active, starts) >= SURE_PROBABILITY
    is_backchannel = (
        (lengths(spans) <= FRAME_HZ)
        & (counts(partner_talks, np.c_[starts - n_before, ends]) > 0)
        & (counts(partner_talks, np.c_[ends, ends + n_after]) > 0)
    )
    is_last = np.r_[counts(partner_talks, np.c_[ends[:-1], starts[1:]]) > 0, True]
    is_first = np.r_[True, is_last[:-1]]
    is_trailing = np.r_[False, starts[1:] - ends[:-1] <= TRAILING_FRAMES]
    is_word = is_sure & (is_trailing | (is_first & is_last))
    faint_db = np.select([is_backchannel, is_word], [FAINT_BACKCHANNEL_DB, FAINT_WORD_DB], FAINT_DB)
    is_blip = (lengths(spans) <= BLIP_FRAMES) & (under_db > BLIP_UNDER_DB) & ~is_backchannel
    stray: Ints = spans[(under_db > faint_db) | (is_blip & ~(is_last & is_sure))]
    return stray


def separate(line: Line, partner: Line) -> tuple[Bools, Floats]:
    """Return the speaker's own activity, and the levels with all else turned down to the noise."""
    active, is_muted = line.active, np.isfinite(line.background_db) | np.isfinite(line.echo_db)
    if is_muted.any():
        own = _own_sound(line)
        active, is_muted = active & (~is_muted | widened(own, *PADDING_FRAMES)), is_muted & ~own
    is_stray = fill(_stray(line, active, partner.talks), len(active))
    muting_db = (1 - RIPPLE) * np.maximum(line.level_db - line.noise_db, 0) * (is_muted | is_stray)
    return active & ~is_stray, (line.levels * 10 ** (-muting_db / 20)).astype(np.float32)
