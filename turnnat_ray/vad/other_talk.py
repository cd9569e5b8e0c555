"""Other people's talk on a line, told from the speaker's own soft speech by its voice."""

from typing import NamedTuple

import numpy as np

from turnnat_ray.arrays import Bools, Doubles, Floats, Ints
from turnnat_ray.timing.activity import (
    FRAME_HZ,
    counts,
    fill,
    join_close,
    lengths,
    runs,
    split,
    widened,
)
from turnnat_ray.vad.background import NEAR_LOUD_FRAMES, ChannelLevels, usual_db
from turnnat_ray.voices.prints import likeness, prints_in

# Chosen on disturbed calls; docs/validation.md has the method.
PIECE_FRAMES, MIN_TURN_FRAMES = 24, 75
SOFT_UNDER_DB = 5
"""Under the speaker's usual peak, and under the loudest sound of the turn."""
PIECE_UNDER_DB, PIECE_LIKENESSES = (7, 20), (0.33, 0.55)
"""The softer a piece is, the more like the speaker it must be to count as theirs."""
TALK_FRAMES, TALK_LIKENESSES = (50, 100, 200), (0.1, 0.35, 0.45)
"""The same for all the soft speech nearby, whose print is the surer, the more of it there is."""
THROUGH_SHARES, THROUGH_LIKENESSES = (0.15, 0.4), (0, 0.45)
"""What is added to that if it goes on through the partner's turns, as a speaker's does not."""
STEP_FRAMES, NEARBY_FRAMES = 5 * FRAME_HZ, 40 * FRAME_HZ
TALK_REACH_FRAMES = 60 * FRAME_HZ
"""Talk comes and goes, so it is expected well beyond where it is heard."""


class OtherTalk(NamedTuple):
    """For each frame of one channel, what is heard of other people."""

    is_heard: Bools
    level_db: Doubles
    """The usual peak of their talk wherever there is enough of it nearby, and else -inf."""


class _Pieces(NamedTuple):
    """A channel's speech in short pieces, and which of them are surely a speaker's."""

    spans: Ints
    prints: Floats
    peaks_db: Doubles
    under_db: Doubles
    lead_prints: Floats
    """The prints of those that lead a turn, weighted by their turn's level; zero for the rest."""
    is_soft: Bools


def _pieces(line: ChannelLevels, cells: Floats, partner_talks: Bools) -> _Pieces:
    """Cut a channel's speech into pieces, and set each against the loudest sound of its turn.

    The loudest voice in a turn counts as a speaker's, even if somebody new has taken the telephone.
    """
    spans, n_frames = split(runs(line.active), PIECE_FRAMES), len(line.active)
    peaks_db = np.maximum.reduceat(np.r_[line.level_db, 0], spans.ravel())[::2]
    top_db = np.full(n_frames, line.speech_db)
    turns = runs(~fill(join_close(runs(partner_talks), MIN_TURN_FRAMES), n_frames))
    for start, stop in turns[counts(line.active, turns) > 0].tolist():
        top_db[start:stop] = min(line.speech_db, line.level_db[start:stop].max())
    is_near_top = widened(line.level_db > top_db - SOFT_UNDER_DB, *NEAR_LOUD_FRAMES)
    tops_db, prints = top_db[spans.sum(axis=1) // 2], prints_in(cells, line.active, spans)
    # A turn in which the speaker says nothing is led by the background, and must count for little.
    weights = (peaks_db > tops_db - SOFT_UNDER_DB) * 10 ** ((tops_db - line.speech_db) / 20)
    leads = (prints * weights[:, None]).astype(np.float32)
    is_soft = counts(is_near_top, spans) == 0
    return _Pieces(spans, prints, peaks_db, tops_db - peaks_db, leads, is_soft)


def _is_talk(pieces: _Pieces, soft: Ints, speakers: Floats, through_share: float) -> bool:
    """Tell whether some soft pieces, taken together, are in another voice than the speakers'."""
    least = np.interp(lengths(pieces.spans[soft]).sum(), TALK_FRAMES, TALK_LIKENESSES, left=-1)
    least += np.interp(through_share, THROUGH_SHARES, THROUGH_LIKENESSES)
    return bool(likeness(pieces.prints[soft].sum(axis=0), speakers).max() < least)


def _expected_db(found_db: Doubles) -> Doubles:
    """Carry the level of talk on from where it was found."""
    if not len(known := np.flatnonzero(is_known := np.isfinite(found_db))):
        return found_db
    nearest_db = np.interp(np.arange(len(found_db)), known, found_db[known])
    return np.where(widened(is_known, TALK_REACH_FRAMES, TALK_REACH_FRAMES), nearest_db, -np.inf)


def find_other_talk(line: ChannelLevels, cells: Floats, partner_talks: Bools) -> OtherTalk:
    """Find the speech that is softer than the speaker's, and in another voice."""
    pieces, n_frames = _pieces(line, cells, partner_talks), len(line.active)
    is_other, found_db = np.zeros(len(pieces.spans), bool), np.full(n_frames, -np.inf)
    whole, starts = pieces.lead_prints.sum(axis=0), pieces.spans[:, 0]
    n_through = counts(partner_talks, pieces.spans)
    least = np.interp(pieces.under_db, PIECE_UNDER_DB, PIECE_LIKENESSES, left=-1)
    for start in range(0, n_frames, STEP_FRAMES):
        step = start, start + STEP_FRAMES
        around = max(0, start - NEARBY_FRAMES), start + STEP_FRAMES + NEARBY_FRAMES
        here, near = (slice(*starts.searchsorted(span)) for span in (step, around))
        if not len(soft := near.start + np.flatnonzero(pieces.is_soft[near])):
            continue
        speakers = np.stack([whole, pieces.lead_prints[near].sum(axis=0)])
        is_other[here] = likeness(pieces.prints[here, None], speakers).max(axis=1) < least[here]
        n_partners = max(MIN_TURN_FRAMES, partner_talks[slice(*around)].sum())
        if _is_talk(pieces, soft, speakers, n_through[soft].sum() / n_partners):
            found_db[slice(*step)] = usual_db(pieces.peaks_db[soft])
            is_other[here] |= pieces.is_soft[here]
    return OtherTalk(fill(pieces.spans[is_other], n_frames), _expected_db(found_db))
