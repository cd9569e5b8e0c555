"""Other people's talk on a line, told from the speaker's own soft speech by its voice."""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import FRAME_HZ, counts, fill, join_close, lengths, runs, split
from turnnat_ray.vad.background import ChannelLevels, usual_db
from turnnat_ray.voices.prints import likeness, prints_in, unit

# Chosen on disturbed calls; docs/validation.md has the method.
PIECE_FRAMES = 30
FOREIGN_UNDER_DB, FOREIGN_LIKENESSES = (2, 12), (0.2, 0.42)
"""A piece is another person's if it is softer than the speaker, and less like them than this. The
softer it is, the less its voice must differ."""
MIN_TURN_FRAMES, TURN_RANGE_DB = 75, 5
MIN_TALK_FRAMES, TALK_REACH_FRAMES = 50, 20 * FRAME_HZ
"""Talk comes and goes, so it is expected well beyond where it is heard."""


class OtherTalk(NamedTuple):
    """For each frame of one channel, what is heard of other people."""

    is_heard: Bools
    level_db: Doubles
    """The usual peak of their talk wherever there is enough of it nearby, and else -inf."""


def _likeness_to_speaker(prints: Floats, peaks_db: Doubles, turn_of: Ints) -> Floats:
    """Set each piece against the loudest voice of all turns, and that of the turns around it.

    So a loud notice does not pass for the speaker, and whoever takes over the telephone is one.
    """
    top_db = np.full(turn_of.max() + 2, -np.inf)
    np.maximum.at(top_db, turn_of, peaks_db)
    leads = (turn_of >= 0) & (peaks_db >= top_db[turn_of] - TURN_RANGE_DB)
    by_turn = np.zeros((len(top_db), prints.shape[1]), np.float32)
    np.add.at(by_turn, turn_of[leads], prints[leads])
    # A turn in which the speaker says nothing is led by the background, and must count for little.
    usual_top_db = usual_db(top_db[:-1][np.isfinite(top_db[:-1])])
    weights = 10 ** (np.minimum(top_db - usual_top_db, 0) / 20)
    speaker = (weights @ unit(by_turn)).astype(np.float32)
    # A turn may open with a notice, so the next one that has any speech is heard too.
    spoken = np.flatnonzero(np.isfinite(top_db))
    following = np.r_[spoken, -1][spoken.searchsorted(turn_of, "right")]
    near = speaker, by_turn[turn_of], by_turn[np.where(turn_of >= 0, following, -1)]
    return np.maximum.reduce([likeness(prints, one) for one in near])


def find_other_talk(line: ChannelLevels, cells: Floats, partner_talks: Bools) -> OtherTalk:
    """Find the speech that is softer than the speaker's, and in another voice."""
    n_frames, pieces = len(line.active), split(runs(line.active), PIECE_FRAMES)
    found_db = np.full(n_frames, -np.inf)
    partners = join_close(runs(partner_talks), MIN_TURN_FRAMES)
    is_in_turn = 2 * counts(fill(partners, n_frames), pieces) < lengths(pieces)
    if not is_in_turn.any():
        return OtherTalk(np.zeros(n_frames, bool), found_db)
    turn_of = np.where(is_in_turn, partners[:, 0].searchsorted(pieces.mean(axis=1)), -1)
    peaks_db = np.maximum.reduceat(np.r_[line.level_db, 0], pieces.ravel())[::2]
    least = np.interp(line.speech_db - peaks_db, FOREIGN_UNDER_DB, FOREIGN_LIKENESSES, left=-1)
    prints = prints_in(cells, line.active, pieces)
    is_foreign = _likeness_to_speaker(prints, peaks_db, turn_of) < least
    pieces, peaks_db = pieces[is_foreign], peaks_db[is_foreign]

    for start in range(0, n_frames if len(pieces) else 0, step := TALK_REACH_FRAMES // 4):
        reach = start - TALK_REACH_FRAMES, start + step + TALK_REACH_FRAMES
        near = slice(*pieces[:, 0].searchsorted(reach))
        if lengths(pieces[near]).sum() >= MIN_TALK_FRAMES:
            found_db[start : start + step] = usual_db(peaks_db[near])
    return OtherTalk(fill(pieces, n_frames), found_db)
