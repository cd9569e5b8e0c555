"""Signs that a speaker cannot be told from the rest of what is on their line."""

import numpy as np

from turnnat_ray.arrays import Bools, Doubles
from turnnat_ray.timing.activity import FRAME_HZ, join_close, runs
from turnnat_ray.vad.background import NEAR_TALK_DB, Line

NEAR_SOUND_DB, NEAR_ECHO_DB = 8, 9
HIDDEN_SHARE = 0.1
"""Of the edges of turns. So many wrong gaps would move their 90th percentile."""
EDGE_FRAMES = 3
THROUGH_SHARE, MIN_THROUGH_S, TOP_QUANTILE, THROUGH_UNDER_DB = 0.3, 5, 0.98, 1.5
BUSY_SHARE = 0.6
"""Two talkers fill a line more than one does, even if that one speaks at the wrong times."""
REMEDY = "record each voice alone, or give the speakers' times with --timing"


def _hides_edges(line: Line, own: Bools, rest_db: Doubles, near_db: float) -> bool:
    edges = join_close(runs(own), FRAME_HZ) + np.array([-EDGE_FRAMES, EDGE_FRAMES])
    is_hidden = rest_db.take(edges, mode="clip") > line.speech_db - near_db
    return bool(is_hidden.sum() > HIDDEN_SHARE * is_hidden.size)


def _talks_through(line: Line, own: Bools, partner_talks: Bools) -> bool:
    """Tell whether a softer voice goes on through the partner's turns."""
    during_db, between_db = line.level_db[own & partner_talks], line.level_db[own & ~partner_talks]
    n_least = max(MIN_THROUGH_S * FRAME_HZ, THROUGH_SHARE * int(partner_talks.sum()))
    if len(during_db) < n_least or not len(between_db) or own.mean() < BUSY_SHARE:
        return False
    under_db = np.quantile(between_db, TOP_QUANTILE) - np.quantile(during_db, TOP_QUANTILE)
    return bool(under_db > THROUGH_UNDER_DB)


def line_doubt(
    line: Line, talk_db: Doubles, partner_talks: Bools, own: Bools, channel: int
) -> str | None:
    """Return any reason not to trust a channel's `own` activity, with its remedy."""
    name = f"channel {channel}"
    if _hides_edges(line, own, line.echo_db, NEAR_ECHO_DB):
        return (
            f"the echo in {name} is loud enough to hide where its speaker starts and stops; "
            "record with echo cancellation, or give the speakers' times with --timing"
        )
    if _hides_edges(line, own, talk_db, NEAR_TALK_DB) or _talks_through(line, own, partner_talks):
        return f"other talk or an echo in {name} is too loud to tell from its speaker; {REMEDY}"
    if _hides_edges(line, own, line.sound_db, NEAR_SOUND_DB):
        return f"music or noise in {name} is loud enough to hide its speaker's words; {REMEDY}"
    return None
