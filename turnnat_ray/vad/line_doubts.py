"""Signs that a speaker cannot be told from the rest of what is on their line."""

from collections.abc import Iterator

import numpy as np

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.timing.activity import FRAME_HZ, join_close, lengths, runs
from turnnat_ray.vad.background import NEAR_TALK_DB, TURN_BREAK_FRAMES, Line, counts

NEAR_SOUND_DB, NEAR_ECHO_DB = 8, 9
HIDDEN_SHARE = 0.1
"""Of the edges of turns. So many wrong gaps would move their 90th percentile."""
EDGE_FRAMES = 3
THROUGH_SHARE, MIN_THROUGH_S, TOP_QUANTILE, THROUGH_UNDER_DB = 0.3, 5, 0.98, 1.5
OPENING_FRAMES, SOFT_OPENING_DB, SOFT_SHARE, MIN_SOFT_OPENINGS = 35, 4, 0.3, 2
MIN_SLOT_S, MIN_TURNS_LEFT_OUT_S, HEEDLESS_SHARE = 0.8, 2, 0.15
REMEDY = "record each voice alone, or give the speakers' times with --timing"


def _hides_edges(line: Line, own: Bools, rest_db: Doubles, near_db: float) -> bool:
    edges = join_close(runs(own), FRAME_HZ) + np.array([-EDGE_FRAMES, EDGE_FRAMES])
    is_hidden = rest_db.take(edges, mode="clip") > line.speech_db - near_db
    return bool(is_hidden.sum() > HIDDEN_SHARE * is_hidden.size)


def _talks_through(line: Line, own: Bools, partner_talks: Bools) -> bool:
    """Tell whether a softer voice goes on through the partner's turns."""
    during_db, between_db = line.level_db[own & partner_talks], line.level_db[own & ~partner_talks]
    n_least = max(MIN_THROUGH_S * FRAME_HZ, THROUGH_SHARE * int(partner_talks.sum()))
    if len(during_db) < n_least or not len(between_db):
        return False
    under_db = np.quantile(between_db, TOP_QUANTILE) - np.quantile(during_db, TOP_QUANTILE)
    return bool(under_db > THROUGH_UNDER_DB)


def _opens_softly(line: Line, own: Bools, partner_talks: Bools) -> bool:
    """Tell whether many replies begin with softer speech. A speaker starts loud, and fades."""
    spans = join_close(runs(own), TURN_BREAK_FRAMES)
    is_reply = counts(partner_talks, np.c_[np.r_[0, spans[:, 1]][:-1], spans[:, 0]]) > 0
    openings_db = [
        line.level_db[start : start + OPENING_FRAMES].max()
        for start in spans[is_reply & (lengths(spans) >= 2 * OPENING_FRAMES), 0].tolist()
    ]
    n_soft = sum(one < line.speech_db - SOFT_OPENING_DB for one in openings_db)
    return bool(n_soft >= max(MIN_SOFT_OPENINGS, SOFT_SHARE * len(openings_db)))


def _lost_turns(line: Line, own: Bools, partner_talks: Bools) -> bool:
    """Tell whether what was left out takes turns with the partner, as a far softer party would."""
    left_out = line.active & ~own
    if np.sum(left_out & partner_talks) > HEEDLESS_SHARE * min(partner_talks.sum(), left_out.sum()):
        return False
    slots = runs(~partner_talks)
    slots = slots[(slots[:, 0] > 0) & (slots[:, 1] < len(own)) & (counts(own, slots) == 0)]
    left_out_s = counts(left_out, slots) / FRAME_HZ
    return bool(left_out_s[left_out_s >= MIN_SLOT_S].sum() >= MIN_TURNS_LEFT_OUT_S)


def line_doubts(line: Line, partner: Line, own: Bools, channel: int) -> Iterator[str]:
    """Yield each reason not to trust a channel's `own` activity, with its remedy."""
    name = f"channel {channel}"
    if _hides_edges(line, own, line.echo_db, NEAR_ECHO_DB):
        yield (
            f"the echo in {name} is loud enough to hide where its speaker starts and stops; "
            "record with echo cancellation, or give the speakers' times with --timing"
        )
    if _hides_edges(line, own, line.talk_db, NEAR_TALK_DB) or _talks_through(
        line, own, partner.talks
    ):
        yield f"other talk or an echo in {name} is too loud to tell from its speaker; {REMEDY}"
    if _hides_edges(line, own, line.sound_db, NEAR_SOUND_DB):
        yield f"music or noise in {name} is loud enough to hide its speaker's words; {REMEDY}"
    if _opens_softly(line, own, partner.talks):
        yield f"many replies in {name} open with softer talk, which may be another's; {REMEDY}"
    if _lost_turns(line, own, partner.talks):
        yield f"{name} has a far softer voice that takes turns, and may be a speaker's; {REMEDY}"
