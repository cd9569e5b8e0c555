"""Which of a channel's speech is its speaker's own."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats
from turnnat_ray.timing.activity import fill, join_close, runs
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

SURE_PROBABILITY = 0.9
"""What the detector is this sure of is speech, and no music or noise."""
FAINT_DB = 20
"""Chosen on transcribed calls; docs/validation.md has the method."""
RIPPLE = 0.02
"""The share of its decibels over the noise that a muted frame keeps: a constant is a dead line."""


def _own_sound(line: Line, talk_db: Doubles) -> Bools:
    """Return where the speaker is heard above the background and the echo."""
    level_db, n_frames = line.level_db, len(line.active)
    rest_db = np.maximum.reduce([line.sound_db, talk_db, line.echo_db])
    is_above = level_db > np.maximum(rest_db, line.noise_db) + ABOVE_DB
    is_above &= (level_db > line.speech_db - FAINTEST_DB) & widened(
        line.active, CLOSURE_FRAMES, CLOSURE_FRAMES
    )
    clear_db = np.maximum(talk_db + CLEAR_OF_TALK_DB, line.sound_db + CLEAR_OF_SOUND_DB)
    clear_db = np.minimum(clear_db, line.speech_db - ALWAYS_CLEAR_UNDER_DB)
    is_clear = level_db > np.maximum(clear_db, line.echo_db + CLEAR_OF_ECHO_DB)
    spans = join_close(runs(is_above), CLOSURE_FRAMES)
    spans = spans[counts(is_clear & is_above & line.active, spans) > 0]

    hiding_db = HIDES_END_FROM_DB - line.speech_db + rest_db.take(spans[:, 1], mode="clip")
    spans[:, 1] += np.rint(HIDDEN_FRAMES_PER_DB * hiding_db).clip(0, MAX_HIDDEN_FRAMES).astype(int)
    own = fill(spans, n_frames)
    # Under music or typing, the detector hears more of a word's end than the levels show.
    is_spoken = ~widened(~line.active, DETECTOR_HOLD_FRAMES, 0)
    is_tail = is_spoken & widened(own, 0, MAX_TAIL_FRAMES) & (line.sound_db > talk_db)
    is_sure = (line.probabilities >= SURE_PROBABILITY) & is_spoken
    is_sure &= np.isinf(talk_db) & np.isinf(line.echo_db)
    return fill(join_close(runs(own | is_tail | is_sure), UTTERANCE_BREAK_FRAMES), n_frames)


def separate(line: Line, talk_db: Doubles) -> tuple[Bools, Floats]:
    """Return the speaker's own activity, and the levels with all else turned down to the noise.

    Where the line shows no echo, noise or other people's talk (`talk_db`), nothing changes.
    """
    is_shared = np.isfinite([line.sound_db, talk_db, line.echo_db]).any(axis=0)
    if not is_shared.any():
        return line.active, line.levels
    own = _own_sound(line, talk_db)
    muting_db = (1 - RIPPLE) * np.maximum(line.level_db - line.noise_db, 0) * (is_shared & ~own)
    return (
        line.active & (~is_shared | widened(own, *PADDING_FRAMES)),
        (line.levels * 10 ** (-muting_db / 20)).astype(np.float32),
    )


def doubtful_sounds(line: Line, own: Bools) -> Bools:
    """Return the utterances that are far fainter than the speaker, and not surely speech either.

    They may be a rustle or a mumble, so they stay in the activity, but they take no turn.
    """
    if not len(spans := join_close(runs(own), UTTERANCE_BREAK_FRAMES)):
        return own
    peaks_db = np.maximum.reduceat(np.where(own, line.level_db, -np.inf), spans[:, 0])
    is_unsure = np.maximum.reduceat(line.probabilities * own, spans[:, 0]) < SURE_PROBABILITY
    return fill(spans[is_unsure & (peaks_db < line.speech_db - FAINT_DB)], len(own))
